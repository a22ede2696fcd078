"""The metrics of a binary outcome, and their 95% intervals.

With `impressions`, a label is the positive share of its row's impressions, and every metric is that
of the same log with one impression a row.
"""

import math
from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.metrics.draws import Draws
from deepcross.metrics.estimates import Estimate, Means
from deepcross.metrics.groups import TOP, Groups
from deepcross.metrics.ranking import Ranking

EPSILON = float(np.finfo(np.float64).eps)
MODEL, BASELINE = range(2)
LOSS, OBSERVED, PREDICTED = range(3)
OF_RANKING = ("auc", "gauc", "ndcg", "mrr")
"""These depend on the order of the scores alone. They lie in 0 to 1, and higher is better."""


class Scoreboard:
    """A model's metrics, and those of any baseline on the same rows. `top` is NDCG's cut-off.

    A row takes 5 bytes, and 4 more each for a weight, a group and a baseline. Scores are ranked at
    float32 precision. `rows`, `positives` and `gauc_rows` count impressions, whatever their weight.
    """

    def __init__(self, top: int = TOP) -> None:
        self._top, self._draws = top, Draws()
        self._rankings = Ranking(self._draws), Ranking(self._draws)
        self._means, self._paired = (Means(3), Means(3)), Means(1)

    def add(
        self,
        labels: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        *,
        impressions: np.ndarray | None = None,
        baseline: np.ndarray | None = None,
    ) -> None:
        """Unless the `baseline` holds probabilities, only its `OF_RANKING` mean anything."""
        sides = [np.asarray(x, np.float64) for x in (predictions, baseline) if x is not None]
        self._add(labels, sides, weights, groups, impressions)

    def metrics(self, intervals: bool = False, side: int = MODEL) -> dict[str, Any]:
        """The metrics of the rows so far. One that is undefined is None, as is its interval."""
        found = self._metrics(side)
        estimates = {name: each for name, each in found.items() if isinstance(each, Estimate)}
        found |= {name: each.value for name, each in estimates.items()}
        if intervals:
            found["intervals"] = {
                name: each.interval(0.0, 1.0 if name in OF_RANKING else math.inf)
                for name, each in estimates.items()
            }
        return found

    def comparison(self) -> dict[str, dict[str, Any]]:
        """The model's metrics less the baseline's. They are paired, so shared noise cancels."""
        return {name: gap.as_difference() for name, gap in self._differences().items()}

    def _add(
        self, labels: Any, sides: list[np.ndarray], weights: Any, groups: Any, impressions: Any
    ) -> None:
        for scores in (sides[MODEL], *(other.clip(0, 1) for other in sides[1:])):
            check(scores, (scores >= 0) & (scores <= 1), "A probability lies between 0 and 1")
        rows, labels, weights, counts = self._draws.add(labels, weights, groups, impressions)
        losses = []
        for scores, ranking, means in zip(sides, self._rankings, self._means, strict=False):
            ranking.add(scores[rows])
            rates = scores[rows].clip(0, 1)
            losses.append(-np.log(np.maximum(np.where(labels, rates, 1 - rates), EPSILON)))
            means.add(weights, losses[-1], labels, rates, counts=counts)
        if sides[1:]:
            self._paired.add(weights, losses[MODEL] - losses[BASELINE], counts=counts)

    def _metrics(self, side: int) -> dict[str, Any]:
        found: dict[str, Any] = {
            "rows": round(self._draws.impressions.sum()),
            "positives": round(self._draws.impressions[1]),
            "auc": self._rankings[side].auc(),
            "log_loss": self._means[side].mean(LOSS),
            "normalized_entropy": self._normalized_entropy(self._means[side]),
            "calibration_ratio": self._means[side].ratio(PREDICTED, OBSERVED),
        }
        if self._draws.grouped:
            groups = self._groups(side)
            rows = groups.rows[groups.two_sided]
            found |= groups.estimates() | {"gauc_groups": len(rows), "gauc_rows": round(rows.sum())}
        return found

    def _differences(self) -> dict[str, Estimate]:
        ours, theirs = self._rankings
        gaps = {"auc": ours.auc_over(theirs), "log_loss": self._paired.mean()}
        if self._draws.grouped:
            gaps |= self._groups(MODEL).estimates(less=self._groups(BASELINE))
        return gaps

    def _groups(self, side: int) -> Groups:
        return self._rankings[side].groups(self._top)

    def _normalized_entropy(self, means: Means) -> Estimate:
        if not self._draws.totals.all():
            return Estimate()
        shares = self._draws.totals / self._draws.totals.sum()
        entropy = float(-shares @ np.log(shares))
        ratio, slope = means.values()[LOSS] / entropy, math.log(shares[0] / shares[1])
        return means.estimate(ratio, {LOSS: 1 / entropy, OBSERVED: -ratio * slope / entropy})


def check(predictions: np.ndarray, valid: np.ndarray, rule: str) -> None:
    if not valid.all():
        raise DeepcrossError(
            f"{rule}, but the model gave {predictions[~valid][0]}.\n"
            "If its training diverged, lower training.learning_rate."
        )
