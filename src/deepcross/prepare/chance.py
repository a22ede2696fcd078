"""Chance that follows a row's position, so that batches and threads do not affect it."""

import numpy as np

SAMPLE, ORDER, SHARD, FOLD = range(4)
"""Each use of chance has its own key, which makes the uses independent."""


def scrambled(words: np.ndarray) -> np.ndarray:
    """SplitMix64's hash of each uint64."""
    mixed = words * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def chances(positions: np.ndarray, *keys: int) -> np.ndarray:
    """A number in [0, 1) for each position. The `keys` are the seed and the use."""
    start = np.random.SeedSequence(keys).generate_state(1, np.uint64)
    return (scrambled(positions.astype(np.uint64) + start) >> np.uint64(11)) * 2.0**-53
