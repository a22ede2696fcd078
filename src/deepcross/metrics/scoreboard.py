"""The figures of a binary outcome, and their 95% intervals.

With `impressions`, a label is the share of its row's impressions that were clicked, and every
figure is that of the same log with one impression a row.
"""

import math
from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.metrics.draws import Drawn, Draws
from deepcross.metrics.estimates import Estimate, Means
from deepcross.metrics.groups import TOP
from deepcross.metrics.ranking import Ranking

EPSILON = float(np.finfo(np.float64).eps)
LOSS, OBSERVED, PREDICTED = range(3)
OF_RANKING = ("auc", "gauc", "ndcg", "mrr")
"""These depend on the order of the scores alone. They lie in 0 to 1, and higher is better."""


class Scoreboard:
    """One model's metrics. A row takes 5 bytes, and 4 more each for a weight and a group.

    Scores are ranked at float32 precision. `rows`, `positives` and `gauc_rows` count impressions,
    whatever their weights. `top` is NDCG's cut-off.
    """

    def __init__(self, top: int = TOP, draws: Draws | None = None) -> None:
        self._top, self._draws = top, draws or Draws()
        self._ranking = Ranking(self._draws)
        self._means = Means(3)

    def add(
        self,
        labels: np.ndarray,
        probabilities: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        *,
        impressions: np.ndarray | None = None,
    ) -> None:
        probabilities = _checked(probabilities)
        self._record(self._draws.add(labels, weights, groups, impressions), probabilities)

    def _record(self, drawn: Drawn, scores: np.ndarray) -> np.ndarray:
        """Keep the scores of a batch that the draws already hold, and return their losses."""
        rows, labels, weights, counts = drawn
        self._ranking.add(scores[rows])
        probabilities = scores[rows].clip(0, 1)
        losses = -np.log(np.maximum(np.where(labels, probabilities, 1 - probabilities), EPSILON))
        self._means.add(weights, losses, labels, probabilities, counts=counts)
        return losses

    def figures(self, intervals: bool = False) -> dict[str, Any]:
        """The metrics of the rows so far. One that is undefined is None, as is its interval."""
        estimates = {
            "auc": self._ranking.auc(),
            "log_loss": self._means.mean(LOSS),
            "normalized_entropy": self._normalized_entropy(),
            "calibration_ratio": self._means.ratio(PREDICTED, OBSERVED),
        }
        basis: dict[str, int] = {}
        if self._draws.grouped:
            groups = self._ranking.groups(self._top)
            estimates |= groups.estimates()
            rows = groups.rows[groups.two_sided]
            basis = {"gauc_groups": len(rows), "gauc_rows": round(rows.sum())}
        figures: dict[str, Any] = {
            "rows": round(self._draws.impressions.sum()),
            "positives": round(self._draws.impressions[1]),
            **{name: estimate.value for name, estimate in estimates.items()},
            **basis,
        }
        if intervals:
            figures["intervals"] = {
                name: estimate.interval(0.0, 1.0 if name in OF_RANKING else math.inf)
                for name, estimate in estimates.items()
            }
        return figures

    def _normalized_entropy(self) -> Estimate:
        if not self._draws.totals.all():
            return Estimate()
        shares = self._draws.totals / self._draws.totals.sum()
        entropy = float(-shares @ np.log(shares))
        ratio = self._means.values()[LOSS] / entropy
        slope = math.log(shares[0] / shares[1])
        return self._means.estimate(ratio, {LOSS: 1 / entropy, OBSERVED: -ratio * slope / entropy})


class PairedScoreboard:
    """A model's metrics less a baseline's, on the same rows, so that shared noise cancels.

    The baseline's scores may be any numbers. Unless they are probabilities, only the figures in
    `OF_RANKING` mean anything.
    """

    def __init__(self, top: int = TOP) -> None:
        self._top, self._draws = top, Draws()
        self.model, self.baseline = Scoreboard(top, self._draws), Scoreboard(top, self._draws)
        """The figures of each by itself."""
        self._loss_gap = Means(1)

    def add(
        self,
        labels: np.ndarray,
        probabilities: np.ndarray,
        baseline: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        *,
        impressions: np.ndarray | None = None,
    ) -> None:
        probabilities, baseline = _checked(probabilities), np.asarray(baseline, np.float64)
        _checked(baseline.clip(0, 1))
        drawn = self._draws.add(labels, weights, groups, impressions)
        gaps = self.model._record(drawn, probabilities) - self.baseline._record(drawn, baseline)
        self._loss_gap.add(drawn.weights, gaps, counts=drawn.counts)

    def figures(self) -> dict[str, dict[str, Any]]:
        ours, theirs = self.model._ranking, self.baseline._ranking
        gaps = {"auc": ours.auc_over(theirs), "log_loss": self._loss_gap.mean()}
        if self._draws.grouped:
            gaps |= ours.groups(self._top).estimates(less=theirs.groups(self._top))
        return {name: gap.as_difference() for name, gap in gaps.items()}


def _checked(probabilities: np.ndarray) -> np.ndarray:
    probabilities = np.asarray(probabilities, np.float64)
    if len(wrong := probabilities[~((probabilities >= 0) & (probabilities <= 1))]):
        raise DeepcrossError(
            f"A probability lies between 0 and 1, but the model gave {wrong[0]}.\n"
            "If its training diverged, lower training.learning_rate."
        )
    return probabilities
