"""A reusable hash table of int64 keys. Arrow's `index_in` builds one on each call."""

import numpy as np
import pyarrow as pa

from deepcross.data.spelling import contents

ODD = np.uint64(0x9E3779B97F4A7C15)
"""Multiplying by an odd number scatters the keys, and never makes two of them equal."""
HASHED_BYTES = 256
"""Strings of one length that differ only after so many bytes have one key."""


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
        # Three linear probes nearly always suffice. Binary search bounds the worst case.
        for _ in range(3):
            at += self._hashes.take(at) < hashes
        behind = (self._hashes.take(at) < hashes).nonzero()[0]
        at[behind] = self._hashes.searchsorted(hashes[behind])
        # Unlike `where`, this has no branch to mispredict.
        return self._places.take(at) | -(self._hashes.take(at) != hashes).view(np.int8)


def keys_of(text: pa.StringArray) -> np.ndarray:
    """An int64 hash of each string's length and first bytes, which are read eight at a time."""
    bounds, content = contents(text)
    words = np.ndarray(len(content) + 1, "<u8", content + bytes(8), strides=(1,))
    lengths = np.diff(bounds)
    hashes = lengths.astype(np.uint64) * ODD
    for start in range(0, min(lengths.max(initial=0), HASHED_BYTES), 8):
        rows = (lengths > start).nonzero()[0]
        beyond = np.maximum(start + 8 - lengths[rows], 0).astype(np.uint64)
        mixed = (hashes[rows] ^ (words[bounds[rows] + start] << 8 * beyond)) * ODD
        hashes[rows] = mixed ^ (mixed >> 32)
    return hashes.view(np.int64)
