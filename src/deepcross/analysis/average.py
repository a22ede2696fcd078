"""The network's input for an average training row, from the counts that a model keeps."""

import numpy as np
import torch
from torch import Tensor

from deepcross.features.encoded import Encoded, Field, bag
from deepcross.features.vocabulary import MISSING, RESERVED, Vocabulary
from deepcross.trained.scorer import TorchScorer
from deepcross.trained.stacking import lookups_of, stacked

ROWS = 2048


def average_input(trained: TorchScorer) -> Tensor:
    """The mean input of rows in which each field's codes are as common as in training.

    Dense inputs and list features are centred already, so their mean is 0.
    """
    counts, random = trained.pipeline.counts, np.random.default_rng(0)
    contents, starts = counts.before, dict(zip(counts.places, counts.starts, strict=False))
    codes = np.empty((ROWS, len(contents.singles)), np.int32)
    for at, field in enumerate(contents.singles):
        own = counts.statistics[starts[at] :][: len(field.rows), 0] if at in starts else None
        codes[:, at] = _drawn(_counts(field) if own is None else own, ROWS, random)
    bags = []
    for field in contents.bags:
        found = _counts(field)
        length = found.sum() / trained.manifest.rows if field.pooling == "sum" else 1
        offsets = np.round(np.arange(ROWS + 1) * length).astype(np.int32)
        bags.append(bag(offsets, _drawn(found, offsets[-1], random)))
    rows = Encoded(codes, bags, np.zeros((ROWS, len(contents.numbers)), np.float32))
    chunks = (counts.apply(rows[at : at + trained.chunk]) for at in range(0, ROWS, trained.chunk))
    sums = [stacked(trained.tables, *lookups_of(trained.layout, c)).sum(0) for c in chunks]
    lists = torch.zeros(len(trained.pipeline.lists.added))
    return torch.cat([sum(sums[1:], sums[0]) / ROWS, lists])


def _counts(field: Field) -> np.ndarray:
    """Each code's training count. Without a vocabulary, as for quantile bins, they are equal."""
    coder = field.coder
    own = coder.counts if isinstance(coder, Vocabulary) else np.ones(len(coder.rows) - RESERVED)
    return np.append(np.zeros(RESERVED), own)


def _drawn(counts: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Codes in proportion to their counts, as nearly as `size` allows, in random order."""
    ends = np.cumsum(counts, dtype=np.float64)
    if not ends[-1]:
        return np.full(size, MISSING)
    return random.permutation(ends.searchsorted((np.arange(size) + 0.5) / size * ends[-1]))
