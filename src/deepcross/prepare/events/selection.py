"""Forward selection of features by boosting, validated in time.

The sample is cut into spans of time. A feature's effect is estimated, bin by bin, on the earlier
spans and judged on the next. So a feature that only tracks the date, or that is still warming up,
gains nothing.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

import numpy as np

from deepcross.features.stages.counts import logit, smoothed
from deepcross.prepare.regression import SMOOTHING, as_inputs, logistic, out_of_fold

K = TypeVar("K", bound=Hashable)
SPANS = 6
BINS = 12
CELLS = 2 * BINS
FEW_VALUES = 64
RIDGE = 5.0
FIRST_EVIDENCE, EVIDENCE = 4.5, 3.0
"""In standard errors. Among hundreds of candidates, chance seldom passes even the lower bar."""
LEAST_SHARE = 0.005
"""A feature must add this share to what the others gained, since each costs time when ranking."""
ALIKE = 0.25
"""Of the rows outside a feature's commonest bin, the share in which its twin may differ."""
SHRINKAGE = 0.5
"""A chosen feature is fitted only in part, so others that say the same better are still found."""


def binned(values: np.ndarray) -> np.ndarray:
    """Each number's quantile bin. NaN has bin 0, and the lowest number, often 0, bin 1."""
    known = ~np.isnan(values)
    if not known.any():
        return np.zeros(len(values), np.uint8)
    some = values[known][:5000]
    above = some[some > some.min()]
    edges = np.sort(above)[np.arange(BINS - 2) * len(above) // (BINS - 2)] if len(above) else above
    return np.where(known, np.searchsorted(edges, values, "right") + 1, 0).astype(np.uint8)


class Booster:
    """It starts as a logistic regression on the target encodings of the row's own columns."""

    def __init__(
        self,
        groups: Iterable[np.ndarray],
        times: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self._labels, self._weights, self._gained = labels, weights, 0.0
        ends = np.quantile(times, np.arange(1, SPANS) / SPANS, method="lower")
        self._spans = np.searchsorted(np.unique(ends), times)
        prior = float(smoothed(weights.sum(), weights @ labels, 0.5, 1))
        added = SMOOTHING * weights.mean()
        rates = [smoothed(rows, hits, prior, added) for rows, hits in map(self._counts, groups)]
        self._logits = logit(logistic(as_inputs(rates, prior, len(labels)), labels, weights))
        self._update()

    @property
    def loss(self) -> float:
        return float(self._weights @ (np.logaddexp(0, self._logits) - self._labels * self._logits))

    def gain(self, bins: np.ndarray, evidence: float) -> float:
        """By how much a feature lowers the loss of later spans, or 0 if that could be chance."""
        cells = self._spans * CELLS + self._halves + bins
        sums = np.stack([np.bincount(cells, each, SPANS * CELLS) for each in self._derivatives])
        sums = sums.reshape(2, SPANS, 2, BINS)
        return max(_gain(slopes, curves, evidence) for slopes, curves in (sums, sums.sum(axis=2)))

    def take(self, bins: np.ndarray) -> None:
        cells = self._halves + bins
        steps = _newton(*(np.bincount(cells, each, CELLS) for each in self._derivatives))
        self._logits = self._logits + SHRINKAGE * steps[cells]
        self._update()

    def select(self, candidates: Mapping[K, np.ndarray], most: int) -> list[K]:
        """The best first. A gain seldom grows, so only the leading ones are worked out again."""
        if not self._gained and not any(self.gain(b, FIRST_EVIDENCE) for b in candidates.values()):
            return []
        chosen, gains, fresh = dict[K, None](), dict[K, float](), set[K]()
        for _ in range(200 * most):
            if not gains:  # One that gained nothing before may do so beside those now chosen.
                gains = {k: gain for k, b in candidates.items() if (gain := self.gain(b, EVIDENCE))}
                fresh = set(gains)
            if not gains or len(chosen) == most:
                break
            best = max(gains, key=gains.__getitem__)
            if best in fresh:
                if gains[best] < LEAST_SHARE * self._gained:
                    break
                self._gained += gains[best]
                self.take(candidates[best])
                if not any(_alike(candidates[best], candidates[other]) for other in chosen):
                    chosen[best] = None
                fresh = set()
            elif gain := self.gain(candidates[best], EVIDENCE):
                gains[best] = gain
                fresh.add(best)
            else:
                del gains[best]
        return list(chosen)

    def effects(self, group: np.ndarray) -> np.ndarray:
        """What the earlier spans say of each row's value, beyond the present fit."""
        return _newton(*self._earlier(np.unique(group, return_inverse=True)[1], self._derivatives))

    def _update(self) -> None:
        fitted = 1 / (1 + np.exp(-self._logits))
        self._derivatives = (
            self._weights * (self._labels - fitted),
            self._weights * fitted * (1 - fitted),
        )
        # A feature may matter only among the likely rows, or among the others.
        self._halves = BINS * (fitted > np.average(fitted, weights=self._derivatives[1]))

    def _counts(self, group: np.ndarray) -> tuple[np.ndarray, ...]:
        """A value's rows and successes. An id's are those of earlier spans, as in a saved model."""
        values, ids = np.unique(group, return_inverse=True)
        if len(values) <= FEW_VALUES:
            return out_of_fold(ids, self._labels, self._weights)
        return self._earlier(ids, (self._weights, self._weights * self._labels))

    def _earlier(self, ids: np.ndarray, terms: Iterable[np.ndarray]) -> tuple[np.ndarray, ...]:
        """For each row, the sums over its id's rows in earlier spans."""
        cells, size = ids * SPANS + self._spans, (ids.max() + 1) * SPANS
        sums = (np.bincount(cells, each, size).reshape(-1, SPANS) for each in terms)
        return tuple((each.cumsum(axis=1) - each).ravel()[cells] for each in sums)


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two features say the same, as a user's and a session's often do."""
    return bool(np.count_nonzero(first != second) < ALIKE * (len(first) - np.bincount(first).max()))


def _gain(slopes: np.ndarray, curves: np.ndarray, evidence: float) -> float:
    """From the loss's derivatives in each span and cell."""
    steps = _newton(slopes.cumsum(axis=0)[:-1], curves.cumsum(axis=0)[:-1])
    variance, agreement = (steps**2 * curves[1:]).sum(), (steps * slopes[1:]).sum()
    gain = SHRINKAGE * agreement - SHRINKAGE**2 * variance / 2
    return max(float(gain), 0) if agreement > evidence * variance**0.5 else 0.0


def _newton(slopes: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Where a label is rare, one full step would overshoot by far."""
    return (slopes / (curves + RIDGE)).clip(-2, 2)
