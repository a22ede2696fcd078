"""Statistics of a column's sample, for type inference."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.cells import bare, is_absent
from deepcross.data.limits import MAX_CELL_BYTES
from deepcross.data.portable import BRACKETED, NUMPY_SCALAR, PRINTED, portable
from deepcross.data.spelling import NO_TEXT, holds, is_list, mask, matches

HEAD_ROWS = 200
ID_NAME = re.compile(r"id$", re.I)


@dataclass(frozen=True)
class Guess:
    """Why a column is of a kind, with the settings that this implies."""

    reason: str
    settings: dict[str, Any] = field(default_factory=dict)
    warning: str | None = None
    spare: bool = False


@dataclass(frozen=True)
class Profile:
    """One column of the sample. Each statistic is computed on first use."""

    sample: Batch
    name: str

    @classmethod
    def of(cls, sample: Batch, name: str) -> Self:
        """Text that is too long to read counts as missing here. It is reported with its row."""
        cells = portable(sample.columns[name])
        if cells.type == pa.string():
            cells = pc.if_else(pc.greater(pc.binary_length(cells), MAX_CELL_BYTES), NO_TEXT, cells)
        return cls(sample.only(name).with_columns({name: cells}), name)

    @property
    def type(self) -> pa.DataType:
        return self.sample.columns[self.name].type

    @cached_property
    def head(self) -> Self:
        """The first few cells that hold something, for checks that are slow on long cells."""
        cells = self.sample.columns[self.name]
        filled = mask(pc.not_equal(cells, "") if self.type == pa.string() else cells.is_valid())
        rows = np.flatnonzero(filled)[:HEAD_ROWS]
        return type(self)(replace(self.sample, columns={self.name: cells}).take(rows), self.name)

    @cached_property
    def is_list(self) -> bool:
        """Whether it is a list column, or one that was saved as text, such as `['a', 'b']`."""
        if is_list(self.type) or self.head.share_matching(PRINTED) > 0.9:
            return True
        # One value in brackets may be a label, as `{3F2504E0}` is.
        listed = f"{PRINTED}|{BRACKETED}|^\\[{NUMPY_SCALAR}"
        return self.head.holds(b",") and self.head.share_matching(listed) > 0.9

    def separator(self, choices: str) -> dict[str, str]:
        """The setting for the one of `choices` that the most values hold, if any does."""
        if not choices or self.is_list:
            return {}
        cells = values.texts(self.sample, self.name).dictionary
        counts = {c: np.count_nonzero(mask(pc.match_substring(cells, c))) for c in choices}
        # `|` is seldom part of a value, and a space often is.
        found = max(choices, key=lambda c: (counts[c] > 0, c == "|", c != " ", counts[c]))
        return {"separator": found} if counts[found] else {}

    @cached_property
    def _ids(self) -> pa.DictionaryArray:
        return values.ids(self.sample, self.name)

    @cached_property
    def cells(self) -> pa.Array:
        """The cells that are not empty, as ids."""
        return self._ids.dictionary_decode().drop_null()

    @cached_property
    def distinct(self) -> pa.Array:
        return self._ids.dictionary.unique()

    @cached_property
    def filled(self) -> pa.Array:
        """The distinct values, without the marks of a missing number."""
        return self.distinct.filter(~is_absent(self.distinct))

    def all_bare(self, pattern: str) -> bool:
        """Whether the regular expression occurs in each of `filled`, its currency aside."""
        return bool(len(self.filled) and matches(self._bare, pattern).all())

    def any_bare(self, pattern: str) -> bool:
        return bool(matches(self._bare, pattern).any())

    @cached_property
    def _bare(self) -> pa.Array:
        return bare(self.filled)

    @cached_property
    def _parsed(self) -> tuple[np.ndarray, np.ndarray]:
        return values.try_numbers(self.sample, self.name)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The cells that are finite numbers."""
        return self._parsed[0][np.isfinite(self._parsed[0])]

    @cached_property
    def text_cells(self) -> pa.Array:
        """The cells that are neither numbers nor missing."""
        return self._ids.filter(self._parsed[1]).dictionary_decode()

    @cached_property
    def whole(self) -> bool:
        return bool((self.numbers == np.floor(self.numbers)).all())

    @property
    def textual(self) -> bool:
        """Whether too many cells are not numbers for them to be mistakes."""
        return (
            len(self.text_cells) > max(1, 0.05 * len(self.cells))
            or len(self.text_cells) > len(self.numbers) / 4
        )

    @cached_property
    def leading_zeros(self) -> bool:
        return self.share_matching(r"^0\d+$") > 0

    @property
    def unique(self) -> bool:
        """Whether no value repeats, in enough rows for that to mean something."""
        return len(self.distinct) == len(self.cells) >= max(20, len(self.sample) / 2)

    def holds(self, characters: bytes) -> bool:
        """Whether any value has one of them. Faster than compiling a regular expression."""
        return holds(self.distinct, characters)

    def share_matching(self, pattern: str) -> float:
        """The share of the distinct values in which a regular expression occurs."""
        return pc.mean(pc.match_substring_regex(self.distinct, pattern)).as_py() or 0.0
