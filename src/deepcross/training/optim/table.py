"""An embedding table under row-wise Adagrad, with exact lazy weight decay.

At every step, every row takes its Adagrad step (nothing, if the batch lacks it) and then shrinks
by ``exp(-l2 * rate / sqrt(sum))``, where ``sum`` accumulates its squared gradients. An untouched
row's sum stands still, so all the shrinking that it missed is one factor. A step therefore visits
only the batch's rows. The time `now` is the running total of ``l2 * rate``, and each row's clock
is the time at which it was written.
"""

import numpy as np
import torch
from torch import Tensor

from deepcross.training.optim import kernels

DEVIATION = 0.01
FIRST_SUM = 1e-3
CHUNK = 2**16


class Table:
    """The rule in torch operations, for any device."""

    def __init__(self, weights: Tensor, sums: Tensor, rank: int = 0, size: int = 1) -> None:
        """Of a table that `size` processes share, it holds the rows `rank`, `rank + size`, ..."""
        self.weights, self.sums, self._rank, self._size = weights, sums, rank, size
        self.clocks = _zeros(sums.device, len(sums), dtype=np.float64)

    def state(self) -> dict[str, Tensor]:
        return {"weights": self.weights, "sums": self.sums, "clocks": self.clocks}

    def assign(self, target: Tensor, rows: np.ndarray, values: Tensor) -> None:
        """Set those of the whole table's `rows` that this process holds, in one of its tensors."""
        own = torch.from_numpy(rows % self._size == self._rank)
        target[torch.from_numpy(rows // self._size)[own]] = values[own].to(target)

    def read(self, ids: Tensor, now: float) -> Tensor:
        """The rows `ids`, which are distinct, as they stand now. Reading changes no row."""
        ids = ids.to(self.sums.device, non_blocking=True)
        missed = (self.clocks[ids] - now).float()
        rows = self.weights[ids] * torch.exp(missed * self.sums[ids].rsqrt())[:, None]
        self._last = ids, now, rows.detach()
        return rows

    def gradients(self, gradients: Tensor) -> Tensor:
        """What `write` takes, given the gradients of the rows that `read` gave."""
        return gradients

    def write(self, gradients: Tensor, rate: float) -> None:
        """Take a step with the rows of the last `read`."""
        ids, now, rows = self._last
        sums = self.sums[ids] + gradients.square().mean(dim=1)
        self.weights[ids] = rows - rate * sums.rsqrt()[:, None] * gradients
        self.sums[ids] = sums
        self.clocks.index_fill_(0, ids.long(), now)

    def finished(self, now: float) -> tuple[Tensor, Tensor]:
        """The weights, all caught up, and the sums, on the CPU."""
        for start in range(0, len(self.sums), CHUNK):
            ids = torch.arange(start, min(start + CHUNK, len(self.sums)), dtype=torch.int32)
            self.weights[start : start + CHUNK] = self.read(ids, now)
        self.clocks.fill_(now)
        return self.weights.cpu(), self.sums.cpu()


class KernelTable(Table):
    """The same rule, compiled for the CPU."""

    def read(self, ids: Tensor, now: float) -> Tensor:
        state = (tensor.numpy() for tensor in self.state().values())
        rows = torch.from_numpy(kernels.read_rows(*state, now, ids.numpy()))
        self._last = ids, now, rows.detach()
        return rows

    def write(self, gradients: Tensor, rate: float) -> None:
        ids, now, rows = self._last
        state = (tensor.numpy() for tensor in self.state().values())
        kernels.write_rows(*state, now, ids.numpy(), rows.numpy(), gradients.numpy(), rate)


def new_table(
    rows: int,
    width: int,
    device: torch.device,
    rank: int = 0,
    size: int = 1,
    compiled: bool = False,
) -> Table:
    """The rows `rank`, `rank + size`, ... of a random table that is the same for any `size`."""
    weights = _zeros(device, len(range(rank, rows, size)), width)
    filled = 0
    for start in range(0, rows, CHUNK):
        chunk = torch.randn(min(CHUNK, rows - start), width)[(rank - start) % size :: size]
        weights[filled : filled + len(chunk)] = chunk * DEVIATION
        filled += len(chunk)
    sums = _zeros(device, len(weights)).fill_(FIRST_SUM)
    return (KernelTable if compiled and device.type == "cpu" else Table)(weights, sums, rank, size)


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy to a GPU is asynchronous only if it is made from pinned memory."""
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def _zeros(device: torch.device, *shape: int, dtype: type = np.float32) -> Tensor:
    """Unlike torch, numpy asks for huge pages, in which scattered rows are found sooner."""
    return torch.from_numpy(np.zeros(shape, dtype)).to(device)
