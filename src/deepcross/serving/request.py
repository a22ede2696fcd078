"""What a request may hold, and what it is told when it holds something else."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

from pydantic_core import to_json

from deepcross.data.batch import place, shown
from deepcross.data.names import name_key, respell
from deepcross.data.readers.records import with_leaves
from deepcross.scoring.plan import CONTEXT, Used, used_context
from deepcross.scoring.rank import spelt_as
from deepcross.scoring.scorer import Scorer
from deepcross.serving.body import FORM, NESTED, Refusal, fields, is_flat, shown_json, too_large
from deepcross.serving.served import Served

MAX_ROWS = 10_000
MAX_SHARED_BYTES = 16 << 20
"""The context's size times the rows. It is copied to each, so a small body could fill memory."""
MAX_EXTRA_COLUMNS = 1_000
SLICE_BYTES = 256 << 10
"""How much of a request is scored before others have a turn."""
CELL_BYTES = 4
"""What a cell counts for beside its text, since even a missing one takes time to score."""

ORIGIN = "the request"

Row = dict[str, Any]


@dataclass(frozen=True)
class Query:
    rows: list[Row] | dict[str, list[Any]]
    """Dicts, or a list for each column. A list of strings would be read as the paths of files."""
    context: Used
    whole_context: Row
    """With the values that the model does not read."""
    options: Row
    """The body's other keys, which its route reads."""
    names: dict[str, str]
    """Each key of a row, with its `name_key`."""
    used: set[str]
    """The keys that are columns of the model."""
    least_bytes: int
    """What even an empty row counts for in a slice."""
    small: bool
    """Whether it is sure to be one slice."""
    in_lists: bool
    """Whether the model scores lists, which no slice may cut."""

    @classmethod
    def parse(cls, body: bytes, served: Served, options: Collection[str], stamp: bool) -> Self:
        """Check the form and the limits. The values are left to `slices`, and to the scorer.

        With `stamp`, a request that has no time gets the present one.
        """
        scorer, given = served.scorer, fields(body, ["rows", "context", *options], FORM)
        rows, context = given.pop("rows", None), given.pop("context", None)
        if not isinstance(context, dict | None):
            raise Refusal(f'"context" is {shown_json(context)}, not an object.\n{FORM}')
        # The clock and the log of served rows go by the keys, so the leaves must be among them.
        context = with_leaves(context, wanted := [*scorer.inputs, *scorer.keys])
        rows = with_leaves(rows, wanted) if isinstance(rows, list) else rows
        count, keys = shape_of(rows, context or {}, len(scorer.columns), FORM)
        whole = served.clock.stamped(context or {}, keys) if stamp else context or {}
        times = given.get("times")
        also = [spelt_as(scorer, times)] if isinstance(times, str) else []
        context = used_context(scorer, whole, also)
        columns = [
            *scorer.inputs,
            *scorer.constants,
            *scorer.keys,
            *also,
            *filter(None, [scorer.group]),
        ]
        if (shared := len(to_json(context))) * count > MAX_SHARED_BYTES:
            raise too_large(
                f"The context's size times the number of rows is {shared * count:,} bytes, and "
                f"the limit is {MAX_SHARED_BYTES:,}."
            )
        check_flat(context, columns, CONTEXT)
        names, known = {key: name_key(key) for key in keys}, set(map(name_key, columns))
        used = {key for key, name in names.items() if name in known}
        least = shared + CELL_BYTES * len(scorer.columns)
        small = count > 0 and len(body) + least * count < SLICE_BYTES
        return cls(rows, context, whole, given, names, used, least, small, bool(scorer.group))

    @property
    def columns(self) -> list[str]:
        """Those that the client has sent."""
        return [*self.names, *self.whole_context]

    def slices(self) -> Iterator[tuple[int, Any]]:
        """The rows in runs of about `SLICE_BYTES`, each with the number of rows before it."""
        rows = self.rows
        cells = rows.values() if isinstance(rows, dict) else map(dict.values, rows)
        if self.small and NESTED.isdisjoint(map(type, chain.from_iterable(cells))):
            yield 0, rows
            return
        if isinstance(rows, dict):
            rows = [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]
        start = size = 0
        for stop, row in enumerate(rows, 1):
            values = list(row.values())
            if not NESTED.isdisjoint(map(type, values)):
                check_flat(row, self.used, place(ORIGIN, stop))
            size += self.least_bytes + len(to_json(values))
            if size >= SLICE_BYTES and stop < len(rows) and not self.in_lists:
                yield start, self._with_every_column(rows[start:stop])
                start, size = stop, 0
        yield start, self._with_every_column(rows[start:]) if start else rows

    def picked(self, places: list[int]) -> dict[str, list[Any]]:
        """Some of the rows, as columns."""
        rows = self.rows
        if isinstance(rows, dict):
            return {key: [cells[at] for at in places] for key, cells in rows.items()}
        return as_columns([rows[at] for at in places], self.names)

    def _with_every_column(self, rows: list[Row]) -> list[Row]:
        """A key that only another slice has is missing in this one, and not an absent column."""
        present = {self.names[key] for key in set().union(*rows)}
        missing = {key: None for key, name in self.names.items() if name not in present}
        return [rows[0] | missing, *rows[1:]]


def needed_columns(scorer: Scorer) -> set[str]:
    """What a request must give: the model's columns, or the keys of the tables that have them."""
    needed = {*scorer.inputs, *filter(None, [scorer.group])}
    for table, key in reversed([*zip(scorer.joins.tables, scorer.keys, strict=True)]):
        if given := needed.intersection(respell(table.names, needed)):
            needed = needed - given | {key}
    return needed


def shape_of(rows: Any, context: Row, used: int, form: str) -> tuple[int, Collection[str]]:
    """The number of `rows` and their keys, within the limits. The model has `used` columns."""
    if not isinstance(rows, list | dict):
        raise Refusal(f'"rows" is {shown_json(rows)}, not a list.\n{form}')
    count = _count_columns(rows) if isinstance(rows, dict) else len(rows)
    if count > MAX_ROWS:
        raise too_large(f"The request has {count:,} rows, and the limit is {MAX_ROWS:,}.")
    keys = dict.fromkeys(rows if isinstance(rows, dict) else chain(*_objects(rows, form)))
    if (named := len(keys.keys() | context)) > used + MAX_EXTRA_COLUMNS:
        raise Refusal(
            f"The request names {named:,} columns, and the limit is {MAX_EXTRA_COLUMNS:,} "
            "beside the model's.\nLeave out those that the model does not use."
        )
    return count, keys


def as_columns(rows: list[Row], keys: Collection[str]) -> dict[str, list[Any]]:
    """Rows may spell one column in several ways. The first spelling names it."""
    columns: dict[str, tuple[str, list[Any]]] = {}
    for key in keys:
        name, cells = columns.get(name_key(key), (key, [None] * len(rows)))
        cells = [row.get(key, cell) for row, cell in zip(rows, cells, strict=True)]
        columns[name_key(key)] = name, cells
    return dict(columns.values())


def _objects(rows: list[Any], form: str) -> list[Row]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise Refusal(f"{place(ORIGIN, number)} is {shown_json(row)}, not an object.\n{form}")
    return rows


def _count_columns(columns: Row) -> int:
    """The number of rows in an object of lists."""
    first = next(iter(columns), "")
    for name, values in columns.items():
        if not isinstance(values, list):
            raise Refusal(
                f'In "rows", column {shown(name)} is {shown_json(values)}, not a list.\n'
                "Give each column a list of values, or put a single row in a list."
            )
        if len(values) != len(columns[first]):
            raise Refusal(
                f'In "rows", column {shown(name)} has {len(values):,} values, but {shown(first)} '
                f"has {len(columns[first]):,}.\nGive every column one value for each row."
            )
    return len(columns.get(first, ()))


def check_flat(row: Row, used: Collection[str], where: str) -> None:
    """An object would otherwise be scored as an unseen id, which hides the client's mistake."""
    for key, value in row.items():
        if key in used and not is_flat(value):
            raise Refusal(
                f"{where}: column {shown(key)} holds {shown_json(value)}.\n"
                "Give a string, a number, true, false or null, or a list of those."
            )
