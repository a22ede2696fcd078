"""One spelling for values that libraries print differently, such as durations and lists.

`portable` takes a frame's own types to numbers or text, and `unified` takes text to one spelling.
These are the steps that the standard normaliser (`ids.py`) adds to the basic one.
"""

import ast
import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.spelling import holds, mask, matches, plain, spell, spell_objects

RANGE = r"^(\([^,()\[\]]+,[^,()\[\]]+\]|\[[^,()\[\]]+,[^,()\[\]]+\))$"
"""Half open, as `(250, 500]` is. No list is written so."""
_MOMENT = r"^(\d{4}-\d\d-\d\d |-?\d+ days?,? \+?)?\d\d?:\d\d:\d\d(\.\d+)?([+-]\d\d:\d\d)?$"
_DURATION = (
    r"^(?:(?P<days>-?\d{1,9}) days?,? ?\+?)?"
    r"(?:(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?))?$"
)
_PRINTED_OBJECT = r"""^(b'.*'|b".*"|\{'.*':.*\})$"""
_LONG_FRACTION = r"^-?\d{1,7}\.\d{9,}(e-\d\d?)?$"
_MAY_CHANGE = re.compile(r"""[\[(][^,]*,|\{|\bb['"]|:\d\d:\d\d|\.\d{9}""")
# A list column that was saved as text: (the whole cell, its two ends, what is between items).
PRINTED_LISTS = (
    (r"""(?s)^\s*\[['"].*['"]\]\s*$""", r"""^\s*\[['"]|['"]\]\s*$""", r"""['"](,\s*|\s+)['"]"""),
    (r"^\s*\[([\s,]|-?\d[\d.e+-]*|nan)*\]\s*$", r"[\[\]]", r"[\s,]+"),
)
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_BARE = r"""[^\s,|"'()\[\]{}][^,|"()\[\]{}]*"""
_ITEM = rf"(?:{_QUOTED}|{_BARE})"
_LITERAL = rf"(?:{_QUOTED}|-?\d[\d.e+-]*|None|True|False)"
# As a database writes an array, and as Python writes a set, a tuple or a list of mixed values.
BRACKETED = (
    rf"^\s*(\{{({_ITEM}(, ?{_ITEM})*)?\}}|\[{_ITEM}(, ?{_ITEM})*\]"
    rf"|\(({_LITERAL},|{_LITERAL}(, {_LITERAL})+)?\)|set\(\))\s*$"
)
_ITEMS = re.compile(_ITEM)
NUMPY_SCALAR = r"np\.[a-z_]+\d*\(([^()]*)\)"
PRINTED = "|".join(f"(?:{whole})" for whole, _, _ in PRINTED_LISTS)


def portable(cells: pa.Array) -> pa.Array:
    """Plain cells. A duration, an interval and a period are text, as pandas writes it."""
    cells = plain(cells)
    if getattr(cells.type, "extension_name", "").startswith("pandas."):
        present = cells.is_valid()  # pandas has no missing interval of whole numbers.
        text = spell_objects(cells.filter(present).to_pandas().tolist())
        return pc.replace_with_mask(pa.nulls(len(cells), pa.string()), present, text)
    return _spell_durations(cells) if pa.types.is_duration(cells.type) else cells


def _spell_durations(cells: pa.Array) -> pa.StringArray:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[cells.type.unit]
    days, rest = np.divmod(cells.cast(pa.int64()).fill_null(0).to_numpy(), 86_400 * per_second)
    clock = pa.array(rest * (10**9 // per_second), pa.time64("ns"), mask=mask(cells.is_null()))
    between = pa.array(np.where(days < 0, " days +", " days "), pa.string())
    return pc.binary_join_element_wise(spell(pa.array(days)), between, spell(clock), "")


def durations(text: pa.StringArray) -> np.ndarray:
    """Seconds, from `2 days 00:01:30` or `0:01:30`. NaN for all other text."""
    parts = pc.extract_regex(text, _DURATION).flatten()
    days, hours, minutes, seconds = (
        pc.if_else(pc.equal(part, ""), "0", part).cast(pa.float64()).to_numpy(zero_copy_only=False)
        for part in parts
    )
    total = np.round(days * 86_400 + hours * 3600 + minutes * 60 + seconds, 6)
    return np.where(mask(pc.not_equal(text, "")), total, np.nan)


def spell_stamps(stamps: pa.Array) -> pa.StringArray:
    """Timestamps as Python writes them, but for the zeros that `unified` drops."""
    return spell_objects(stamps.to_pylist()) if stamps.type.tz else spell(stamps)


def unified(text: pa.StringArray) -> pa.StringArray:
    """Trimmed ids, with accents composed, and without the zeros that only some writers add."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.utf8_normalize(text, "NFC")
    if holds(text, b":") and (moments := matches(text, _MOMENT)).any():
        short = pc.replace_substring_regex(text, r"(?:(\.\d*[1-9])|\.)0*($|[+-])", r"\1\2")
        text = pc.if_else(moments, pc.replace_substring_regex(short, " \\+?00:00:00$", ""), text)
    if holds(text, b".") and holds(text, b",") and (ranges := matches(text, RANGE)).any():
        text = pc.if_else(ranges, pc.replace_substring_regex(text, r"\.0([,\])])", r"\1"), text)
    if holds(text, b"'\"") and (printed := matches(text, _PRINTED_OBJECT)).any():
        objects = [_literal(cell) for cell in text.filter(printed).to_pylist()]
        text = pc.replace_with_mask(text, printed, spell_objects(objects))
    if holds(text, b".") and (long := matches(text, _LONG_FRACTION)).any():
        # A float32 0.1 is 0.10000000149011612 once it is a Python float.
        wide = text.filter(long).cast(pa.float64())
        narrow = wide.cast(pa.float32())
        same = pc.equal(narrow.cast(pa.float64()), wide)
        text = pc.replace_with_mask(text, long, pc.if_else(same, spell(narrow), text.filter(long)))
    return text


def _literal(text: str) -> object:
    """The bytes or the dict that Python printed."""
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if len(text) < 10_000 and isinstance(found := ast.literal_eval(text), bytes | dict):
            return spell_objects([found])[0].as_py()
    return text


def may_unify(text: str) -> bool:
    """Whether `unified` could change the text, or an id in it. Quick, and true if in doubt."""
    return bool(_MAY_CHANGE.search(text)) or not unicodedata.is_normalized("NFC", text)


def aliases(ids: pa.StringArray) -> tuple[pa.StringArray, np.ndarray]:
    """The usual spellings that `unified` takes to some of `ids`, and the positions of those."""
    floats = pc.replace_substring_regex(ids, r"([\[(]-?\d+),", r"\1.0,")
    floats = pc.replace_substring_regex(floats, r"(, -?\d+)([\])])$", r"\1.0\2")
    spellings = [
        pc.utf8_normalize(ids, "NFD"),
        pc.if_else(matches(ids, RANGE), floats, ids),
        pc.replace_substring_regex(ids, r"^(\d{4}-\d\d-\d\d|\d+ days)$", r"\1 00:00:00"),
    ]
    places = [np.flatnonzero(mask(pc.not_equal(other, ids))) for other in spellings]
    others = pa.concat_arrays([other.take(at) for other, at in zip(spellings, places, strict=True)])
    return others, np.concatenate(places)


def printed_lists(text: pa.StringArray) -> pa.StringArray:
    """Lists in other brackets, as `spell` writes a list."""
    if not holds(text, b"[({"):
        return text
    text = without_numpy(text)
    other = matches(text, BRACKETED) & (~matches(text, PRINTED) | matches(text, r"None|null"))
    if not other.any():
        return text
    cells = pc.utf8_trim_whitespace(text.filter(other)).dictionary_encode()
    spelt = spell_objects([_items(cell) for cell in cells.dictionary.to_pylist()])
    return pc.replace_with_mask(text, other, spelt.take(cells.indices))


def _items(cell: str) -> list[str]:
    found = _ITEMS.findall(cell.removeprefix("set")[1:-1])
    return [
        re.sub(r"\\(.)", r"\1", item[1:-1]) if item[0] in "'\"" else item
        for item in found
        if item not in ("None", "NULL", "null")
    ]


def without_numpy(text: pa.StringArray) -> pa.StringArray:
    """`np.float64(0.5)`, as a list of numpy's numbers prints them, is `0.5`."""
    return pc.replace_substring_regex(text, NUMPY_SCALAR, r"\1") if holds(text, b"(") else text
