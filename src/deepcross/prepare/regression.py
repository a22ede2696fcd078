"""A cheap proxy for the network: a logistic regression on each column's target encoding.

Matches, crosses, time decay and trends are all judged against it, on a sample.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.features.stages.counts import logit
from deepcross.prepare.sampling import FOLDS

SMOOTHING = 20.0
"""The pseudo-count that shrinks each value's rate toward the prior."""
MARGIN = 1.0
"""A token's z-score must be this far above the largest that noise gives in its vocabulary."""
LEAST_ROWS = 10


def out_of_fold(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """How many rows of the other folds have each row's value, and how many positives."""
    coded = pa.array(values).dictionary_encode()
    size = len(coded.dictionary)
    cells = np.arange(len(coded)) % FOLDS * size + coded.indices.to_numpy()
    summed = weights, labels if weights is None else weights * labels
    within = (np.bincount(cells, each, FOLDS * size).reshape(FOLDS, size) for each in summed)
    rows, positives = ((own.sum(axis=0) - own).astype(np.float32).take(cells) for own in within)
    return rows, positives


def as_inputs(rates: Iterable[np.ndarray], prior: float, rows: int) -> np.ndarray:
    """For `logistic`: the constant 1, then how far each rate's logit lies from the prior's."""
    return np.stack([np.ones(rows), *(logit(rate) - logit(prior) for rate in rates)])


def logistic(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The probabilities of a ridge logistic regression on [features, rows], by Newton's method.

    The first feature is the constant 1.
    """
    slopes = np.zeros(len(inputs), np.float32)
    slopes[0] = centre = logit(np.clip(np.average(labels, weights=weights), 1e-6, 1 - 1e-6))
    ridge = np.diag([1e-3, *[1] * (len(inputs) - 1)])
    for _ in range(6):
        fitted = 1 / (1 + np.exp(-(slopes @ inputs).clip(min(-6, centre - 3), 6)))
        curvature = (inputs * (weights * fitted * (1 - fitted))) @ inputs.T + ridge
        slopes += np.linalg.solve(
            curvature, inputs @ (weights * (labels - fitted)) - ridge @ slopes
        )
    return fitted


def clear_effects(present: Any, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The difference in rate that each token makes, or 0. `present` is sparse, [tokens, rows]."""
    if not weights.any():
        return np.zeros(present.shape[0])
    weights = weights.astype(np.float64)
    misses = labels - np.average(labels, weights=weights)
    inside, excess = present @ weights, present @ (weights * misses)
    outside = 1 - inside / weights.sum()
    # The larger variance is safe for a token with few rows, and for one with a rare label.
    assumed = present @ weights**2 * np.average(misses**2, weights=weights)
    variance = np.maximum(assumed, present @ (weights * misses) ** 2) * outside
    tried = (present.sum(axis=1) >= LEAST_ROWS) & (outside > 1e-6)
    least = np.sqrt(2 * np.log(tried.sum() + 1)) + MARGIN
    clear = tried & (excess**2 > least**2 * variance)
    return np.divide(excess, inside * outside, out=np.zeros(len(excess)), where=clear)
