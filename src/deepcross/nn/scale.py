"""A learned scale for each input, as in RealMLP (Holzmüller et al., 2024)."""

import torch
from torch import Tensor, nn


class Scale(nn.Module):
    """``x * largest * sigmoid(pace * w + first)``, with a weight for each input of [B, dim].

    With a low `first`, an input has to earn its scale. `pace` multiplies the learning rate.
    """

    def __init__(self, dim: int, *, largest: float, first: float, pace: float) -> None:
        super().__init__()
        self.largest, self.first, self.pace = largest, first, pace
        self.weight = nn.Parameter(torch.zeros(dim))

    def forward(self, x: Tensor) -> Tensor:
        return x * (self.largest * torch.sigmoid(self.pace * self.weight + self.first))
