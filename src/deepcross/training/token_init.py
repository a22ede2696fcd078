"""Supervised initialisation of the words and tags that clearly predict an outcome.

A bag's mean dilutes each token's gradient, so weight decay takes the embeddings to zero before
the dense layers respond to them. An id needs no such help, since it has count statistics.
"""

from collections.abc import Sequence

import numpy as np
import torch

from deepcross.features.layout import InputLayout
from deepcross.prepare.regression import clear_effects
from deepcross.prepare.shards import Rows
from deepcross.prepare.targets import as_bernoulli
from deepcross.training.optim.table import Table

DEVIATION = 0.5
"""The standard deviation of a pooled input that these tokens make."""
ACCUMULATOR = 1000.0
"""Their first Adagrad sum, which slows their weight decay to about a tenth an epoch."""


def initialise_tokens(layout: InputLayout, sample: Rows, tables: Sequence[Table]) -> None:
    """Write each such token's effect on an outcome into one dimension of its embedding."""
    labels, weights = as_bernoulli(sample.metadata)
    for field, bags in zip(layout.contents.bags, sample.encoded.bags, strict=True):
        if field.shares:
            continue
        from scipy import sparse  # It is slow to import, and many logs have no bags.

        tokens, offsets = field.rows[bags.flatten().to_numpy()], bags.offsets.to_numpy()
        shares = np.repeat(1 / np.diff(offsets).clip(min=1), np.diff(offsets))
        shares = shares if field.pooling == "mean" else np.ones(len(tokens))
        pooling = sparse.csr_array((shares, tokens, offsets - offsets[0]), (len(bags), field.size))
        pooling.sum_duplicates()
        home, first = layout.homes[field.name]
        table = tables[home]
        for at in range(min(labels.shape[1], table.weights.shape[1])):
            effects = clear_effects(pooling.sign().T, labels[:, at], weights[:, at])
            if spread := (pooling @ effects).std():
                rows = np.flatnonzero(effects)
                values = torch.from_numpy(effects[rows] * DEVIATION / spread)
                table.assign(table.weights[:, at], first + rows, values)
                table.assign(table.sums, first + rows, torch.full_like(values, ACCUMULATOR))
