"""Deterministic random numbers, one for each row, which batches and threads do not affect."""

import numpy as np

from deepcross.data.batch import Batch

SAMPLE, ORDER, SHARD, FOLD, DROPOUT = range(5)
"""Each use of random numbers has its own key, which makes the uses independent."""
FOLDS = 5
"""The number of folds for out-of-fold statistics."""


def scrambled(words: np.ndarray) -> np.ndarray:
    """SplitMix64's hash of each uint64."""
    mixed = words * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def row_uniforms(positions: np.ndarray, *keys: int) -> np.ndarray:
    """A number in [0, 1) for each position. The `keys` are the seed and the use."""
    start = np.random.SeedSequence(keys).generate_state(1, np.uint64)
    return (scrambled(positions.astype(np.uint64) + start) >> np.uint64(11)) * 2.0**-53


class Reservoir:
    """A random sample in bounded memory. It keeps the `size` rows with the lowest random keys."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.drawn: list[tuple[Batch, np.ndarray]] = []
        self._highest = 1.0
        """No row with this key or a higher one can enter the sample."""

    def draw(self, batch: Batch, keys: np.ndarray) -> Batch | None:
        """Keep the rows that may enter the sample, and return them if there are any."""
        if sum(len(rows) for rows, _ in self.drawn) > 1.5 * self.size:
            self.sample()
        if not len(kept := np.flatnonzero(keys < self._highest)):
            return None
        self.drawn.append((batch.take(kept), keys[kept]))
        return self.drawn[-1][0]

    def sample(self) -> Batch:
        """The sample so far, in random order. The other rows are released."""
        batches, parts = zip(*self.drawn, strict=True)
        keys = np.concatenate(parts)
        lowest = np.argsort(keys, kind="stable")[: self.size]
        self.drawn = [(Batch.concat(batches).take(lowest), keys[lowest])]
        if len(lowest) == self.size:
            self._highest = keys[lowest[-1]]
        return self.drawn[0][0]
