"""ROC, precision-recall, lift and calibration of any number of rows, in fixed memory."""

from typing import Any

import numpy as np

from deepcross.scoring.outcome_metrics import Scored
from deepcross.scoring.outcomes import LOGIT_LIMIT

EDGES = 1 / (1 + np.exp(-np.linspace(-LOGIT_LIMIT, LOGIT_LIMIT, 30_001)))
"""Scores whose logits differ by less than 0.001 count as tied."""
SHARES = np.linspace(0, 1, 201)
TENTHS = np.linspace(0, 1, 11)

Points = tuple[np.ndarray, np.ndarray]


class Curves:
    """The curves need positive and negative rows. An amount has only calibration and lift.

    `unit` is the largest prediction that there can be.
    """

    def __init__(self, unit: float = 1.0) -> None:
        self._unit, self._squares = unit, 0.0
        self._sums = np.zeros((3, len(EDGES) + 1))

    def add(self, rows: Scored) -> None:
        bins = np.searchsorted(EDGES, rows.predictions / self._unit)
        weights = np.ones(len(bins)) if rows.weights is None else rows.weights
        weights = weights if rows.impressions is None else weights * rows.impressions
        self._squares += float(weights @ np.square(rows.labels, dtype=np.float64))
        amounts = weights, weights * rows.labels, weights * rows.predictions
        self._sums += [np.bincount(bins, amount, len(EDGES) + 1) for amount in amounts]

    @property
    def rate(self) -> float:
        return float(self._sums[1].sum() / self._sums[0].sum())

    @property
    def spread(self) -> float:
        """The RMSE of predicting the mean for every row."""
        return float(np.sqrt(max(self._squares / self._sums[0].sum() - self.rate**2, 0)))

    def roc(self) -> Points:
        """The false positive and true positive rates at each threshold."""
        recall = self.captured(SHARES)
        return (SHARES - recall * self.rate) / (1 - self.rate), recall

    def precision_recall(self) -> Points:
        recall = self.captured(SHARES[1:])
        return recall, recall * self.rate / SHARES[1:]

    def calibration(self) -> Points:
        """The predicted and the observed rate of each tenth of the rows, from the top."""
        positives, predicted = self._top(TENTHS)
        return np.diff(predicted) * 10, np.diff(positives) * 10

    def lift(self) -> np.ndarray:
        return self.calibration()[1] / self.rate

    def captured(self, shares: Any) -> np.ndarray:
        """The share of all positives, or of the total amount, in those top shares of the rows."""
        return self._top(shares)[0] / self.rate

    def _top(self, shares: np.ndarray) -> Points:
        """The observed and predicted positives in the top shares of the rows, over all rows."""
        filled = self._sums[:, self._sums[0] > 0][:, ::-1]
        rows, positives, predicted = np.pad(filled.cumsum(1) / filled[0].sum(), ((0, 0), (1, 0)))
        return np.interp(shares, rows, positives), np.interp(shares, rows, predicted)
