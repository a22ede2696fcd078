"""The figures of a binary outcome, and their 95% intervals.

With `impressions`, a label is the share of its row's impressions that were clicked, and every
figure is that of the same log with one impression a row.
"""

import math
from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.metrics.draws import Draws
from deepcross.metrics.estimates import Estimate, Means
from deepcross.metrics.ranking import Ranking

EPSILON = float(np.finfo(np.float64).eps)
LOSS, OBSERVED, PREDICTED = range(3)


class Scoreboard:
    """One model's metrics. A row takes 4 bytes, and 4 more each for a weight and a group.

    Scores are ranked at float32 precision. `rows`, `positives` and `gauc_rows` count impressions,
    whatever their weights.
    """

    def __init__(self) -> None:
        self._draws = Draws()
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
        rows, labels, weights, counts = self._draws.add(labels, weights, groups, impressions)
        probabilities = probabilities[rows]
        self._ranking.add(labels, probabilities)
        losses = _losses(labels, probabilities)
        self._means.add(weights, losses, labels, probabilities, counts=counts)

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
            estimates["gauc"], basis = self._gauc()
        figures: dict[str, Any] = {
            "rows": round(self._draws.impressions.sum()),
            "positives": round(self._draws.impressions[1]),
            **{name: estimate.value for name, estimate in estimates.items()},
            **basis,
        }
        if intervals:
            figures["intervals"] = {
                name: estimate.interval(0.0, 1.0 if name in ("auc", "gauc") else math.inf)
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

    def _gauc(self) -> tuple[Estimate, dict[str, int]]:
        mean, rows = Means(1), 0
        for aucs, weights, counts in self._ranking.group_aucs():
            mean.add(weights, aucs)
            rows += round(counts.sum())
        return mean.mean(), {"gauc_groups": round(mean.draws), "gauc_rows": rows}


class PairedScoreboard:
    """A model's metrics less a baseline's, on the same rows, so that shared noise cancels."""

    def __init__(self) -> None:
        self._draws = Draws()
        self._model, self._baseline = Ranking(self._draws), Ranking(self._draws)
        self._loss_gap = Means(1)

    def add(
        self,
        labels: np.ndarray,
        probabilities: np.ndarray,
        baseline: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        impressions: np.ndarray | None = None,
    ) -> None:
        probabilities, baseline = _checked(probabilities), _checked(baseline)
        rows, labels, weights, counts = self._draws.add(labels, weights, None, impressions)
        probabilities, baseline = probabilities[rows], baseline[rows]
        self._model.add(labels, probabilities)
        self._baseline.add(labels, baseline)
        gaps = _losses(labels, probabilities) - _losses(labels, baseline)
        self._loss_gap.add(weights, gaps, counts=counts)

    def figures(self) -> dict[str, dict[str, Any]]:
        gaps = {"auc": self._model.auc_over(self._baseline), "log_loss": self._loss_gap.mean()}
        return {name: gap.as_difference() for name, gap in gaps.items()}


def _checked(probabilities: np.ndarray) -> np.ndarray:
    probabilities = np.asarray(probabilities, np.float64)
    if len(wrong := probabilities[~((probabilities >= 0) & (probabilities <= 1))]):
        raise DeepcrossError(
            f"A probability lies between 0 and 1, but the model gave {wrong[0]}.\n"
            "If its training diverged, lower training.learning_rate."
        )
    return probabilities


def _losses(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(np.where(labels, probabilities, 1 - probabilities), EPSILON))
