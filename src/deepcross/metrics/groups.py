"""How well the rows of each group are ranked: its AUC, NDCG and reciprocal rank.

Tied rows count as if they came in a random order. Weights count in a group's AUC, and the group
then weighs their sum. Places in a list know no weights, so there it weighs their mean.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from deepcross.metrics.estimates import Estimate, Means

NO_GROUP = 2**32 - 1
"""The code of a row that belongs to no group."""
TOP, MOST_TOP = 10, 100_000
"""NDCG's default cut-off, and its largest."""


class Groups(NamedTuple):
    """One entry for each group, in the order of their codes."""

    negative: np.ndarray
    positive: np.ndarray
    """The weight of each class."""
    rows: np.ndarray
    places: np.ndarray
    """The rows that have any weight."""
    relevant: np.ndarray
    """The relevant rows among those."""
    grades: np.ndarray
    """The sum of their grades. A binary label's grade is 1."""
    wins: np.ndarray
    """The weight of the pairs that are in the right order."""
    gain: np.ndarray
    reciprocal_rank: np.ndarray
    best_gain: np.ndarray
    """The gain of the ideal order. `of` takes all relevant rows to have the grade 1."""

    @classmethod
    def of(cls, slabs: Iterable[tuple[np.ndarray, np.ndarray]], top: int) -> "Groups":
        """From the code and the first six sums of each tie, by group and best score first."""
        # A slab may end inside a group, so its last group leads the next slab, as if one tie.
        code, held, done = np.array([NO_GROUP], np.uint64), np.zeros((10, 1)), []
        for codes, ties in slabs:
            codes, sums = np.append(code, codes), np.hstack([held, np.pad(ties, ((0, 4), (0, 0)))])
            starts = np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))
            sums[6:9, 1:] = _earned(cls(*sums), starts, top)[:, 1:]
            sums, codes = np.add.reduceat(sums, starts, axis=1), codes[starts]
            done.append(sums[:, :-1][:, codes[:-1] != NO_GROUP])
            code, held = codes[-1:], sums[:, -1:]
        groups = cls(*np.hstack([*done, held[:, code != NO_GROUP]]))
        return groups._replace(best_gain=_discounted(groups.relevant, top))

    @property
    def two_sided(self) -> np.ndarray:
        return (self.positive > 0) & (self.negative > 0)

    def estimates(self, less: "Groups | None" = None) -> dict[str, Estimate]:
        """The mean of each metric over the groups, or of how far it is above another model's."""
        ours, theirs, estimates = self._metrics(), less._metrics() if less else None, {}
        for name, (weights, values) in ours.items():
            mean = Means(1)
            mean.add(weights, values - theirs[name][1] if theirs else values)
            estimates[name] = mean.mean()
        return estimates

    def _metrics(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each metric's weights and values, for the groups in which it is defined."""
        mixed, found = (Groups(*np.array(self)[:, g]) for g in (self.two_sided, self.relevant > 0))
        weights = (found.positive + found.negative) / found.places
        return {
            "gauc": (mixed.positive + mixed.negative, mixed.wins / mixed.positive / mixed.negative),
            "ndcg": (weights, found.gain / found.best_gain),
            "mrr": (weights, found.reciprocal_rank),
        }


def _earned(ties: Groups, starts: np.ndarray, top: int) -> np.ndarray:
    """What each tie adds to its group's `wins`, `gain` and `reciprocal_rank`."""

    def above(values: np.ndarray) -> np.ndarray:
        before = np.cumsum(values) - values
        return before - np.repeat(before[starts], np.diff(starts, append=len(values)))

    passed, any_relevant = above(ties.places), ties.relevant > 0
    wins = ties.negative * (above(ties.positive) + ties.positive / 2)
    gain = _discounted(passed + ties.places, top) - _discounted(passed, top)
    gain *= ties.grades / np.where(any_relevant, ties.places, 1)
    first, ranks = any_relevant & (above(any_relevant.astype(int)) == 0), np.zeros(len(passed))
    ranks[first] = _reciprocal_ranks(passed[first], ties.places[first], ties.relevant[first])
    return np.array([wins, gain, ranks])


def _discounted(places: np.ndarray, top: int) -> np.ndarray:
    """The summed discounts of a list's first `places`."""
    return np.interp(places, *_discounts(top))


@lru_cache(4)
def _discounts(top: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(top + 1.0), np.cumsum([0, *1 / np.log2(np.arange(top) + 2)])


def _reciprocal_ranks(passed: np.ndarray, places: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """The mean of 1 / rank for the first relevant row of a shuffled tie, after `passed` rows."""
    total, unmet, start = np.zeros(len(passed)), np.ones(len(passed)), 0
    while len(live := np.flatnonzero(unmet > 1e-12)):
        # A tie of aggregated rows may be very long, so its places are taken in growing steps.
        steps = start + np.arange(max(1, min(start, 2**18 // len(live))))
        left = places[live, None] - steps
        misses = np.maximum(left - relevant[live, None], 0) / np.maximum(left, 1)
        chances = np.cumprod(np.column_stack([unmet[live], misses]), axis=1)
        total[live] += (-np.diff(chances) / (passed[live, None] + steps + 1)).sum(axis=1)
        unmet[live], start = chances[:, -1], start + len(steps)
    return total
