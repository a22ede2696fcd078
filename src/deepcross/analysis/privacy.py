"""Keeping values that could identify a person off the report, which is made to be shared."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from deepcross.analysis.levels import levels
from deepcross.data.batch import Batch
from deepcross.data.spelling import spell
from deepcross.features.forms import Times
from deepcross.features.kinds.base import Column

HIDDEN = "(hidden)"
RARE = 0.01
"""A value in a smaller share of the rows is hidden, unless it is a thing that many users share."""
FEW_PEOPLE = 10
"""A value is also hidden if its rows belong to fewer users than this (k-anonymity)."""
SNIFFED = 500

_PEOPLE = "user|customer|client|visitor|member|person|account|subscriber|patient|employee|buyer"
PERSON_COLUMN = re.compile(rf"(^|_)(({_PEOPLE})(_?(id|key|hash|no))?|uid|cookie(_id)?|e_?mail)$")
PERSONAL_COLUMN = re.compile(
    rf"^name$|(^|_)(({_PEOPLE}|first|last|full|given|family|sur|nick|screen|display)_?name|login"
    r"|e_?mail|(tele)?phone|tel|msisdn|ip|addr(ess)?|street|zip|post_?code|postal|lat(itude)?|lon"
    r"|lng|longitude|birth\w*|dob|ssn|passport|iban|idfa|gaid|imei|(device|session)_?id)($|_|\d)"
    r"|(^|_)(author|owner|seller|agent|rep|contact|manager|sender|recipient|mobile)(_name|_id)?$"
)
THING_COLUMN = re.compile(
    r"(^|_)(city|town|country|state|region|market|title|category|genre|product|item|brand|site|app"
    r"|ad|campaign|movie|video|article|hotel|channel|device|browser|platform|type|year)s?($|_|id)"
)
IDENTIFIER = re.compile(
    r"[\w.+-]{1,64}(@|%40)[\w-]+(\.[\w-]+)+"  # E-mail addresses.
    r"|(?<![\w.])\d{1,3}(\.\d{1,3}){3}(?![\w]|\.\d)"  # IPv4.
    r"|(?<![\w:])(?=[\da-f:]*::|([\da-f]{1,4}[:-]){5})[\da-f:-]{6,}"  # IPv6 and MAC addresses.
    r"|(?<![\da-f])[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12,}"  # UUIDs and hashes.
    # Phone, card and account numbers, but not decimals or dates.
    r"|(?<![\w.,-])(?!\d{1,6}\.\d+(?!\.?\d)|\d{4}-\d\d-\d\d\b)\+?\(?(\d[ ()./-]{0,2}){6,}\d",
    re.IGNORECASE,
)
EVENT_COUNT = re.compile(r"(count|since_first|since_last)\(.*\)")
EVENT_VALUE = re.compile(r"(?:rate|mean|last|history)\(.+?\.(.+?)(?:(?: by | where |, ).*)?\)")
"""An event feature holds a count, a length of time or one column's values, and never its key."""
QUOTED = re.compile(r"""\B('([^'\\]|\\.)*'|"([^"\\]|\\.)*")\B""")


def described(*explanations: dict[str, Any]) -> set[str]:
    """The columns whose values those results of `explain` name."""
    entries = (each for found in explanations for each in found["features"] + found["crosses"])
    return {name for e in entries if e["values"] for name in e.get("features") or [e["name"]]}


def aliases(columns: Mapping[str, Column[Any]], batch: Batch, names: set[str]) -> dict[str, str]:
    """For each private condition on the columns `names`, the words to show in its place."""
    people, found = list(_people(batch)), {}
    for name in names:
        # An epoch looks like a phone number, but only its hour and weekday are shown.
        is_time, hidden = isinstance(columns[name].form, Times), 0
        may_identify = not EVENT_COUNT.fullmatch(name)
        private = may_identify and (
            _is_personal(name) or (not is_time and _looks_personal(name, batch))
        )
        rare = 0 if people and _is_thing(name) else RARE
        for condition, rows in levels(columns[name], batch, False).items():
            if condition.value and (
                private
                or (may_identify and not condition.is_range and IDENTIFIER.search(condition.value))
                or rows.mean() < rare
                or any(len(np.unique(codes[rows])) < FEW_PEOPLE for codes in people)
            ):
                hidden += 1
                found[str(condition)] = f"{condition.subject}(hidden {hidden})"
    return found


def without_values(warning: str, names: Collection[str]) -> str:
    """A warning without the cells that it quotes. The `names` of columns may stay."""
    quoted = set(map(repr, names))
    return redacted(QUOTED.sub(lambda found: found[0] if found[0] in quoted else HIDDEN, warning))


def redacted(value: Any, column: str = "") -> Any:
    """Text or JSON-like data, without identifiers or a personal column's `serve_as`."""
    if isinstance(value, dict):
        shown = {key: redacted(each, key) for key, each in value.items()}
        if (constant := value.get("serve_as")) is not None and (
            _is_personal(value.get("name", column)) or IDENTIFIER.search(str(constant))
        ):
            shown["serve_as"] = HIDDEN
        return shown
    if isinstance(value, list):
        return [redacted(each) for each in value]
    return IDENTIFIER.sub(HIDDEN, value) if isinstance(value, str) else value


def _words(name: str) -> str:
    """`userId` and `User ID` as `user_id`."""
    return re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()


def _subject(name: str) -> str:
    """The words for what a column holds: `ad_id` for `last(views.adId by user)`."""
    return _words(found[1] if (found := EVENT_VALUE.fullmatch(name)) else name)


def _is_thing(name: str) -> bool:
    return bool(THING_COLUMN.search(_subject(name)))


def _is_personal(name: str) -> bool:
    words = _subject(name)
    found = PERSON_COLUMN.search(words) or PERSONAL_COLUMN.search(words)
    return bool(found) and not words.startswith(("is_", "has_"))


def _looks_personal(name: str, batch: Batch) -> bool:
    """Whether half of a column's cells hold an identifier, or are spelt as a full name is."""
    if not (cells := [c for c in spell(batch.columns[name][:SNIFFED]).to_pylist() if c]):
        return False
    may_name = not _is_thing(name)
    found = (IDENTIFIER.search(cell) or (may_name and _is_full_name(cell)) for cell in cells)
    return sum(map(bool, found)) >= len(cells) / 2


def _is_full_name(cell: str) -> bool:
    words = cell.split()
    return 2 <= len(words) <= 4 and all(w[0].isupper() for w in (words[0], words[-1]))


def _people(batch: Batch) -> Iterator[np.ndarray]:
    """For each column that names the user, a code for each row's."""
    for name, cells in batch.columns.items():
        if PERSON_COLUMN.search(_words(name)):
            coded = spell(cells).fill_null("").dictionary_encode()
            if len(coded.dictionary) >= 2 * FEW_PEOPLE:  # Fewer are segments, not people.
                yield coded.indices.to_numpy()
