"""Ragged arrays, such as a text's words or a list's ids, in numpy and in ONNX.

Code on ragged data is written once, against these two classes. With `Flat`, a value per item is a
numpy array of all the rows' items, concatenated. With `Padded`, it is a matrix [N, any length].
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.features.encoded import bag
from deepcross.features.graph import Value
from deepcross.features.index import ODD
from deepcross.features.vocabulary import MISSING, Vocabulary


class Flat:
    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes, self.offsets = sizes, np.append(0, np.cumsum(sizes))
        self._filled = np.flatnonzero(sizes)
        self._starts = self.offsets[self._filled]

    @cached_property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def place(self) -> Any:
        """Each item's position in its row."""
        return np.arange(self.offsets[-1]) - np.repeat(self.offsets[:-1], self.sizes)

    @cached_property
    def left(self) -> Any:
        """How many items follow each in its row."""
        return np.repeat(self.sizes - 1, self.sizes) - self.place

    def before(self, x: Any) -> Any:
        """`x` of the previous item, or 0 for the first of a row."""
        shifted = np.roll(x, 1)
        shifted[self._starts] = 0
        return shifted

    def kept(self, mask: Any, *xs: Any, most: int | None = None) -> tuple["Flat", list[Any]]:
        """The items that `mask` marks, at `most` so many of a row, and their part of `xs`."""
        at = np.flatnonzero(mask)
        kept = Flat(np.diff(at.searchsorted(self.offsets)))
        if most and kept.sizes.max(initial=0) > most:
            kept, (at,) = kept.kept(kept.place < most, at)
        return kept, [x.take(at) for x in xs]

    def runs(self, starts: Any) -> "FlatRuns":
        """Group consecutive items. `starts` marks each group's first, and so each row's."""
        return FlatRuns(self, np.flatnonzero(starts))

    def shared(self, mine: Any, other: Self, theirs: Any) -> tuple[Any, Any]:
        """For the items of both sides, whether the other side has that key in the same row."""
        if len(mine) > len(theirs):
            return other.shared(theirs, self, mine)[::-1]
        few, many = (
            pa.array(keys.view(np.uint64) * ODD + items.rows.view(np.uint64))
            for items, keys in ((self, mine), (other, theirs))
        )
        distinct = few.dictionary_encode()
        found = pc.index_in(many, distinct.dictionary).fill_null(-1).to_numpy()
        met = np.zeros(len(distinct.dictionary) + 1, np.float32)
        met[found] = 1
        return met[distinct.indices.to_numpy()], (found >= 0).astype(np.float32)

    def sums(self, weights: Sequence[Any], *xs: Any) -> list[Any]:
        """For each of `xs`, each row's sum of it under each of the `weights`: [N, weights]."""
        matrix = np.array(weights, np.float32)
        return [self._reduced(np.add, matrix * x) for x in xs]

    def largest(self, weights: Sequence[Any], x: Any) -> Any:
        """As `sums`, for the largest. Nothing may be negative."""
        return self._reduced(np.maximum, np.array(weights, np.float32) * x)

    def codes(self, vocabulary: Vocabulary, keys: Any) -> Any:
        return vocabulary.find(pa.array(keys))

    def lists(self, keys: np.ndarray) -> pa.ListArray:
        return pa.ListArray.from_arrays(self.offsets.astype(np.int32), keys)

    def bag(self, codes: Any, mask: Any = None) -> Any:
        """The codes as a bag of `Encoded`, without the items that `mask` leaves out."""
        items, (codes,) = (self, [codes]) if mask is None else self.kept(mask, codes)
        return bag(items.offsets, codes)

    def _reduced(self, operation: np.ufunc, matrix: np.ndarray) -> np.ndarray:
        result = np.zeros((len(self.sizes), len(matrix)), np.float32)
        result[self._filled] = operation.reduceat(matrix, self._starts, axis=1).T
        return result


class FlatRuns(Flat):
    def __init__(self, parts: Flat, firsts: np.ndarray) -> None:
        super().__init__(np.diff(firsts.searchsorted(parts.offsets)))
        self._firsts, self._lengths = firsts, np.diff(firsts, append=parts.offsets[-1])

    def total(self, x: Any) -> Any:
        """The segment sum: `x` added up within each run."""
        return np.add.reduceat(x, self._firsts)

    def spread(self, x: Any) -> Any:
        """Each run's `x`, repeated for its items."""
        return np.repeat(x, self._lengths)


class Padded:
    """`Flat`'s interface in ONNX. Values in the padding are ignored."""

    def __init__(self, present: Value) -> None:
        self.graph, self.present = present.graph, present

    @cached_property
    def place(self) -> Any:
        return self.graph.CumSum(self.present.astype(np.int64), 1, exclusive=1)

    @cached_property
    def left(self) -> Any:
        return self.graph.CumSum(self.present.astype(np.int64), 1, exclusive=1, reverse=1)

    def before(self, x: Value) -> Value:
        return self.graph.Slice(self.graph.Pad(x, [0, 1, 0, 0]), [0], [-1], [1])

    def kept(self, mask: Value, *xs: Value, most: int | None = None) -> tuple["Padded", list[Any]]:
        if most:
            mask = mask & (Padded(mask & self.present).place < most)
        runs = self.runs(mask)
        return runs, [runs.total(x.unless(~mask, 0)) for x in xs]

    def runs(self, starts: Value) -> "PaddedRuns":
        return PaddedRuns(self, starts & self.present)

    def shared(self, mine: Value, other: Self, theirs: Value) -> tuple[Any, Any]:
        graph = self.graph
        mine, theirs = mine.unless(~self.present, -1), theirs.unless(~other.present, -2)
        equal = (graph.Unsqueeze(mine, [2]) == graph.Unsqueeze(theirs, [1])).astype(np.uint8)
        first, second = (graph.ReduceMax(equal, [axis], keepdims=0) for axis in (2, 1))
        return first.astype(np.float32), second.astype(np.float32)

    def sums(self, weights: Sequence[Value], *xs: Any) -> list[Any]:
        matrix = self._stacked(weights)
        return [(matrix * x).sum(2) for x in map(self._beside, xs)]

    def largest(self, weights: Sequence[Value], x: Any) -> Any:
        return self.graph.ReduceMax(self._stacked(weights) * self._beside(x), [2], keepdims=0)

    def codes(self, vocabulary: Vocabulary, keys: Value) -> Value:
        return Vocabulary.export([vocabulary], keys)

    def bag(self, codes: Value, mask: Any = None) -> Value:
        return codes.unless(~(self.present if mask is None else self.present & mask), MISSING)

    def _stacked(self, weights: Sequence[Value]) -> Value:
        """[N, weights, any length]"""
        each = [self.graph.Unsqueeze(weight.astype(np.float32), [1]) for weight in weights]
        return self.graph.joined(each)

    def _beside(self, x: Any) -> Value:
        return self.graph.Unsqueeze(self.present.astype(np.float32) * x, [1])


class PaddedRuns(Padded):
    def __init__(self, parts: Padded, starts: Value) -> None:
        graph, counted = parts.graph, starts.astype(np.int64)
        # Runs are numbered from 1. Padding goes to position 0, which is then sliced off.
        self._numbers = graph.CumSum(counted, 1).unless(~parts.present, 0)
        most = graph.ReduceMax(graph.joined([counted.sum(1), graph.constant([1])], 0))
        self._shape = graph.joined([graph.Shape(counted, end=1), most + 1], 0)
        self.graph = graph
        super().__init__(self.total(counted) >= 1)

    def total(self, x: Value) -> Value:
        graph = self.graph
        zeros = graph.ConstantOfShape(self._shape, value=np.zeros(1, x.dtype), dtype=x.dtype)
        sums = graph.ScatterElements(zeros, self._numbers, x, axis=1, reduction="add")
        return graph.Slice(sums, [1], [2**62], [1])

    def spread(self, x: Value) -> Value:
        return self.graph.GatherElements(self.graph.Pad(x, [0, 1, 0, 0]), self._numbers, axis=1)


Items = Any
"""A `Flat` or a `Padded`."""
