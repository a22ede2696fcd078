"""Which rows validate: the newest, or without a time a random share. It is decided once."""

from dataclasses import dataclass, replace
from typing import Self

import mmh3
import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.prepare.sampling import ORDER, row_uniforms, scrambled

HELD_SHARE = 0.1
MOST_HELD = 500_000
WIDEST = 0.4
"""At most this share is held out to reach the rows in which a late outcome is known."""


@dataclass(frozen=True)
class Gap:
    """Rows in which an outcome is incomplete, by their times or else their numbers from 1."""

    outcome: int
    start: float
    end: float


@dataclass(frozen=True)
class Split:
    """Says of any row by itself whether it is held out, so that every pass agrees."""

    seed: int
    rows: int = 0
    """About how many rows are held out. None are when the given validation rows are used."""
    cutoff: float = np.inf
    gaps: tuple[Gap, ...] = ()
    key: tuple[str, ...] = ()
    """In a log with duplicate rows, the columns in which they agree."""

    def identities(self, batch: Batch, positions: np.ndarray) -> np.ndarray:
        """What seeds each row's random numbers: its position, or a hash that its copies share."""
        hashes = np.zeros(len(batch), np.uint64)
        for cells in (values.ids(batch, name) for name in self.key):
            each = [mmh3.hash64(text, signed=False)[0] for text in cells.dictionary.to_pylist()]
            places = cells.indices.fill_null(len(each)).to_numpy()
            hashes = scrambled(hashes + np.array([*each, 1], np.uint64)[places])
        return hashes if self.key else positions

    def incomplete(self, places: np.ndarray, outcomes: int) -> np.ndarray:
        """[rows, outcomes]: which labels lie in a gap."""
        found = np.zeros((len(places), outcomes), bool)
        for gap in self.gaps:
            found[:, gap.outcome] |= (gap.start <= places) & (places < gap.end)
        return found

    def holding_out(self, order: np.ndarray, known: np.ndarray, rows: int) -> Self:
        """With a cutoff that holds out some known labels of each outcome, for a log of `rows`.

        `order` and `known`, which is [rows, outcomes], are those of a sample.
        """
        if not known.any():  # The next pass says what is wrong with the labels.
            return self
        share, used = min(HELD_SHARE, MOST_HELD / rows), order[known.any(axis=1)]

        def top(order: np.ndarray, share: float) -> float:
            return float(np.sort(order)[-max(1, round(share * len(order)))])

        needed = [top(order[own], share / 2) for own in known.T if own.any()]
        cutoff = min([top(used, share), *(at for at in needed if at >= top(used, WIDEST))])
        return replace(self, rows=round(np.sum(used >= cutoff) * rows / len(order)), cutoff=cutoff)

    def order(self, times: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Rows are held out from the top of this order: by time, and at random among equals."""
        return times + row_uniforms(positions, self.seed, ORDER) / 1000

    def held(self, times: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return self.order(times, positions) >= self.cutoff
