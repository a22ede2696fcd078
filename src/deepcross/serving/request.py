"""What a request to /predict may hold, and what it is told when it holds something else."""

import codecs
from collections.abc import Collection
from dataclasses import dataclass
from http import HTTPStatus
from itertools import chain
from typing import Any, Self

from pydantic_core import from_json, to_json

from deepcross.data.batch import place, shown
from deepcross.data.names import name_key
from deepcross.errors import suggest
from deepcross.scoring.predict import CONTEXT, used_context
from deepcross.scoring.scorer import Scorer

MAX_BODY_BYTES = 8 << 20
MAX_ROWS = 10_000
MAX_SHARED_BYTES = 16 << 20
"""The context's size times the rows. It is copied to each, so a small body could fill memory."""
MAX_EXTRA_COLUMNS = 1_000
MAX_BRACKETS = 200_000
"""The parser holds the interpreter, and health checks with it. Lists and objects cost it most."""

ORIGIN = "the request"
_FORM = 'Send {"rows": [{"column": value, ...}, ...]}, with an optional "context" object.'
_NESTED = {list, dict}

Row = dict[str, Any]


class Refusal(Exception):
    """A fault of the request, which gets a 4xx answer."""

    def __init__(self, message: str, status: int = 422) -> None:
        super().__init__(message)
        self.status = status


def too_large(rule: str) -> Refusal:
    return Refusal(f"{rule}\nSplit it into smaller requests.", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


@dataclass(frozen=True)
class Query:
    rows: list[Row]
    """Always dicts: a list of strings would be read as the paths of files."""
    context: Row

    @classmethod
    def parse(cls, body: bytes, scorer: Scorer) -> Self:
        """Check the form and the limits. The values are left to the scorer."""
        columns = scorer.columns
        rows, context = _parts(body)
        if len(rows) > MAX_ROWS:
            raise too_large(f"The request has {len(rows):,} rows, and the limit is {MAX_ROWS:,}.")
        for number, row in enumerate(rows, 1):
            if not isinstance(row, dict):
                raise Refusal(f"{place(ORIGIN, number)} is {_shown(row)}, not an object.\n{_FORM}")
        keys = set(chain(context, *rows))
        if len(keys) > len(columns) + MAX_EXTRA_COLUMNS:
            raise Refusal(
                f"The request names {len(keys):,} columns, and the limit is {MAX_EXTRA_COLUMNS:,} "
                "beside the model's.\nLeave out those that the model does not use."
            )
        keyed = set(map(name_key, columns))
        used = {key for key in keys if name_key(key) in keyed}
        context = used_context(scorer, context)
        if (shared := len(to_json(context)) * len(rows)) > MAX_SHARED_BYTES:
            raise too_large(
                f"The context's size times the number of rows is {shared:,} bytes, and the limit "
                f"is {MAX_SHARED_BYTES:,}."
            )
        _check_flat(context, columns, CONTEXT)
        for number, row in enumerate(rows, 1):
            if not _NESTED.isdisjoint(map(type, row.values())):
                _check_flat(row, used, place(ORIGIN, number))
        return cls(rows, context)


def _parts(body: bytes) -> tuple[list[Any], Row]:
    if (brackets := body.count(b"[") + body.count(b"{")) > MAX_BRACKETS:
        raise too_large(
            f"The body has {brackets:,} opening brackets, and the limit is {MAX_BRACKETS:,}."
        )
    try:
        given = from_json(body.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise Refusal(f"The body is not JSON: {error}.\n{_FORM}", HTTPStatus.BAD_REQUEST) from None
    if not isinstance(given, dict):
        raise Refusal(f"The body is {_shown(given)}, not an object.\n{_FORM}")
    rows, context = given.pop("rows", None), given.pop("context", None)
    for key in given:
        hint = suggest(key[:60], ["rows", "context"])
        raise Refusal(f"The body has the key {shown(key)}. {hint}\n{_FORM}")
    if not isinstance(rows, list):
        raise Refusal(f'"rows" is {_shown(rows)}, not a list.\n{_FORM}')
    if not isinstance(context, dict | None):
        raise Refusal(f'"context" is {_shown(context)}, not an object.\n{_FORM}')
    return rows, context or {}


def _check_flat(row: Row, used: Collection[str], where: str) -> None:
    """An object would otherwise be scored as an unseen id, which hides the client's fault."""
    for key, value in row.items():
        items = value if isinstance(value, list) else [value]
        if key in used and not _NESTED.isdisjoint(map(type, items)):
            raise Refusal(
                f"{where}: column {shown(key)} holds {_shown(value)}.\n"
                "Give a string, a number, true, false or null, or a list of those."
            )


def _shown(value: Any) -> str:
    text = to_json(value).decode()
    return text if len(text) <= 60 else text[:57] + "..."
