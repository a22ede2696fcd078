"""The figures of an amount, such as watch time, in constant memory.

With `impressions`, a row's amount is its mean for one impression, and weighs as much as all of
them. How they differed is not known, so the intervals take the row as one draw.
"""

import math
from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.metrics.estimates import Estimate, Means

SQUARED, ABSOLUTE, OBSERVED, PREDICTED = range(4)


class AmountScoreboard:
    """One model's errors."""

    def __init__(self) -> None:
        self._rows = 0.0
        self._means = Means(4)

    def add(
        self,
        amounts: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        impressions: np.ndarray | None = None,
    ) -> None:
        amounts, predictions = np.asarray(amounts, np.float64), _checked(predictions)
        errors = predictions - amounts
        self._rows += len(amounts) if impressions is None else np.sum(impressions, dtype=np.float64)
        weights = _weights(len(amounts), weights, impressions)
        self._means.add(weights, errors**2, np.abs(errors), amounts, predictions)

    def figures(self, intervals: bool = False) -> dict[str, Any]:
        """The metrics of the rows so far. One that is undefined is None, as is its interval."""
        estimates = {
            "rmse": _roots(self._means, {SQUARED: 1.0}),
            "mae": self._means.mean(ABSOLUTE),
            "calibration_ratio": self._means.ratio(PREDICTED, OBSERVED),
        }
        figures: dict[str, Any] = {"rows": round(self._rows)}
        figures |= {name: estimate.value for name, estimate in estimates.items()}
        if intervals:
            figures["intervals"] = {name: each.interval(0.0) for name, each in estimates.items()}
        return figures


class PairedAmountScoreboard:
    """A model's RMSE less a baseline's, on the same rows, so that shared noise cancels.

    The MAE is not compared. It favours the median over the mean, and so often a constant zero.
    """

    def __init__(self) -> None:
        self.model, self.baseline = AmountScoreboard(), AmountScoreboard()
        self._squares = Means(2)

    def add(
        self,
        amounts: np.ndarray,
        predictions: np.ndarray,
        baseline: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        impressions: np.ndarray | None = None,
    ) -> None:
        self.model.add(amounts, predictions, weights, impressions=impressions)
        self.baseline.add(amounts, baseline, weights, impressions=impressions)
        squares = ((_checked(each) - amounts) ** 2 for each in (predictions, baseline))
        self._squares.add(_weights(len(amounts), weights, impressions), *squares)

    def figures(self) -> dict[str, dict[str, Any]]:
        return {"rmse": _roots(self._squares, {0: 1.0, 1: -1.0}).as_difference()}


def _roots(means: Means, signs: dict[int, float]) -> Estimate:
    """The sum of some means' square roots, each with its sign."""
    if not means.draws:
        return Estimate()
    roots = {index: math.sqrt(means.values()[index]) for index in signs}
    slopes = {index: signs[index] / (2 * root) for index, root in roots.items() if root}
    return means.estimate(sum(signs[index] * root for index, root in roots.items()), slopes)


def _weights(rows: int, *factors: np.ndarray | None) -> np.ndarray:
    return np.prod([np.ones(rows), *(each for each in factors if each is not None)], axis=0)


def _checked(predictions: np.ndarray) -> np.ndarray:
    predictions = np.asarray(predictions, np.float64)
    if len(wrong := predictions[~np.isfinite(predictions)]):
        raise DeepcrossError(
            f"An amount is a finite number, but the model gave {wrong[0]}.\n"
            "If its training diverged, lower training.learning_rate."
        )
    return predictions
