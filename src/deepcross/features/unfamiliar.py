"""In how many rows each column is missing, has no embedding row, and is out of its range.

A column is judged by its first field, and a bag by its share of such values. A column with no
field can only be missing.
"""

from typing import Any

import numpy as np

from deepcross.features.encoded import Encoded, InGraph
from deepcross.features.stages.columns import Columns
from deepcross.features.vocabulary import MISSING, UNKNOWN
from deepcross.graph import Value

STATES = ("missing", "unseen", "out_of_range")


def count_unfamiliar(stage: Columns, rows: Encoded) -> np.ndarray:
    """[columns, states], from the output of `stage` or of a later one."""
    contents, found = stage.contents, list[Any]()
    rows = rows.first(contents)
    for field, codes in zip(contents.singles, rows.codes.T, strict=True):
        own = field.rows.take(codes)
        found.append([np.count_nonzero(own == row) for row in (MISSING, UNKNOWN)])
    for field, bags in zip(contents.bags, rows.bags, strict=True):
        own = field.rows[bags.flatten().to_numpy()]
        missing = np.count_nonzero(bags.value_lengths().to_numpy() == 0)
        share = np.count_nonzero(own == UNKNOWN) / max(len(own), 1)
        found.append([missing, share * (len(rows) - missing)])
    found += [[np.count_nonzero(rows.numbers[:, at]), 0] for at in _flags(stage)]
    counts = np.array([*found, [0, 0]], np.float64)[_judges(stage)]
    return stage.ranges.added_to(counts, rows.values)


def export_unfamiliar(stage: Columns, placed: InGraph) -> Value:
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
    return graph.Gather(graph.joined(blocks, 0), _judges(stage))


def _flags(stage: Columns) -> list[int]:
    return [at for at, number in enumerate(stage.contents.numbers) if number.flag]


def _judges(stage: Columns) -> list[int]:
    """For each column, its first place among the singles, the bags and the flags, or else -1."""
    contents = stage.contents
    parts = [*contents.singles, *contents.bags, *(n for n in contents.numbers if n.flag)]
    firsts = {parts[at].columns[0]: at for at in reversed(range(len(parts)))}  # type: ignore[attr-defined]
    return [firsts.get(name, -1) for name in stage.by_name]
