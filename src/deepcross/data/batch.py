"""A batch of input rows, with their file and row numbers for error messages."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.limits import batch_rows
from deepcross.data.portable import portable
from deepcross.data.spelling import plain, spell
from deepcross.errors import DeepcrossError
from deepcross.settings.assignments import set_kind

T = TypeVar("T")
IN_MEMORY = "the table"


class InputError(DeepcrossError):
    """An error that names an input, or a row of it: `before`, then the place, then `after`."""

    def __init__(
        self, before: str, origin: str = "", after: str = "", row: int | None = None
    ) -> None:
        self.before, self.origin, self.after, self.row = before, origin, after, row
        super().__init__(self.reworded(origin))

    def reworded(self, origin: str, skipped: int = 0) -> str:
        """The message with another name for the input, and `skipped` added to the row number."""
        where = origin if self.row is None else place(origin, self.row + skipped)
        return self.before + where + self.after


class RowError(InputError):
    """A bad cell in one column of some rows. The place is the first one's."""

    rows: np.ndarray
    """The positions in the batch of all the bad cells."""
    column: str
    rule: str
    """What the cell breaks, such as "is numeric". Unlike the message, it quotes no value."""
    when_trained: str
    """`after`, without any remedy that only training can follow."""


def place(origin: str, row: int) -> str:
    return f"{origin}, row {row:,}"


def shown(text: str) -> str:
    """A user's value, short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


class LinkedTable(Protocol):
    """What the rows that are joined to a `SideTable` need of it."""

    size: int
    names: list[str]
    rows: "Batch"

    def locate(self, row: int) -> tuple[str, int]: ...
    def whole(self, names: Mapping[str, str]) -> "Batch": ...
    def joined(self, names: Mapping[str, str], rows: np.ndarray) -> "Batch": ...
    def kept(self, key: Hashable, make: Callable[[], T]) -> T: ...


class Link(NamedTuple):
    """Where a joined column comes from."""

    table: LinkedTable
    name: str


@dataclass(frozen=True, eq=False)
class Batch:
    columns: dict[str, pa.Array]
    """The cells as read: strings from text files, native types from Parquet and frames."""
    origin: str = IN_MEMORY
    row_numbers: np.ndarray | None = None
    """Each row's number in its file or frame. Without it, they count from 1."""
    decimal_comma: bool | np.ndarray = False
    """Whether `1,5` is a number; row by row in a batch that mixes files."""
    links: Mapping[str, Link] = field(default_factory=dict)
    """The columns that a join added."""

    def __len__(self) -> int:
        if self.row_numbers is not None:
            return len(self.row_numbers)
        return len(next(iter(self.columns.values()), ()))

    def number(self, position: int) -> int:
        return int(self.numbers()[position])

    def locate(self, position: int, name: str = "") -> tuple[str, int]:
        """The origin and number of a row or, for a joined column `name`, of its table's row."""
        rows = self.table_rows(name)
        if rows is not None and rows[position] < self.links[name].table.size:
            return self.links[name].table.locate(int(rows[position]))
        return self.origin, self.number(position)

    def place(self, position: int) -> str:
        return place(*self.locate(position))

    def table_rows(self, name: str) -> np.ndarray | None:
        """The table's row for each cell of a joined column, unless the cells have been copied."""
        if name in self.links and pa.types.is_dictionary(self.columns[name].type):
            return self.columns[name].indices.to_numpy()
        return None

    def commas(self, name: str) -> bool | np.ndarray:
        """`decimal_comma`, of the file that this column comes from."""
        return (self.links[name].table.rows if name in self.links else self).decimal_comma

    def take(self, indices: np.ndarray) -> Self:
        indices = np.arange(len(self))[indices] if len(indices) else np.empty(0, np.int64)
        comma = self.decimal_comma
        return replace(
            self,
            columns={name: _take(cells, indices) for name, cells in self.columns.items()},
            row_numbers=self.numbers()[indices],
            decimal_comma=comma if isinstance(comma, bool) else comma[indices],
        )

    def without(self, indices: np.ndarray) -> Self:
        return self.take(np.delete(np.arange(len(self)), indices))

    def valid(self, read: Callable[[Self], T]) -> tuple[Self, np.ndarray, T]:
        """The rows that `read` accepts, their positions, and its result for them."""
        rows, kept = self, np.arange(len(self))
        while True:
            try:
                return rows, kept, read(rows)
            except RowError as error:
                rows, kept = rows.without(error.rows), np.delete(kept, error.rows)

    def only(self, name: str) -> Self:
        """The same rows, with one column."""
        links = {name: self.links[name]} if name in self.links else {}
        return replace(self, columns={name: self.columns[name]}, links=links)

    def select(self, names: Iterable[str]) -> Self:
        """The same rows, with some of the columns."""
        columns = {name: self.columns[name] for name in names}
        return replace(self, columns=columns, row_numbers=self.numbers())

    def with_columns(self, columns: dict[str, pa.Array]) -> Self:
        """The same rows, with these columns added or replaced."""
        links = {name: link for name, link in self.links.items() if name not in columns}
        return replace(self, columns=self.columns | columns, links=links)

    def with_batch(self, other: "Batch") -> Self:
        """The same rows, with the columns of a batch of equal length added or replaced."""
        both = self.with_columns(other.columns)
        return replace(both, links={**both.links, **other.links})

    def pieces(self, added_bytes: float = 0) -> Iterator[Self]:
        """Even, non-empty batches, none too large once decoded and with `added_bytes` a row."""
        decoded = sum(map(_decoded_bytes, self.columns.values()))
        most = batch_rows(added_bytes + decoded / max(len(self), 1))
        if len(self) > most:
            for rows in np.array_split(np.arange(len(self)), -(-len(self) // most)):
                yield from self.take(rows).pieces(added_bytes)
        elif len(self):
            yield self

    def refuse(
        self, invalid: np.ndarray, name: str, rule: str, remedy: str, in_training: str = ""
    ) -> None:
        """Raise a `RowError` if the mask `invalid` marks any cell of the column `name`.

        `in_training` is a second remedy, which only training can follow.
        """
        if not invalid.any():
            return
        rows = np.flatnonzero(invalid)
        first = int(rows[0])
        value = (spell(self.columns[name][first : first + 1])[0].as_py() or "").strip()
        found = f"holds {shown(value)}" if value else "is blank"
        problem = f": column {name!r} {rule}, but {found}.\n{remedy}"
        origin, row = self.locate(first, name)
        other = f", or {in_training}" if in_training else ""
        error = RowError("", origin, f"{problem}{other}.", row)
        error.rows, error.column, error.rule, error.when_trained = rows, name, rule, f"{problem}."
        raise error

    def refuse_long(self, too_long: np.ndarray, name: str, limit: str) -> None:
        ignore = f"pass {set_kind(name, 'ignore')}"
        self.refuse(too_long, name, f"may have {limit} in a cell", "Shorten the cell", ignore)

    @classmethod
    def concat(cls, batches: Iterable["Batch"]) -> "Batch":
        """One batch from several of the same columns. Where their types differ, text."""
        batches = list(batches)
        if len(batches) < 2:
            return batches[0] if batches else cls({})
        columns = {
            name: _concat([batch.columns[name] for batch in batches]) for name in batches[0].columns
        }
        comma = np.concatenate([np.broadcast_to(b.decimal_comma, len(b)) for b in batches])
        if len({batch.origin for batch in batches}) > 1:
            return cls(columns, "a sample of the input", None, comma, batches[0].links)
        numbers = np.concatenate([batch.numbers() for batch in batches])
        return cls(columns, batches[0].origin, numbers, comma, batches[0].links)

    def numbers(self) -> np.ndarray:
        return np.arange(1, len(self) + 1) if self.row_numbers is None else self.row_numbers


def _decoded_bytes(cells: pa.Array) -> int:
    """The size of the text that a dictionary's indices stand for. Readers bound all else."""
    if not pa.types.is_dictionary(cells.type):
        return 0
    values = plain(cells.dictionary)
    if values.type not in (pa.string(), pa.binary()):
        return 0
    return pc.sum(pc.binary_length(values).take(cells.indices)).as_py() or 0


def _take(cells: pa.Array, indices: np.ndarray) -> pa.Array:
    try:
        return cells.take(indices)
    except pa.ArrowNotImplementedError:  # string views
        return plain(cells).take(indices)


def _concat(parts: list[pa.Array]) -> pa.Array:
    parts = [plain(part) for part in parts]
    kinds = {part.type for part in parts if part.null_count < len(part)} or {parts[0].type}
    if len(kinds) > 1:
        return pa.concat_arrays([spell(portable(part)) for part in parts])
    (kind,) = kinds
    return pa.concat_arrays([p if p.type == kind else pa.nulls(len(p), kind) for p in parts])
