"""A learned scale for each input, as in RealMLP (Holzmüller et al., 2024)."""

import torch
from torch import Tensor, nn

LOWEST = -6.0
"""Shrinking stops at this argument of the sigmoid, where a gradient can still raise it again."""


class Scale(nn.Module):
    """``x * largest * sigmoid(pace * w + first)``, with a weight for each input of [B, dim].

    A low `first` starts each input near zero. `pace` multiplies the learning rate.
    """

    def __init__(self, dim: int, *, largest: float, first: float, pace: float) -> None:
        super().__init__()
        self.largest, self.first, self.pace = largest, first, pace
        self.weight = nn.Parameter(torch.zeros(dim))

    def forward(self, x: Tensor) -> Tensor:
        return x * (self.largest * torch.sigmoid(self.pace * self.weight + self.first))

    @torch.no_grad()
    def shrink(self, step: float) -> None:
        self.weight.sub_(step).clamp_(min=(LOWEST - self.first) / self.pace)
