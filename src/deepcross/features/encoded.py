"""Rows as the network takes them: codes, bags of codes, and numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from deepcross.features.forms import Form
from deepcross.features.graph import Value
from deepcross.features.vocabulary import Coder

Pooling = Literal["mean", "sum", "attention"]
Wanted = Callable[[tuple[str, ...]], bool]
"""Whether a field or a number is wanted, by the columns that it is made from."""


@dataclass(frozen=True)
class Field:
    """An embedded (sparse) input: one code a row or, with a `pooling`, a bag of codes."""

    name: str
    coder: Coder
    embedding_dim: int | None = None
    counted: bool = False
    """Whether it is an id, which can have count features and be crossed."""
    pooling: Pooling | None = None
    shares: str | None = None
    """The field whose embedding rows this one uses."""
    max_length: int = 0
    crossed: tuple[int, ...] = ()
    """For a combination of other fields, their indices among the codes."""
    columns: tuple[str, ...] = ()
    """The columns that it is made from."""

    @property
    def rows(self) -> np.ndarray:
        """The embedding row of each code, relative to the field's offset in its table."""
        return self.coder.rows

    @property
    def size(self) -> int:
        return int(self.rows.max()) + 1


@dataclass(frozen=True)
class Number:
    """A dense input of the network."""

    columns: tuple[str, ...]
    """The columns that it is made from."""
    continuous: bool = False
    """Whether it is a quantity whose values are not also embedded as ids."""
    flag: bool = False
    """Whether it is 1 where its column is missing, and 0 elsewhere."""


@dataclass(frozen=True)
class Contents:
    """The schema of an `Encoded`: its single-code fields, its bags and its dense inputs."""

    singles: tuple[Field, ...] = ()
    bags: tuple[Field, ...] = ()
    numbers: tuple[Number, ...] = ()
    forms: Mapping[str, Form] = field(default_factory=dict)
    """The parser of each column in `Encoded.values`."""

    def plus(self, fields: Sequence[Field] = (), numbers: Sequence[Number] = ()) -> "Contents":
        return Contents(
            (*self.singles, *(field for field in fields if not field.pooling)),
            (*self.bags, *(field for field in fields if field.pooling)),
            (*self.numbers, *numbers),
            self.forms,
        )

    def only(self, wanted: Wanted) -> "Contents":
        return Contents(
            tuple(field for field in self.singles if wanted(field.columns)),
            tuple(field for field in self.bags if wanted(field.columns)),
            tuple(number for number in self.numbers if wanted(number.columns)),
            {name: form for name, form in self.forms.items() if wanted((name,))},
        )


def bag(offsets: np.ndarray | pa.Array, codes: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), pa.array(codes, pa.int32()))


@dataclass(frozen=True)
class Encoded:
    """A batch of rows between two stages of the pipeline."""

    codes: np.ndarray
    """int32 [rows, fields without a pooling]"""
    bags: list[pa.ListArray]
    """One list of int32 codes a row, for each field with a pooling."""
    numbers: np.ndarray
    """float32 [rows, numbers], or float16 in shards that hold count features."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """Each column's parsed values. Indexing drops them, and shards do not store them."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        if isinstance(rows, slice):
            return type(self)(self.codes[rows], [b[rows] for b in self.bags], self.numbers[rows])
        bags = [b.take(rows) for b in self.bags]
        return type(self)(self.codes.take(rows, axis=0), bags, self.numbers.take(rows, axis=0))

    def row_major(self) -> Self:
        """The same rows, laid out for indexing. Encoding and scoring go column by column."""
        codes, numbers = map(np.ascontiguousarray, (self.codes, self.numbers))
        return type(self)(codes, self.bags, numbers, self.values)

    def first(self, contents: Contents) -> "Encoded":
        """The output of an earlier stage: a prefix, since later stages only append."""
        codes, numbers = (
            self.codes[:, : len(contents.singles)],
            self.numbers[:, : len(contents.numbers)],
        )
        return Encoded(codes, self.bags[: len(contents.bags)], numbers, self.values)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.codes for part in parts]),
            [pa.concat_arrays(bags) for bags in zip(*(p.bags for p in parts), strict=True)],
            np.concatenate([part.numbers for part in parts]),
        )


class InGraph(NamedTuple):
    """`Encoded` in the ONNX graph."""

    codes: Value
    """int64 [N, fields without a pooling]"""
    bags: list[Value]
    """int64 [N, any length], padded with MISSING."""
    numbers: list[Value]
    """Blocks of float32 [N, n]."""
    values: Mapping[str, Value]
    """Each column's input."""


def picked(values: Any, rows: np.ndarray) -> Any:
    """Those rows of a column's parsed values, or of a field's codes."""
    if isinstance(values, np.ndarray | list):
        return np.take(values, rows, axis=0)
    taken = values.take(rows)
    if pa.types.is_dictionary(taken.type) and len(taken.dictionary) > len(rows):
        # Later steps work through the dictionary, so it must not be a whole table's.
        used = taken.indices.dictionary_encode()
        return pa.DictionaryArray.from_arrays(used.indices, taken.dictionary.take(used.dictionary))
    return taken


def side_by_side(columns: Sequence[Any], rows: int, dtype: type) -> np.ndarray:
    """Lists, or arrays of shape [rows] or [rows, n], as one column-major matrix, even if none."""
    if not columns:
        return np.empty((rows, 0), dtype)
    lines = [line for c in columns for line in (c.T if getattr(c, "ndim", 1) > 1 else [c])]
    return np.array(lines, dtype).T
