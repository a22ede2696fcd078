"""Shards cut into batches. Every process of a job makes the same number of them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from deepcross.features.encoded import Encoded
from deepcross.features.pipeline import Pipeline
from deepcross.prepare.shards import Rows, Shards
from deepcross.prepare.targets import list_numbers, new_metadata

RUN = 32
"""A longer list is shuffled in random runs of so many rows, so that a batch holds many lists."""


def shuffled(shards: Shards, keep_negatives: float, random: np.random.Generator) -> Iterator[Rows]:
    """Each shard's rows in a random order, less the negatives that this pass leaves out."""
    kept = shards.kept(keep_negatives)
    for shard in random.permutation(shards.filled()):
        rows = shards.read(shard)
        order = random.permutation(len(rows))
        order = _by_list(order, rows, random) if rows.metadata["list"][0] else order
        negatives = np.flatnonzero(rows.metadata["targets"][order, 0] == 0)
        yield rows[np.delete(order, random.permutation(negatives)[: len(rows) - kept[shard]])]


def _by_list(order: np.ndarray, rows: Rows, random: np.random.Generator) -> np.ndarray:
    """A random order in which the rows of a list are adjacent, as the listwise loss needs."""
    lists = list_numbers(rows.metadata)
    order = order[lists[order].argsort(kind="stable")]
    runs = np.cumsum((np.arange(len(rows)) - rows.starts[lists]) % RUN == 0)
    return order[random.permutation(runs[-1] + 1)[runs].argsort(kind="stable")]


def batches(pieces: Iterator[Rows], total: int, steps: int, pipeline: Pipeline) -> Iterator[Rows]:
    """The pieces' `total` rows, in `steps` even batches."""
    start = end = 0
    for size in np.diff(np.arange(steps + 1) * total // steps).tolist():
        parts = []
        while size:
            if start == end:
                rows = next(pieces)
                start, end = 0, len(rows)
            parts.append(rows[start : start + size])
            start, size = start + len(parts[-1]), size - len(parts[-1])
        yield Rows.concat(parts or [_filler(pipeline)])


def _filler(pipeline: Pipeline) -> Rows:
    """A padding row of weight 0, for a process that has no rows left but must take its step."""
    contents, metadata = pipeline.contents, new_metadata(1, len(pipeline.priors))
    metadata["fold"] = -1
    codes = np.zeros((1, len(contents.singles)), np.int32)
    bags = [pa.array([[]], pa.list_(pa.int32()))] * len(contents.bags)
    return Rows(Encoded(codes, bags, np.zeros((1, len(contents.numbers)), np.float32)), metadata)
