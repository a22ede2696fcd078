"""Cell parsers ("forms"): how raw cells are read, and how they are passed to the ONNX file.

Several kinds of column may share a form, as tags and sequences share `Lists`.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.digits import Era
from deepcross.data.ids import EXACT, STANDARD, Normaliser, plain_id
from deepcross.data.limits import MAX_TOKENS
from deepcross.data.spelling import from_lengths, lengths
from deepcross.data.times import from_epoch
from deepcross.data.zones import DAY, offsets_at
from deepcross.features.letters import letters
from deepcross.features.onnx_ids import marked

DECIMAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,20})?(e[+-]?[0-9]{1,2})?")
BRACKET = re.compile(r"[\[({]")
ISO_TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:[0-5]\d)?)?", re.A
)
YEAR_2000, YEAR_2100 = 946_684_800, 4_102_444_800
HOUR = 3600
CYCLE = 146_097 * DAY
"""After 400 years the calendar repeats, weekdays and all."""
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def hour_and_weekday(local: Any) -> tuple[Any, Any]:
    """Of local epoch seconds: a number, an array or a graph's integers. Monday is 0."""
    of_week = (local + 3 * DAY) % (7 * DAY)  # The epoch fell on a Thursday.
    return of_week % DAY // HOUR, of_week // DAY


@dataclass(frozen=True)
class Form:
    """One id in a cell. It is also the base class of the other forms."""

    name: str
    normaliser: Normaliser = field(default=STANDARD, kw_only=True)

    def read(self, batch: Batch) -> Any:
        """The column's values, as `Column.encode` takes them. An invalid cell raises `RowError`."""
        return values.ids(batch, self.name, self.normaliser)

    def shown(self, batch: Batch) -> pa.Array:
        """Each row's value or list of values for display, and null where missing."""
        return self.read(batch)

    def facets(self, batch: Batch) -> dict[str, pa.Array]:
        """The views by which an explanation groups rows, such as a time's hour, as `shown`."""
        return {self.name: self.shown(batch)}

    @property
    def blank(self) -> np.ndarray:
        """A missing value as the ONNX file takes it, which gives the input's type and shape."""
        return np.array("", object)

    def as_input(self, read: Any) -> np.ndarray:
        """What `read` gave, as the ONNX file takes it."""
        return read.dictionary_decode().fill_null("").to_numpy(zero_copy_only=False)

    def as_cells(self, inputs: np.ndarray) -> pa.Array:
        """The ONNX file's inputs, as `read` takes them."""
        return pa.array(inputs.tolist())

    def shortcut(self, cell: Any) -> Any:
        """The fast path of `read` and `as_input`: one Python object, without Arrow.

        A cell that could be invalid, or that needs parsing, gives None and is left to `read`.
        So its score, or its error, is the same either way.
        """
        return plain_id(cell)

    def shortcuts(self, cells: Sequence[Any]) -> list[Any] | None:
        """`shortcut` of each cell, or None if any needs `read`."""
        found = list(map(self.shortcut, cells))
        return None if None in found else found


class Texts(Form):
    def read(self, batch: Batch) -> pa.DictionaryArray:
        cells = values.texts(batch, self.name, self.normaliser)
        if (pc.max(pc.binary_length(cells.dictionary)).as_py() or 0) > MAX_TOKENS:
            points, starts = letters([*cells.dictionary.to_pylist(), ""])
            long = np.diff(np.searchsorted(np.flatnonzero(points), starts)) > MAX_TOKENS
            rows = cells.indices.fill_null(-1).to_numpy()
            batch.refuse_long(long[rows], self.name, f"{MAX_TOKENS:,} letters")
        return cells

    def facets(self, batch: Batch) -> dict[str, pa.Array]:
        """Words, since whole phrases are too rare to say anything about."""
        cells = self.read(batch).dictionary_decode()
        return {self.name: pc.utf8_split_whitespace(pc.utf8_lower(cells))}


@dataclass(frozen=True)
class Lists(Form):
    separator: str
    longest: int | None = None
    """How many ids are kept of a longer list: the last ones."""

    def read(self, batch: Batch) -> pa.ListArray:
        lists = values.lists(batch, self.name, self.separator, self.normaliser)
        if self.longest is None:
            return lists
        kept = np.minimum(lengths(lists), self.longest)
        passed = np.cumsum(lengths(lists) - kept)
        return from_lengths(
            kept, lists.flatten().take(np.arange(kept.sum()) + np.repeat(passed, kept))
        )

    def shown(self, batch: Batch) -> pa.Array:
        lists = self.read(batch)
        return from_lengths(lengths(lists), lists.flatten(), pa.array(lengths(lists) == 0))

    def as_input(self, read: pa.ListArray) -> np.ndarray:
        return marked(read)

    def shortcut(self, cell: Any) -> str | None:
        if type(cell) is list:
            items = [plain_id(item) for item in cell]
            cell = self.separator.join(item or "" for item in items)
            if items and cell.split(self.separator) != items:
                return None
        text = plain_id(cell)
        # A bracket may begin a printed list, and a minus between ids may hide an exponent.
        return None if text is None or BRACKET.search(text) or "-" in self.separator else text


@dataclass(frozen=True)
class Numbers(Form):
    missing: tuple[str, ...] = field(default=(), kw_only=True)
    thousands: str | None = field(default=None, kw_only=True)

    def read(self, batch: Batch) -> np.ndarray:
        return values.numbers(batch, self.name, self.normaliser, self.missing, self.thousands)

    def shown(self, batch: Batch) -> pa.Array:
        return pa.array(self.read(batch), from_pandas=True)

    @property
    def blank(self) -> np.ndarray:
        return np.array(np.nan)

    def as_input(self, read: np.ndarray) -> np.ndarray:
        return read.astype(np.float64)

    def shortcut(self, cell: Any) -> Any:
        if type(cell) is float or (type(cell) is int and -EXACT < cell < EXACT):
            return cell
        if cell is None or (type(cell) is str and not cell):
            return math.nan
        if type(cell) is str and DECIMAL.fullmatch(cell) and self.thousands != ".":
            return float(cell)
        return None


@dataclass(frozen=True)
class Times(Numbers):
    """Read as epoch seconds."""

    timezone: str
    format: str | None
    era: Era | None = None

    def read(self, batch: Batch) -> np.ndarray:
        return values.times(batch, self.name, self.timezone, self.format, self.era)

    def clock(self, seconds: np.ndarray) -> np.ndarray:
        """[2, rows]: the hour and the weekday of each time, NaN where it is missing."""
        return np.array(hour_and_weekday(np.floor(seconds) + offsets_at(seconds, self.timezone)))

    def facets(self, batch: Batch) -> dict[str, pa.Array]:
        hours, days = (pa.array(part, from_pandas=True) for part in self.clock(self.read(batch)))
        return {
            f"{self.name} (hour)": hours,
            f"{self.name} (weekday)": pc.take(WEEKDAYS, days.cast(pa.int64())),
        }

    def as_input(self, read: np.ndarray) -> np.ndarray:
        """Times past 2100 go back by whole cycles, or the graph would read them as milliseconds."""
        return np.where(read > YEAR_2100, YEAR_2100 + (np.floor(read) - YEAR_2100) % CYCLE, read)

    def as_cells(self, inputs: np.ndarray) -> pa.Array:
        return pa.array(inputs, from_pandas=True).cast(pa.int64()).cast(pa.timestamp("s", "UTC"))

    def shortcut(self, cell: Any) -> float | None:
        """Handles epochs, and ISO 8601 that needs no time zone lookup."""
        iso = ISO_TIME.fullmatch(cell) if type(cell) is str else None
        if iso and (iso[2] or self.timezone == "UTC"):
            try:
                moment = datetime.fromisoformat(cell)
                seconds = (moment if iso[2] else moment.replace(tzinfo=UTC)).timestamp()
            except ValueError:
                return None
        else:
            number = super().shortcut(cell)
            if number is None or (self.era and self.era.may_be_digits(number)):
                return None
            seconds = from_epoch(number)
        return None if self.format or seconds < YEAR_2000 or seconds > YEAR_2100 else seconds


@dataclass(frozen=True)
class Vectors(Numbers):
    length: int

    def read(self, batch: Batch) -> np.ndarray:
        return values.vectors(batch, self.name, self.length)

    def shown(self, batch: Batch) -> pa.Array:
        """A hash of each vector, since their text would be slow to make and large."""
        vectors = np.ascontiguousarray(self.read(batch))
        digests = np.array([mmh3.hash64(row.tobytes())[0] for row in vectors], np.int64)
        return pa.array(digests, mask=np.isnan(vectors).all(axis=1))

    def facets(self, batch: Batch) -> dict[str, pa.Array]:
        return {}  # The components have no names.

    @property
    def blank(self) -> np.ndarray:
        return np.full(self.length, np.nan)

    def shortcut(self, cell: Any) -> Any:
        whole = type(cell) is list and len(cell) == self.length
        if whole and all(type(x) in (float, int) and -EXACT < x < EXACT for x in cell):
            return cell
        return [math.nan] * self.length if cell is None else None
