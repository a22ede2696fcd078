"""What a request may hold, and what it is told when it holds something else."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

from pydantic_core import to_json

from deepcross.data.batch import place, shown
from deepcross.data.names import name_key, respell
from deepcross.data.readers.records import with_leaves
from deepcross.scoring.plan import CONTEXT, used_context
from deepcross.scoring.rank import spelt_as
from deepcross.scoring.scorer import Scorer
from deepcross.serving.body import NESTED, Refusal, fields, is_flat, shown_json, too_large
from deepcross.serving.clock import Clock
from deepcross.serving.records import Columns

MAX_ROWS = 10_000
MAX_SHARED_BYTES = 16 << 20
"""The context's size times the rows. It is copied to each, so a small body could fill memory."""
MAX_EXTRA_COLUMNS = 1_000
SLICE_BYTES = 256 << 10
"""How much of a request is scored before others have a turn."""
CELL_BYTES = 4
"""What a cell counts for beside its text, since even a missing one takes time to score."""

ORIGIN = "the request"
FORM = 'Send {"rows": [{"column": value, ...}, ...]}, with an optional "context" object.'


class SentRows:
    """A body's `rows`, within the limits: a list of objects, or an object of lists.

    `used` has the columns that are `wanted`, in that spelling. `form` shows a valid body.
    """

    def __init__(self, rows: Any, wanted: Sequence[str], form: str, beside: int = 0) -> None:
        self.count = _counted(rows, form)
        if self.count > MAX_ROWS:
            raise too_large(f"The request has {self.count:,} rows, and the limit is {MAX_ROWS:,}.")
        if isinstance(rows, dict) and any("." in name and name not in rows for name in wanted):
            rows = [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]
        self._rows = rows = with_leaves(rows, wanted) if isinstance(rows, list) else rows
        keys = dict.fromkeys(chain(*rows) if isinstance(rows, list) else rows)
        if (named := len(keys) + beside) > len(wanted) + MAX_EXTRA_COLUMNS:
            raise Refusal(
                f"The request names {named:,} columns, and the limit is {MAX_EXTRA_COLUMNS:,} "
                "beside the model's.\nLeave out those that the model does not use."
            )
        exact, names = set(wanted), {name_key(name): name for name in wanted}
        self.spellings: dict[str, list[str]] = {}
        """Rows may spell a column in several ways. In a row with several, the exact one wins."""
        for key in keys:
            name = key if key in exact else names.setdefault(name_key(key), key)
            own = self.spellings.setdefault(name, [])
            own.insert(len(own) if key == name else 0, key)
        self.used = {name: self._cells(name, rows) for name in self.spellings if name in exact}
        for name, cells in self.used.items():
            for number, cell in enumerate(cells if _has_nested(cells) else (), 1):
                check_flat(name, cell, place(ORIGIN, number))

    def picked(self, places: Sequence[int]) -> Columns:
        """Every column of some rows, to be stored. What can be no cell is left blank."""
        if isinstance(rows := self._rows, list):
            rows = [rows[at] for at in places]
        else:
            rows = {key: [cells[at] for at in places] for key, cells in rows.items()}
        columns = {name: self._cells(name, rows) for name in self.spellings}
        nested = (name for name, cells in columns.items() if _has_nested(cells))
        return columns | {n: [c if is_flat(c) else None for c in columns[n]] for n in nested}

    def _cells(self, name: str, rows: Any) -> list[Any]:
        if isinstance(rows, dict):
            return rows[self.spellings[name][-1]]
        first, *others = self.spellings[name]
        cells = [row.get(first) for row in rows]
        for key in others:
            cells = [row.get(key, cell) for row, cell in zip(rows, cells, strict=True)]
        return cells


class Query:
    """A body with rows to score. With a `clock`, one that has no time gets the present one."""

    def __init__(
        self, body: bytes, scorer: Scorer, clock: Clock | None, options: Collection[str] = ()
    ) -> None:
        self.options = given = fields(body, ["rows", "context", *options], FORM)
        if not isinstance(context := given.get("context"), dict | None):
            raise Refusal(f'"context" is {shown_json(context)}, not an object.\n{FORM}')
        also = [spelt_as(scorer, times)] if isinstance(times := given.get("times"), str) else []
        wanted = [*scorer.inputs, *scorer.keys, *also, *filter(None, [scorer.group])]
        context = with_leaves(context or {}, wanted)
        self.rows = SentRows(given.get("rows"), wanted, FORM, len(context))
        self.whole_context = clock.stamped(context, self.rows.used) if clock else context
        """With the values that the model does not read."""
        self.context = used_context(scorer, self.whole_context, also)
        count, shared = self.rows.count, len(to_json(self.context))
        if shared * count > MAX_SHARED_BYTES:
            raise too_large(
                f"The context's size times the number of rows is {shared * count:,} bytes, and "
                f"the limit is {MAX_SHARED_BYTES:,}."
            )
        for name, value in self.context.items():
            check_flat(name, value, CONTEXT)
        self._row_bytes = shared + CELL_BYTES * len(scorer.columns)
        # No slice may cut a list.
        self._whole = scorer.group or len(body) + self._row_bytes * count < SLICE_BYTES

    def slices(self) -> Iterator[tuple[int, Any]]:
        """The rows in runs of about `SLICE_BYTES`, each with the number of rows before it."""
        rows, start, size = self.rows, 0, 0
        each = zip(range(1, rows.count), *rows.used.values(), strict=False)
        for stop, *cells in () if self._whole else each:
            size += self._row_bytes + len(to_json(cells))
            if size >= SLICE_BYTES:
                yield start, self._slice(start, stop)
                start, size = stop, 0
        yield start, self._slice(start, rows.count)

    def _slice(self, start: int, stop: int) -> Any:
        if not (self.rows.spellings and stop):
            return [{}] * (stop - start)
        # The other columns go blank: their names alone show a misspelling, or a clash with a table.
        unused = dict.fromkeys(self.rows.spellings, [None] * (stop - start))
        return unused | {name: cells[start:stop] for name, cells in self.rows.used.items()}


def needed_columns(scorer: Scorer) -> set[str]:
    """What a request must give: the model's columns, or the keys of the tables that have them."""
    needed = {*scorer.inputs, *filter(None, [scorer.group])}
    for table, key in reversed([*zip(scorer.joins.tables, scorer.keys, strict=True)]):
        if given := needed.intersection(respell(table.names, needed)):
            needed = needed - given | {key}
    return needed


def check_flat(name: str, value: Any, where: str) -> None:
    """An object would otherwise be scored as an unseen id, which hides the client's mistake."""
    if not is_flat(value):
        raise Refusal(
            f"{where}: column {shown(name)} holds {shown_json(value)}.\n"
            "Give a string, a number, true, false or null, or a list of those."
        )


def _has_nested(cells: list[Any]) -> bool:
    return not NESTED.isdisjoint(map(type, cells))


def _counted(rows: Any, form: str) -> int:
    if isinstance(rows, list):
        for number, row in ((n, row) for n, row in enumerate(rows, 1) if type(row) is not dict):
            raise Refusal(f"{place(ORIGIN, number)} is {shown_json(row)}, not an object.\n{form}")
        return len(rows)
    if not isinstance(rows, dict):
        raise Refusal(f'"rows" is {shown_json(rows)}, not a list.\n{form}')
    first = next(iter(rows), "")
    for name, values in rows.items():
        if not isinstance(values, list):
            raise Refusal(
                f'In "rows", column {shown(name)} is {shown_json(values)}, not a list.\n'
                "Give each column a list of values, or put a single row in a list."
            )
        if len(values) != len(rows[first]):
            raise Refusal(
                f'In "rows", column {shown(name)} has {len(values):,} values, but {shown(first)} '
                f"has {len(rows[first]):,}.\nGive every column one value for each row."
            )
    return len(rows.get(first, ()))
