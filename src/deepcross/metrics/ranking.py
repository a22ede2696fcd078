"""Exact AUC without sorting all the rows at once.

A score is kept as the 32 bits of its float32, arranged so that they sort as its value does.
The rows are ranked a slab at a time, each slab being a range of scores, so that the working
memory is a small share of what an argsort of everything would take.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from deepcross.metrics.draws import Buffer, Draws, Rows
from deepcross.metrics.estimates import Estimate
from deepcross.metrics.groups import Groups

SLABS = 64
SMALLEST_SLAB = 2**15

Keys = Callable[[Rows], np.ndarray]
Sums = Callable[[np.ndarray], np.ndarray]


class Ranking:
    """One model's scores of the rows of `draws`."""

    def __init__(self, draws: Draws) -> None:
        self._scores = Buffer("I")
        self._draws = draws

    def add(self, scores: np.ndarray) -> None:
        with np.errstate(over="ignore"):
            bits = (scores.astype(np.float32) + 0).view(np.uint32)  # Adding 0 turns -0 into 0.
        self._scores.extend(np.where(bits >> 31, ~bits, bits | 1 << 31))

    def auc(self) -> Estimate:
        """The AUC, with DeLong's variance."""
        if not self._draws.totals.all():
            return Estimate()
        wins, moments = 0.0, np.zeros((2, 3))
        for _, ties, placements in self._placements():
            wins += ties[1] @ placements[1]
            for label in (0, 1):
                squares, placed = ties[2 + label], placements[label]
                moments[label] += squares.sum(), squares @ placed, squares @ placed**2
        auc = min(float(wins / self._draws.totals[1]), 1.0)
        return self._draws.delong(auc, moments @ [auc**2, -2 * auc, 1])

    def auc_over(self, other: "Ranking") -> Estimate:
        """This AUC less that of another model on the same rows."""
        if not self._draws.totals.all():
            return Estimate()
        gaps = np.zeros(len(self._scores), np.float32)
        difference = self._place_rows(gaps, 1) - other._place_rows(gaps, -1)
        squares = np.zeros(2)
        for block in self._blocks():
            pull = self._draws.weights(block) * (gaps[block].astype(np.float64) - difference)
            repeated = pull**2 * self._draws.counts(block)
            squares += np.bincount(self._draws.labels[block], repeated, minlength=2)
        return self._draws.delong(difference, squares)

    def groups(self, top: int) -> Groups:
        slabs = self._slabs(self._best_first_in_groups, self._places)
        return Groups.of(((keys >> 32, ties) for keys, ties in slabs), top)

    def _placements(self) -> Iterator[tuple[np.ndarray, ...]]:
        """For each score and label, the share of the other class that is in the right order."""
        negative, positive = self._draws.totals
        passed = np.zeros((2, 1))
        for scores, ties in self._slabs(self._scores.__getitem__, self._squares):
            reached = passed + np.cumsum(ties[:2], axis=1)
            below = reached - ties[:2] / 2
            passed = reached[:, -1:]
            yield scores, ties, np.array([1 - below[1] / positive, below[0] / negative])

    def _place_rows(self, into: np.ndarray, sign: int) -> float:
        """Add `sign` times each row's placement to `into`, and return the AUC."""
        wins = 0.0
        for scores, ties, placements in self._placements():
            wins += ties[1] @ placements[1]
            for rows in self._between(self._scores.__getitem__, scores[0], scores[-1]):
                ranks = np.searchsorted(scores, self._scores[rows])
                found = placements[self._draws.labels[rows], ranks]
                into[rows] += sign * found.astype(np.float32)
        return float(wins / self._draws.totals[1])

    def _slabs(self, keys_of: Keys, sums_of: Sums) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The distinct keys in ascending order, a slab at a time, with the sums of their rows."""
        slabs = len(self._blocks())
        if slabs == 0:
            return
        sample = np.sort(
            keys_of(np.random.default_rng(0).integers(0, len(self._scores), 64 * slabs))
        )
        edges = [0, *np.unique(sample[64::64]).tolist(), np.iinfo(sample.dtype).max]
        for low, beyond in pairwise(edges):
            if low == beyond:
                continue
            # Each block's ties are merged first, since a single score may hold most of the rows.
            pieces = [
                _merge(keys_of(rows), sums_of(rows) * self._draws.counts(rows))
                for rows in self._between(keys_of, low, beyond - 1)
            ]
            if len(pieces) == 1:
                yield pieces[0]
            elif pieces:
                keys, sums = map(np.hstack, zip(*pieces, strict=True))
                del pieces
                yield _merge(keys, sums)

    def _between(self, keys_of: Keys, first: int, last: int) -> Iterator[np.ndarray]:
        """The numbers of the rows whose keys lie from `first` to `last`, a block at a time."""
        for block in self._blocks():
            keys = keys_of(block)
            if len(rows := np.flatnonzero((keys >= first) & (keys <= last))):
                yield rows + block.start

    def _classes(self, rows: np.ndarray) -> np.ndarray:
        """Each row's weight as a negative row, and as a positive one."""
        labels = self._draws.labels[rows]
        return np.array([1 - labels, labels]) * self._draws.weights(rows)

    def _squares(self, rows: np.ndarray) -> np.ndarray:
        classes = self._classes(rows)
        return np.vstack([classes, classes**2])

    def _places(self, rows: np.ndarray) -> np.ndarray:
        """The first six fields of `Groups`."""
        classes = self._classes(rows)
        relevant = classes[1] > 0
        grades = relevant * self._draws.grades(rows)
        return np.vstack([classes, np.ones(len(rows)), classes.any(axis=0), relevant, grades])

    def _blocks(self) -> list[slice]:
        size = max(SMALLEST_SLAB, -(-len(self._scores) // SLABS))
        return [slice(start, start + size) for start in range(0, len(self._scores), size)]

    def _best_first_in_groups(self, rows: Rows) -> np.ndarray:
        return self._draws.groups[rows].astype(np.uint64) << 32 | ~self._scores[rows]


def _merge(keys: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, index = np.unique(keys, return_inverse=True)
    return distinct, np.array([np.bincount(index, values) for values in sums])
