"""Dropout that is cheap on a CPU, where torch draws one slow random number for each value."""

import torch
from torch import Tensor, nn


def masks(x: Tensor, rate: float, dropped: float, kept: float) -> Tensor:
    """A mask for [..., dim], whose rows are sliding windows over one vector of random numbers.

    Within a row, units are dropped independently and at the exact rate, as in torch's own.
    """
    rows, dim = x.shape[:-1].numel(), x.shape[-1]
    draws = torch.rand(max(rows, 1) + dim - 1, device=x.device)
    strip = torch.where(draws < rate, dropped, kept).to(x.dtype)
    return strip.unfold(0, dim, 1)[:rows].view(x.shape)


class Dropout(nn.Dropout):
    """Dropout on [..., dim]."""

    def forward(self, x: Tensor) -> Tensor:
        return x * masks(x, self.p, 0.0, 1 / (1 - self.p)) if self.training and self.p else x
