"""A reusable hash table of int64 keys. Arrow's `index_in` builds one on each call."""

import numpy as np

ODD = np.uint64(0x9E3779B97F4A7C15)
"""Multiplying by an odd number scatters the keys, and never makes two of them equal."""


class Index:
    """The keys' sorted hashes, and the offset of each bucket of their leading bits."""

    def __init__(self, keys: np.ndarray) -> None:
        hashes = keys.view(np.uint64) * ODD
        order = hashes.argsort()
        self._hashes = np.append(hashes[order], ~np.uint64(0))
        self._places = np.append(order, -1).astype(np.int32)
        bits = (len(keys) + 1).bit_length()
        self._shift = np.uint64(64 - bits)
        sizes = np.bincount((hashes >> self._shift).view(np.int64), minlength=2**bits)
        self._starts = (np.cumsum(sizes) - sizes).astype(np.int32)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each int64's index among the keys, or -1."""
        hashes = keys.view(np.uint64) * ODD
        at = self._starts.take((hashes >> self._shift).view(np.int64)).astype(np.int64)
        # Two linear probes nearly always suffice. Binary search bounds the worst case.
        for _ in range(2):
            at += self._hashes.take(at) < hashes
        behind = (self._hashes.take(at) < hashes).nonzero()[0]
        at[behind] = self._hashes.searchsorted(hashes[behind])
        return np.where(self._hashes.take(at) == hashes, self._places.take(at), -1)
