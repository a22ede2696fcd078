"""Which rows validate: the newest, or without a time a random share. It is decided once."""

from dataclasses import dataclass

import numpy as np

from deepcross.prepare.sampling import ORDER, row_uniforms

HELD_SHARE = 0.1
MOST_HELD = 500_000


@dataclass(frozen=True)
class Split:
    """Says of any row, from its time and its position alone, whether it is held out."""

    seed: int
    rows: int = 0
    """How many rows are held out. None are when the user gives validation rows."""
    cutoff: float = np.inf

    def order(self, times: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Rows are held out from the top of this order: by time, and by chance among equals."""
        return times + row_uniforms(positions, self.seed, ORDER) / 1000

    def held(self, times: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return self.order(times, positions) >= self.cutoff


class Newest:
    """The top of `Split.order` in a log, which is all that a split needs to know of it."""

    def __init__(self, seed: int) -> None:
        self._seed, self._top = seed, np.empty(0)

    def add(self, times: np.ndarray, positions: np.ndarray) -> None:
        self._keep(Split(self._seed).order(times, positions))

    def merge(self, other: "Newest") -> None:
        self._keep(other._top)

    def split(self, rows: int, sampled: int | None = None) -> Split:
        """For a log of so many rows, of which all were added, or else a sample of this size."""
        held = min(MOST_HELD, max(1, round(HELD_SHARE * rows)))
        among = max(1, round(held * (sampled or rows) / rows))
        return Split(self._seed, held, float(np.sort(self._top)[-among]))

    def _keep(self, order: np.ndarray) -> None:
        self._top = np.append(self._top, order)
        if len(self._top) > 2 * MOST_HELD:
            self._top = np.partition(self._top, -MOST_HELD)[-MOST_HELD:]
