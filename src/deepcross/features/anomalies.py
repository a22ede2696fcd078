"""Drift signals: in how many rows each column is missing, out of vocabulary, or out of range.

A column is measured by its first field, and a bag by its share of such values. A column with no
field cannot be out of vocabulary.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from deepcross.features.encoded import Contents, Encoded, Field, InGraph
from deepcross.features.graph import Value
from deepcross.features.kinds.base import Column
from deepcross.features.training_range import TrainingRange
from deepcross.features.vocabulary import MISSING, RESERVED, UNKNOWN

if TYPE_CHECKING:
    from deepcross.features.stages.columns import Columns

STATES = ("missing", "unseen", "out_of_range")


def count_anomalies(stage: "Columns", rows: Encoded) -> np.ndarray:
    """[columns, states], from the output of `stage` or of a later one."""
    return stage.anomalies.each(rows).sum(axis=2, dtype=np.float64).T


class AnomalyCounter:
    """Counts them for some columns, whose encoded rows have these `contents`."""

    def __init__(self, contents: Contents, columns: Mapping[str, Column[Any]]) -> None:
        self._contents, self._ranges = contents, Ranges(columns)
        self._flags = [at for at, number in enumerate(contents.numbers) if number.flag]
        parts: list[Any] = [*contents.singles, *contents.bags]
        parts += [contents.numbers[at] for at in self._flags]
        firsts = {parts[at].columns[0]: at for at in reversed(range(len(parts)))}
        self._sources = np.array([firsts.get(name, len(parts)) for name in columns], np.int64)
        """Each column's first index among the singles, the bags, the flags and a row of zeros."""
        single = self._sources < len(contents.singles)
        self._singles, self._places = single.nonzero()[0], self._sources[single]
        self._others = [*zip((~single).nonzero()[0], self._sources[~single], strict=True)]
        rows = [contents.singles[at].rows.clip(0, RESERVED).astype(np.int8) for at in self._places]
        self._states = np.concatenate([np.empty(0, np.int8), *rows])
        self._starts = np.cumsum([0, *map(len, rows)])[:-1, None]

    def each(self, rows: Encoded) -> np.ndarray:
        """[states, columns, rows]: what each row adds to the counts."""
        states = np.zeros((len(STATES), len(self._sources), len(rows)), np.float32)
        own = self._states.take(rows.codes.T[self._places] + self._starts)
        states[:2, self._singles] = own == MISSING, own == UNKNOWN
        bags = self._contents.bags
        for column, source in self._others:
            if (at := source - len(self._contents.singles)) < len(bags):
                states[:2, column] = _of_bags(bags[at], rows.bags[at])
            elif at - len(bags) < len(self._flags):
                states[0, column] = rows.numbers[:, self._flags[at - len(bags)]] != 0
        states[2] = self._ranges.outside(rows.values, len(rows))
        return states

    def export(self, placed: InGraph) -> Value:
        """The sums of the first two states in ONNX, from the embedding rows of `rows_in_onnx`."""
        singles, bags, numbers, _ = placed
        graph, count, blocks = singles.graph, len(self._contents.singles), []
        if count:
            states = graph.Unsqueeze(singles.take(range(count)), [2]) == [MISSING, UNKNOWN]
            blocks.append(states.astype(np.float32).sum(0))
        for rows in bags[: len(self._contents.bags)]:
            lengths = (rows >= UNKNOWN).astype(np.float32).sum(1)
            filled = (lengths >= 1).astype(np.float32).sum(0, keepdims=True)
            missing = (lengths < 1).astype(np.float32).sum(0, keepdims=True)
            unknown = (rows == UNKNOWN).astype(np.float32).sum(1).sum(0)
            share = unknown / graph.Max(lengths.sum(0), np.float32(1))
            blocks.append(graph.Unsqueeze(graph.joined([missing, share * filled], 0), [0]))
        if self._flags:
            blocks.append(graph.Unsqueeze(numbers[0].take(self._flags).sum(0), [1]) * [1, 0])
        blocks.append(graph.constant([[0, 0]], np.float32))
        return graph.joined(blocks, 0).take(self._sources, 0)


class Ranges:
    """Finds the numbers outside their training range, for all columns at once."""

    def __init__(self, columns: Mapping[str, Column[Any]]) -> None:
        self._columns = [column for column in columns.values() if column.training_range]
        self._places = np.array([bool(c.training_range) for c in columns.values()], bool)
        ranges: list[Any] = [column.training_range for column in self._columns]
        self._bounds = [np.array(field)[:, None] for field in zip(*ranges, strict=True)]

    def outside(self, values: Mapping[str, Any], rows: int) -> np.ndarray:
        """[columns, rows], from parsed values."""
        outside = np.zeros((len(self._places), rows), bool)
        if numbers := [column.measured(values[column.name]) for column in self._columns]:
            outside[self._places] = TrainingRange(*self._bounds).outside(np.array(numbers))
        return outside


def _of_bags(field: Field, bags: pa.ListArray) -> tuple[np.ndarray, np.ndarray]:
    """Which bags are empty, and each one's unknown values over the length of an average bag."""
    offsets = bags.offsets.to_numpy()
    lengths, codes = offsets[1:] - offsets[:-1], bags.values.to_numpy()[offsets[0] : offsets[-1]]
    owners = np.repeat(np.arange(len(lengths)), lengths)[field.rows[codes] == UNKNOWN]
    share = np.count_nonzero(lengths) / max(len(codes), 1)
    return lengths == 0, np.bincount(owners, minlength=len(lengths)) * share
