"""The metrics of an amount, such as watch time or a grade. Without groups, memory is constant.

With `impressions`, a row's amount is its mean for one impression, and weighs as much as all of
them. How they differed is not known, so the intervals take the row as one draw.
"""

import math
from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.metrics.draws import Draws
from deepcross.metrics.estimates import Estimate, Means
from deepcross.metrics.groups import TOP, Groups
from deepcross.metrics.ranking import Ranking

SQUARED, ABSOLUTE, OBSERVED, PREDICTED = range(4)
OF_GROUPS = ("ndcg", "mrr")


class AmountScoreboard:
    """One model's errors and, with groups, its NDCG at `top` and MRR.

    In a group, the amount is the gain, and a row is relevant if its amount is above zero.
    """

    def __init__(self, top: int = TOP) -> None:
        self._rows, self._top = 0.0, top
        self._means, self._draws = Means(4), Draws()
        self._ranking, self._ideal = Ranking(self._draws), Ranking(self._draws)

    def add(
        self,
        amounts: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        *,
        impressions: np.ndarray | None = None,
    ) -> None:
        amounts, predictions = np.asarray(amounts, np.float64), _checked(predictions)
        if groups is not None:
            grades = amounts.astype(np.float32)
            rows = self._draws.add(grades > 0, weights, groups, impressions, grades).rows
            self._ranking.add(predictions[rows])
            self._ideal.add(grades[rows])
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
            **self._of_groups(),
        }
        figures: dict[str, Any] = {"rows": round(self._rows)}
        figures |= {name: estimate.value for name, estimate in estimates.items()}
        if intervals:
            figures["intervals"] = {
                name: each.interval(0.0, 1.0 if name in OF_GROUPS else math.inf)
                for name, each in estimates.items()
            }
        return figures

    def _of_groups(self, less: "AmountScoreboard | None" = None) -> dict[str, Estimate]:
        if not self._draws.grouped:
            return {}
        estimates = self._groups().estimates(less._groups() if less else None)
        return {name: estimates[name] for name in OF_GROUPS}

    def _groups(self) -> Groups:
        best_gain = self._ideal.groups(self._top).gain
        return self._ranking.groups(self._top)._replace(best_gain=best_gain)


class PairedAmountScoreboard:
    """A model's metrics less a baseline's, on the same rows, so that shared noise cancels.

    The MAE is not compared. It favours the median over the mean, and so often a constant zero.
    """

    def __init__(self, top: int = TOP) -> None:
        self.model, self.baseline = AmountScoreboard(top), AmountScoreboard(top)
        self._squares = Means(2)

    def add(
        self,
        amounts: np.ndarray,
        predictions: np.ndarray,
        baseline: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        *,
        impressions: np.ndarray | None = None,
    ) -> None:
        self.model.add(amounts, predictions, weights, groups, impressions=impressions)
        self.baseline.add(amounts, baseline, weights, groups, impressions=impressions)
        squares = ((_checked(each) - amounts) ** 2 for each in (predictions, baseline))
        self._squares.add(_weights(len(amounts), weights, impressions), *squares)

    def figures(self) -> dict[str, dict[str, Any]]:
        gaps = {"rmse": _roots(self._squares, {0: 1.0, 1: -1.0})}
        gaps |= self.model._of_groups(less=self.baseline)
        return {name: gap.as_difference() for name, gap in gaps.items()}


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
