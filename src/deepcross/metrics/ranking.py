"""Exact AUC without sorting all the rows at once.

A row is kept as 32 bits: its float32 score, whose bits sort as its value does, and its label.
The rows are ranked a slab at a time, each slab being a range of scores, so that the working
memory is a small share of what an argsort of everything would take.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from deepcross.metrics.draws import Buffer, Draws, Rows
from deepcross.metrics.estimates import Estimate

SLABS = 64
SMALLEST_SLAB = 2**15

Keys = Callable[[Rows], np.ndarray]


class Ranking:
    """One model's scores of the rows of `draws`."""

    def __init__(self, draws: Draws) -> None:
        self._rows = Buffer("I")
        self._draws = draws

    def add(self, labels: np.ndarray, probabilities: np.ndarray) -> None:
        self._rows.extend(probabilities.astype(np.float32).view(np.uint32) << 1 | labels)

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
        gaps = np.zeros(len(self._rows), np.float32)
        difference = self._place_rows(gaps, 1) - other._place_rows(gaps, -1)
        squares = np.zeros(2)
        for block in self._blocks():
            pull = self._draws.weights(block) * (gaps[block].astype(np.float64) - difference)
            repeated = pull**2 * self._draws.counts(block)
            squares += np.bincount(self._rows[block] & 1, repeated, minlength=2)
        return self._draws.delong(difference, squares)

    def group_aucs(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The AUC, weight and rows of the groups that have both labels, some groups at a time."""
        keys_of = self._scores_within
        # A slab may end inside a group, so its last group is held back for the next slab.
        held_code, held = np.empty(0, np.uint64), np.empty((4, 0))
        for keys, (unclicked, clicked, _, _, rows) in self._slabs(keys_of):
            codes = np.concatenate([held_code, keys >> 32])
            parts = np.hstack([held, [unclicked, clicked, rows, clicked * unclicked / 2]])
            starts = _starts(codes)
            below = np.cumsum(parts[0]) - parts[0]
            below -= np.repeat(below[starts], np.diff(starts, append=len(codes)))
            parts[3] += parts[1] * below
            sums = np.add.reduceat(parts, starts, axis=1)
            held_code, held = codes[-1:], sums[:, -1:]
            yield _two_sided(sums[:, :-1])
        yield _two_sided(held)

    def _placements(self) -> Iterator[tuple[np.ndarray, ...]]:
        """For each score and label, the share of the other class that is in the right order."""
        unclicked, clicked = self._draws.totals
        passed = np.zeros((2, 1))
        for scores, ties in self._slabs(self._scores):
            reached = passed + np.cumsum(ties[:2], axis=1)
            below = reached - ties[:2] / 2
            passed = reached[:, -1:]
            yield scores, ties, np.array([1 - below[1] / clicked, below[0] / unclicked])

    def _place_rows(self, into: np.ndarray, sign: int) -> float:
        """Add `sign` times each row's placement to `into`, and return the AUC."""
        wins = 0.0
        for scores, ties, placements in self._placements():
            wins += ties[1] @ placements[1]
            for rows in self._between(self._scores, scores[0], scores[-1]):
                packed = self._rows[rows]
                found = placements[packed & 1, np.searchsorted(scores, packed >> 1)]
                into[rows] += sign * found.astype(np.float32)
        return float(wins / self._draws.totals[1])

    def _slabs(self, keys_of: Keys) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The distinct keys in ascending order, a slab at a time, with five sums for each.

        They are the weights of the unclicked and the clicked rows, their squares, and the rows.
        """
        slabs = len(self._blocks())
        if slabs == 0:
            return
        sample = np.sort(keys_of(np.random.default_rng(0).integers(0, len(self._rows), 64 * slabs)))
        edges = [0, *np.unique(sample[64::64]).tolist(), np.iinfo(sample.dtype).max]
        for low, beyond in pairwise(edges):
            if low == beyond:
                continue
            # Each block's ties are merged first, since a single score may hold most of the rows.
            pieces = [self._ties(keys_of, rows) for rows in self._between(keys_of, low, beyond - 1)]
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

    def _ties(self, keys_of: Keys, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = self._draws.weights(rows)
        clicked = weights * (self._rows[rows] & 1)
        unclicked = weights - clicked
        sums = np.array([unclicked, clicked, unclicked**2, clicked**2, np.ones(len(rows))])
        return _merge(keys_of(rows), sums * self._draws.counts(rows))

    def _blocks(self) -> list[slice]:
        size = max(SMALLEST_SLAB, -(-len(self._rows) // SLABS))
        return [slice(start, start + size) for start in range(0, len(self._rows), size)]

    def _scores(self, rows: Rows) -> np.ndarray:
        return self._rows[rows] >> 1

    def _scores_within(self, rows: Rows) -> np.ndarray:
        return self._draws.groups[rows].astype(np.uint64) << 32 | self._scores(rows)


def _starts(ordered: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))


def _merge(keys: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, index = np.unique(keys, return_inverse=True)
    return distinct, np.array([np.bincount(index, values) for values in sums])


def _two_sided(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    unclicked, clicked, rows, wins = sums[:, (sums[0] > 0) & (sums[1] > 0)]
    return wins / (clicked * unclicked), clicked + unclicked, rows
