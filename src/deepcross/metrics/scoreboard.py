"""The figures of `evaluate`, and their 95% intervals.

The intervals take the rows (for `gauc`, the groups) as independent draws, and the weights as
relative: doubling every weight changes nothing. That of the AUC is DeLong's, and the others come
from the delta method.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.metrics.ranking import Buffer, Ranking

Z_95 = 1.959963984540054
EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class _Estimate:
    value: float | None = None
    variance: float | None = None

    def interval(self, least: float = -math.inf, most: float = math.inf) -> list[float] | None:
        if self.value is None or self.variance is None:
            return None
        margin = Z_95 * math.sqrt(max(self.variance, 0.0))
        return [max(self.value - margin, least), min(self.value + margin, most)]


class _Means:
    """Running weighted means of a few quantities, with their sampling errors."""

    def __init__(self, quantities: int) -> None:
        self.draws = 0
        self._sums = np.zeros(1 + quantities)
        self._products = np.zeros((1 + quantities, 1 + quantities))

    def add(self, weights: np.ndarray, *quantities: np.ndarray) -> None:
        terms = np.array([weights, *(weights * values for values in quantities)])
        self.draws += int(np.count_nonzero(weights))
        self._sums += terms.sum(axis=1)
        self._products += terms @ terms.T

    def values(self) -> list[float]:
        return (self._sums[1:] / self._sums[0]).tolist()

    def estimate(self, value: float, slopes: list[float]) -> _Estimate:
        """The estimate of a function of the means, from its value and its derivatives."""
        if self.draws < 2:
            return _Estimate(value)
        pull = np.array([-np.dot(slopes, self.values()), *slopes]) / self._sums[0]
        return _Estimate(value, float(pull @ self._products @ pull) * self.draws / (self.draws - 1))

    def first(self) -> _Estimate:
        others = [0.0] * (len(self._sums) - 2)
        return self.estimate(self.values()[0], [1.0, *others]) if self.draws else _Estimate()


class _Classes:
    """The rows' weights, and their totals for the unclicked and the clicked."""

    def __init__(self) -> None:
        self.weights = Buffer("f")
        self.rows = np.zeros(2, np.int64)
        self.draws = np.zeros(2, np.int64)
        self.totals = np.zeros(2)

    def add(self, labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Count a batch, and return its weights as they are kept."""
        kept = np.ones(len(labels))
        if weights is not None:
            kept = np.asarray(weights, np.float32).astype(np.float64)
            self.weights.extend(kept)
        self.rows += np.bincount(labels, minlength=2)
        self.draws += np.bincount(labels[kept > 0], minlength=2)
        self.totals += np.bincount(labels, kept, minlength=2)
        if len(self.weights) not in (0, self.rows.sum()):
            raise ValueError("Give a weight for every row, or for none.")
        return kept

    def delong(self, value: float, parts: np.ndarray) -> _Estimate:
        if self.draws.min() < 2:
            return _Estimate(value)
        return _Estimate(value, float(parts @ (self.draws / (self.draws - 1))))


class Scoreboard:
    """One model's metrics. A row takes 4 bytes, and 4 more each for a weight and a group.

    Scores are ranked at float32 precision. `rows`, `positives` and `gauc_rows` count rows,
    whatever their weights.
    """

    def __init__(self) -> None:
        self._classes = _Classes()
        self._ranking = Ranking(self._classes.weights)
        self._means = _Means(3)
        self._groups: Buffer | None = None

    def add(
        self,
        labels: np.ndarray,
        probabilities: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        labels, probabilities = np.asarray(labels) > 0, _checked(probabilities)
        weights = self._classes.add(labels, weights)
        self._ranking.add(labels, probabilities)
        self._means.add(weights, _losses(labels, probabilities), labels, probabilities)
        if groups is not None:
            self._groups = self._groups or Buffer("I")
            self._groups.extend(groups)
        if self._groups is not None and len(self._groups) != self._classes.rows.sum():
            raise ValueError("Give a group for every row, or for none.")

    def figures(self, intervals: bool = False) -> dict[str, Any]:
        """The metrics of the rows so far. One that is undefined is None, as is its interval."""
        estimates = {
            "auc": self._auc(),
            "log_loss": self._means.first(),
            "normalized_entropy": self._normalized_entropy(),
            "calibration_ratio": self._calibration_ratio(),
        }
        basis: dict[str, int] = {}
        if self._groups is not None:
            estimates["gauc"], basis = self._gauc(self._groups)
        figures: dict[str, Any] = {
            "rows": int(self._classes.rows.sum()),
            "positives": int(self._classes.rows[1]),
            **{name: estimate.value for name, estimate in estimates.items()},
            **basis,
        }
        if intervals:
            figures["intervals"] = {
                name: estimate.interval(0.0, 1.0 if name in ("auc", "gauc") else math.inf)
                for name, estimate in estimates.items()
            }
        return figures

    def _auc(self) -> _Estimate:
        unclicked, clicked = self._classes.totals
        if not (clicked and unclicked):
            return _Estimate()
        return self._classes.delong(*self._ranking.auc(clicked, unclicked))

    def _normalized_entropy(self) -> _Estimate:
        if not self._classes.totals.all():
            return _Estimate()
        shares = self._classes.totals / self._classes.totals.sum()
        entropy = float(-shares @ np.log(shares))
        ratio = self._means.values()[0] / entropy
        entropy_slope = math.log(shares[0] / shares[1])
        return self._means.estimate(ratio, [1 / entropy, -ratio * entropy_slope / entropy, 0.0])

    def _calibration_ratio(self) -> _Estimate:
        if not self._classes.totals[1]:
            return _Estimate()
        _, observed, predicted = self._means.values()
        ratio = predicted / observed
        return self._means.estimate(ratio, [0.0, -ratio / observed, 1 / observed])

    def _gauc(self, groups: Buffer) -> tuple[_Estimate, dict[str, int]]:
        mean, rows = _Means(1), 0
        for aucs, weights, counts in self._ranking.group_aucs(groups):
            mean.add(weights, aucs)
            rows += int(counts.sum())
        return mean.first(), {"gauc_groups": mean.draws, "gauc_rows": rows}


class PairedScoreboard:
    """A model's metrics less a baseline's, on the same rows, so that shared noise cancels."""

    def __init__(self) -> None:
        self._classes = _Classes()
        self._model = Ranking(self._classes.weights)
        self._baseline = Ranking(self._classes.weights)
        self._loss_gap = _Means(1)

    def add(
        self,
        labels: np.ndarray,
        probabilities: np.ndarray,
        baseline: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> None:
        labels = np.asarray(labels) > 0
        probabilities, baseline = _checked(probabilities), _checked(baseline)
        weights = self._classes.add(labels, weights)
        self._model.add(labels, probabilities)
        self._baseline.add(labels, baseline)
        self._loss_gap.add(weights, _losses(labels, probabilities) - _losses(labels, baseline))

    def figures(self) -> dict[str, dict[str, Any]]:
        """Each difference and its interval. It is significant if the interval leaves out zero."""
        unclicked, clicked = self._classes.totals
        auc = _Estimate()
        if clicked and unclicked:
            auc = self._classes.delong(*self._model.auc_over(self._baseline, clicked, unclicked))
        return {"auc": _verdict(auc), "log_loss": _verdict(self._loss_gap.first())}


def _verdict(difference: _Estimate) -> dict[str, Any]:
    interval = difference.interval()
    significant = interval is not None and not interval[0] <= 0 <= interval[1]
    return {"difference": difference.value, "interval": interval, "significant": significant}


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
