"""The metrics of a regression target (an amount). Without groups, memory is constant.

With `impressions`, a row's amount is its mean for one impression, and weighs as much as all of
them. How they differed is not known, so the intervals take the row as one draw.
"""

import math
from typing import Any

import numpy as np

from deepcross.metrics.estimates import Estimate, Means
from deepcross.metrics.groups import TOP
from deepcross.metrics.ranking import Ranking
from deepcross.metrics.scoreboard import BASELINE, MODEL, Scoreboard, check

SQUARED, ABSOLUTE, OBSERVED, PREDICTED = range(4)


class AmountScoreboard(Scoreboard):
    """The errors and, with groups, NDCG and MRR. There, an amount is the gain of a relevant row."""

    def __init__(self, top: int = TOP) -> None:
        super().__init__(top)
        self._means, self._paired = (Means(4), Means(4)), Means(2)
        self._rows, self._ideal = 0.0, Ranking(self._draws)

    def _add(
        self, labels: Any, sides: list[np.ndarray], weights: Any, groups: Any, impressions: Any
    ) -> None:
        for scores in sides:
            check(scores, np.isfinite(scores), "An amount is a finite number")
        amounts = np.asarray(labels, np.float64)
        if groups is not None:
            grades = amounts.astype(np.float32)
            rows, *_ = self._draws.add(grades > 0, weights, groups, impressions, grades)
            self._ideal.add(grades[rows])
            for scores, ranking in zip(sides, self._rankings, strict=False):
                ranking.add(scores[rows])
        shown = np.ones(len(amounts)) * (1 if impressions is None else impressions)
        self._rows += shown.sum()
        weights = shown if weights is None else shown * weights
        for scores, means in zip(sides, self._means, strict=False):
            means.add(weights, (scores - amounts) ** 2, np.abs(scores - amounts), amounts, scores)
        if sides[1:]:
            self._paired.add(weights, *((scores - amounts) ** 2 for scores in sides))

    def _metrics(self, side: int) -> dict[str, Any]:
        return {
            "rows": round(self._rows),
            "rmse": _roots(self._means[side], {SQUARED: 1.0}),
            "mae": self._means[side].mean(ABSOLUTE),
            "calibration_ratio": self._means[side].ratio(PREDICTED, OBSERVED),
            **self._of_groups(side),
        }

    def _differences(self) -> dict[str, Estimate]:
        """The MAE is not compared. It favours the median, and so often a constant zero."""
        rmse = _roots(self._paired, {MODEL: 1.0, BASELINE: -1.0})
        return {"rmse": rmse, **self._of_groups(MODEL, BASELINE)}

    def _of_groups(self, *sides: int) -> dict[str, Estimate]:
        if not self._draws.grouped:
            return {}
        best_gain = self._ideal.groups(self._top).gain
        ours, *less = (self._groups(side)._replace(best_gain=best_gain) for side in sides)
        return {name: each for name, each in ours.estimates(*less).items() if name != "gauc"}


def _roots(means: Means, signs: dict[int, float]) -> Estimate:
    """The sum of some means' square roots, each with its sign."""
    if not means.draws:
        return Estimate()
    roots = {index: math.sqrt(means.values()[index]) for index in signs}
    slopes = {index: signs[index] / (2 * root) for index, root in roots.items() if root}
    return means.estimate(sum(signs[index] * root for index, root in roots.items()), slopes)
