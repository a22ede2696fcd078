"""Epsilon-greedy exploration of a ranked list, with exact propensities.

Each slot is opened with probability `share`. The items of the open slots and the candidates that
missed the list are shuffled together, and fill those slots. So any candidate can reach any slot.
"""

from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError

_random = np.random.default_rng()


def explored(best: np.ndarray, candidates: int, share: Any) -> tuple[np.ndarray, np.ndarray]:
    """The candidate in each slot, and the probability of its being in that very slot.

    `best` holds the places of the top candidates, best first. `share` is a request's `explore`.
    """
    if share is not None and not (type(share) in (int, float) and 0 <= share <= 1):
        raise DeepcrossError(f"explore is {share!r:.60}, but must be a number from 0 to 1.")
    slots, others = len(best), candidates - len(best)
    if not share or not slots:
        return best, np.ones(slots)
    opened = np.flatnonzero(_random.random(slots) < share)
    pool = np.concatenate([best[opened], np.delete(np.arange(candidates), best)])
    order = best.copy()
    order[opened] = _random.choice(pool, len(opened), replace=False)
    # An outsider needs this slot to be open. Another slot's item needs its own to be open too.
    drawn = share * _mean_reciprocal(others + 1, slots - 1, share)
    moved = share**2 * _mean_reciprocal(others + 2, max(slots - 2, 0), share)
    chances = np.where(np.isin(order, best), moved, drawn)
    return order, np.where(order == best, 1 - share + drawn, chances)


def _mean_reciprocal(base: int, trials: int, share: float) -> float:
    """E[1 / (base + K)] for K ~ Binomial(trials, share): an item's chance in the shuffled pool."""
    if share == 1:
        return 1 / (base + trials)
    counts = np.arange(trials + 1)
    ratios = np.log(counts[:0:-1] / counts[1:]) + np.log(share) - np.log1p(-share)
    chances = np.exp(trials * np.log1p(-share) + np.append(0, ratios.cumsum()))
    return float(chances @ (1 / (base + counts)))
