"""The compiled inner loops of training on the CPU.

Indices are cast to unsigned, which spares numba the test for negative ones.
"""

import numpy as np
from numpy import uint64

from deepcross.runtime.compiled import Kernel


@Kernel
def distinct(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids, and where each id stands among them. Its cost follows the batch alone."""
    bits = 4
    while 1 << bits < len(ids) + len(ids) // 4:
        bits += 1
    shift, mask = uint64(64 - bits), uint64((1 << bits) - 1)
    slots = np.full(1 << bits, -1, np.int32)
    found, places, size = np.empty_like(ids), np.empty_like(ids), 0
    for i in range(len(ids)):
        slot = (uint64(ids[i]) * uint64(0x9E3779B97F4A7C15)) >> shift
        while slots[slot] >= 0 and found[uint64(slots[slot])] != ids[i]:
            slot = (slot + uint64(1)) & mask
        if slots[slot] < 0:
            slots[slot], found[size] = size, ids[i]
            size += 1
        places[i] = slots[slot]
    return found[:size], places


@Kernel
def read_rows(
    weights: np.ndarray, sums: np.ndarray, clocks: np.ndarray, now: float, ids: np.ndarray
) -> np.ndarray:
    """The rows `ids`, with the decay that each has missed since it was written."""
    rows = np.empty((len(ids), weights.shape[1]), np.float32)
    decays = np.empty(len(ids), np.float32)
    # Short loops without branches let the processor wait for many cache misses at once.
    for i in range(len(ids)):
        row = uint64(ids[i])
        decays[i] = np.float32(clocks[row] - now) / np.sqrt(sums[row])
    for i in range(len(ids)):
        decays[i] = np.exp(decays[i])
    for i in range(len(ids)):
        row = uint64(ids[i])
        for j in range(weights.shape[1]):
            rows[i, j] = weights[row, j] * decays[i]
    return rows


@Kernel
def write_rows(
    weights: np.ndarray,
    sums: np.ndarray,
    clocks: np.ndarray,
    now: float,
    ids: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    rate: float,
) -> None:
    """Store the `rows` that were read, after one step of row-wise Adagrad."""
    width = weights.shape[1]
    for i in range(len(ids)):
        row, squares = uint64(ids[i]), np.float32(0)
        for j in range(width):
            squares += gradients[i, j] * gradients[i, j]
        sums[row] += squares / np.float32(width)
        clocks[row] = now
        step = np.float32(rate) / np.sqrt(sums[row])
        for j in range(width):
            weights[row, j] = rows[i, j] - step * gradients[i, j]


@Kernel
def pool(
    rows: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
    count: int,
    mean: bool,
    x: np.ndarray,
    start: int,
) -> None:
    """Write each bag's sum or mean of `rows` straight into the stack `x`, from column `start`."""
    width = uint64(rows.shape[1])
    for line in range(len(x)):
        for place in range(count):
            bag = line * count + place
            first, end = offsets[uint64(bag)], offsets[uint64(bag + 1)]
            column = uint64(start + place * width)
            if end - first == 1:
                row = uint64(ids[uint64(first)])
                for j in range(width):
                    x[line, column + j] = rows[row, j]
                continue
            for j in range(width):
                x[line, column + j] = 0
            scale = np.float32(1 / (end - first) if mean else 1)
            for entry in range(first, end):
                row = uint64(ids[uint64(entry)])
                for j in range(width):
                    x[line, column + j] += scale * rows[row, j]


@Kernel
def unpool(
    rows: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
    count: int,
    mean: bool,
    x: np.ndarray,
    start: int,
) -> None:
    """The transpose of `pool`: add the stack's gradient `x` to the gradients `rows`."""
    width = uint64(rows.shape[1])
    for line in range(len(x)):
        for place in range(count):
            bag = line * count + place
            first, end = offsets[uint64(bag)], offsets[uint64(bag + 1)]
            column = uint64(start + place * width)
            scale = np.float32(1 / (end - first) if mean else 1)
            for entry in range(first, end):
                row = uint64(ids[uint64(entry)])
                for j in range(width):
                    rows[row, j] += scale * x[line, column + j]
