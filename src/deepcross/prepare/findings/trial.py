"""A cross-validated test of whether further features lower the loss of a baseline regression."""

from collections.abc import Mapping

import numpy as np

from deepcross.features.stages.counts import logit, smoothed
from deepcross.prepare.regression import SMOOTHING, as_inputs, logistic, out_of_fold
from deepcross.prepare.sampling import FOLDS

RIDGES = (3.0, 100.0)
LEAST_GAIN = 4.0
"""In the summed log loss."""


class Trial:
    """It starts as a logistic regression on each column's out-of-fold rate of the label."""

    def __init__(
        self, groups: Mapping[str, np.ndarray], labels: np.ndarray, weights: np.ndarray
    ) -> None:
        self._labels, self._weights = labels, weights
        prior = float(smoothed(weights.sum(), weights @ labels, 0.5, 1))
        added = SMOOTHING * weights.mean()
        rates = [smoothed(*out_of_fold(g, labels, weights), prior, added) for g in groups.values()]
        self._logits = logit(logistic(as_inputs(rates, prior, len(labels)), labels, weights))

    def gain(self, numbers: np.ndarray, after: np.ndarray | None = None) -> float:
        """By how many standard errors they lower the loss, once the numbers `after` have."""
        before = self._logits if after is None else self._improved(self._logits, after)
        gains = self._losses(before) - self._losses(self._improved(before, numbers))
        # Where a label is rare, tiny but equal gains on the negatives would look significant.
        if gains.sum() < LEAST_GAIN:
            return 0.0
        return float(gains.sum() / (np.linalg.norm(gains - gains.mean()) + 1e-30))

    def take(self, numbers: np.ndarray) -> None:
        """Add these numbers to the baseline, so that later ones must improve on them."""
        for _ in range(2):
            self._logits = self._improved(self._logits, numbers)

    def _improved(self, logits: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The logits after one Newton step, fitted out of fold."""
        fitted = 1 / (1 + np.exp(-logits))
        hessians, residuals = (
            self._weights * fitted * (1 - fitted),
            self._weights * (self._labels - fitted),
        )
        folds = [slice(fold, None, FOLDS) for fold in range(FOLDS)]
        curves = np.array([(numbers[rows].T * hessians[rows]) @ numbers[rows] for rows in folds])
        slopes = np.array([residuals[rows] @ numbers[rows] for rows in folds])
        tried = []
        for ridge in RIDGES:
            others = (
                curves.sum(axis=0) - curves + ridge * self._weights.mean() * np.eye(len(slopes.T))
            )
            steps = np.linalg.solve(others, (slopes.sum(axis=0) - slopes)[:, :, None])[:, :, 0]
            tried.append(logits.copy())
            for rows, step in zip(folds, steps, strict=True):
                # Where a label is rare, one step overshoots by far.
                tried[-1][rows] += (numbers[rows] @ step).clip(-2, 2)
        return min(tried, key=lambda each: self._losses(each).sum())

    def _losses(self, logits: np.ndarray) -> np.ndarray:
        return self._weights * (np.logaddexp(0, logits) - self._labels * logits)
