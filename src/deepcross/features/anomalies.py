"""Drift signals: in how many rows each column is missing, out of vocabulary, or out of range.

A column is measured by its first field, and a bag by its share of such values. A column with no
field cannot be out of vocabulary.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.features.encoded import Encoded, Field, InGraph
from deepcross.features.graph import Value
from deepcross.features.kinds.base import Column
from deepcross.features.stages.columns import Columns
from deepcross.features.training_range import TrainingRange
from deepcross.features.vocabulary import MISSING, UNKNOWN

STATES = ("missing", "unseen", "out_of_range")


def count_anomalies(stage: Columns, rows: Encoded) -> np.ndarray:
    """[columns, states], from the output of `stage` or of a later one."""
    return AnomalyCounter(stage).each(rows).sum(axis=2, dtype=np.float64).T


class AnomalyCounter:
    """Counts them for a stage's columns, in numpy."""

    def __init__(self, stage: Columns) -> None:
        contents, flags, sources = stage.contents, _flags(stage), list(enumerate(_sources(stage)))
        singles, bags = len(contents.singles), len(contents.singles) + len(contents.bags)
        self._ranges, self._columns = Ranges(stage.by_name), len(sources)
        self._singles = [
            (c, contents.singles[at].rows, at) for c, at in sources if 0 <= at < singles
        ]
        self._bags = [
            (c, contents.bags[at - singles], at - singles)
            for c, at in sources
            if singles <= at < bags
        ]
        self._flags = [(c, flags[at - bags]) for c, at in sources if at >= bags]

    def each(self, rows: Encoded) -> np.ndarray:
        """[states, columns, rows]: what each row adds to the counts."""
        states = np.zeros((len(STATES), self._columns, len(rows)), np.float32)
        if self._singles:
            codes, places = rows.codes.T, [column for column, _, _ in self._singles]
            own = np.array([known.take(codes[at]) for _, known, at in self._singles])
            states[0, places], states[1, places] = own == MISSING, own == UNKNOWN
        for column, field, at in self._bags:
            states[:2, column] = _of_bags(field, rows.bags[at])
        for column, at in self._flags:
            states[0, column] = rows.numbers[:, at] != 0
        self._ranges.mark(states[2], rows.values)
        return states


class Ranges:
    """Finds the numbers outside their training range, for all columns at once."""

    def __init__(self, columns: Mapping[str, Column[Any]]) -> None:
        training_range = {
            name: found for name, column in columns.items() if (found := column.training_range)
        }
        self._columns = [columns[name] for name in training_range]
        self._places = np.array([name in training_range for name in columns], bool)
        fields = [np.array(field)[:, None] for field in zip(*training_range.values(), strict=True)]
        self._training_range = TrainingRange(*fields) if training_range else None

    def added_to(self, counts: np.ndarray, values: Mapping[str, Any], rows: int) -> np.ndarray:
        """`counts` [columns, n] with the out-of-range counts appended, from parsed values."""
        self.mark(outside := np.zeros((len(counts), rows), bool), values)
        return np.column_stack([counts, outside.sum(axis=1)])

    def mark(self, outside: np.ndarray, values: Mapping[str, Any]) -> None:
        """Fill in [columns, rows]."""
        if self._training_range:
            numbers = [column.measured(values[column.name]) for column in self._columns]
            outside[self._places] = self._training_range.outside(np.array(numbers))


def _of_bags(field: Field, bags: pa.ListArray) -> tuple[np.ndarray, np.ndarray]:
    """Which bags are empty, and each one's unknown values over the length of an average bag."""
    offsets = bags.offsets.to_numpy()
    lengths, codes = offsets[1:] - offsets[:-1], bags.values.to_numpy()[offsets[0] : offsets[-1]]
    owners = np.repeat(np.arange(len(lengths)), lengths)[field.rows[codes] == UNKNOWN]
    share = np.count_nonzero(lengths) / max(len(codes), 1)
    return lengths == 0, np.bincount(owners, minlength=len(lengths)) * share


def export_anomalies(stage: Columns, placed: InGraph) -> Value:
    """The first two states in ONNX, from the embedding rows that `rows_in_onnx` gave."""
    singles, bags, numbers, _ = placed
    graph, count, blocks = singles.graph, len(stage.contents.singles), []
    if count:
        states = graph.Unsqueeze(singles.take(range(count)), [2]) == [MISSING, UNKNOWN]
        blocks.append(states.astype(np.float32).sum(0))
    for rows in bags[: len(stage.contents.bags)]:
        lengths = (rows >= UNKNOWN).astype(np.float32).sum(1)
        filled = (lengths >= 1).astype(np.float32).sum(0, keepdims=True)
        missing = (lengths < 1).astype(np.float32).sum(0, keepdims=True)
        unknown = (rows == UNKNOWN).astype(np.float32).sum(1).sum(0)
        share = unknown / graph.Max(lengths.sum(0), np.float32(1))
        blocks.append(graph.Unsqueeze(graph.joined([missing, share * filled], 0), [0]))
    if flags := _flags(stage):
        blocks.append(graph.Unsqueeze(numbers[0].take(flags).sum(0), [1]) * [1, 0])
    blocks.append(graph.constant([[0, 0]], np.float32))
    return graph.Gather(graph.joined(blocks, 0), _sources(stage))


def _flags(stage: Columns) -> list[int]:
    return [at for at, number in enumerate(stage.contents.numbers) if number.flag]


def _sources(stage: Columns) -> list[int]:
    """For each column, its first index among the singles, the bags and the flags, or else -1."""
    contents = stage.contents
    parts = [*contents.singles, *contents.bags, *(n for n in contents.numbers if n.flag)]
    firsts = {parts[at].columns[0]: at for at in reversed(range(len(parts)))}  # type: ignore[attr-defined]
    return [firsts.get(name, -1) for name in stage.by_name]
