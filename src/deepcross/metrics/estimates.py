"""Metrics with their sampling errors.

The intervals take the impressions (for a metric of groups, the groups) as independent draws, and
the weights as relative: doubling every weight changes nothing.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    variance: float | None = None

    def interval(self, least: float = -math.inf, most: float = math.inf) -> list[float] | None:
        if self.value is None or self.variance is None:
            return None
        margin = Z_95 * math.sqrt(max(self.variance, 0.0))
        return [max(self.value - margin, least), min(self.value + margin, most)]

    def as_difference(self) -> dict[str, Any]:
        """A difference is significant if its interval leaves out zero."""
        interval = self.interval()
        significant = interval is not None and not interval[0] <= 0 <= interval[1]
        return {"difference": self.value, "interval": interval, "significant": significant}


class Means:
    """Running weighted means of a few quantities. Their errors come from the delta method."""

    def __init__(self, quantities: int) -> None:
        self.draws = 0.0
        self._sums = np.zeros(1 + quantities)
        self._products = np.zeros((1 + quantities, 1 + quantities))

    def add(
        self, weights: np.ndarray, *quantities: np.ndarray, counts: np.ndarray | float = 1.0
    ) -> None:
        """Add some rows, each of which was drawn `counts` times."""
        terms = np.array([weights, *(weights * values for values in quantities)])
        repeated = terms * counts
        self.draws += float(((weights > 0) * counts).sum())
        self._sums += repeated.sum(axis=1)
        self._products += repeated @ terms.T

    def values(self) -> list[float]:
        return (self._sums[1:] / self._sums[0]).tolist()

    def estimate(self, value: float, slopes: dict[int, float]) -> Estimate:
        """A function of the means, from its value and its derivative by each that it uses."""
        if self.draws < 2:
            return Estimate(value)
        gradient = [slopes.get(index, 0.0) for index in range(len(self._sums) - 1)]
        pull = np.array([-np.dot(gradient, self.values()), *gradient]) / self._sums[0]
        return Estimate(value, float(pull @ self._products @ pull) * self.draws / (self.draws - 1))

    def mean(self, index: int = 0) -> Estimate:
        return self.estimate(self.values()[index], {index: 1.0}) if self.draws else Estimate()

    def ratio(self, above: int, below: int) -> Estimate:
        if not self._sums[1 + below]:
            return Estimate()
        means = self.values()
        ratio = means[above] / means[below]
        return self.estimate(ratio, {above: 1 / means[below], below: -ratio / means[below]})
