"""Periodic embeddings of numbers (Gorishniy, Rubachev and Babenko, 2022)."""

import math
from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn


class Periodic(nn.Module):
    """Appends ``cos(v f + p) W`` for the number `v` at each of `places`, with its own f, p and W.

    Maps [B, dim] to [B, dim + self.added]. Adam's steps have a fixed length, so multiplying the
    weights by `pace` multiplies their learning rate.
    """

    places: Tensor

    def __init__(self, places: Sequence[int], *, waves: int, width: int, pace: float) -> None:
        super().__init__()
        count, self.added, self.pace = len(places), len(places) * width, pace
        self.register_buffer("places", torch.tensor(places), persistent=False)
        self.frequency = nn.Parameter(torch.randn(count, 1, waves) * 1.5 / pace)
        self.phase = nn.Parameter(torch.rand(count, 1, waves) * math.tau)
        self.weight = nn.Parameter(torch.randn(count, waves, width) * 0.05 / pace)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.embedded(x)], dim=1)

    def embedded(self, x: Tensor) -> Tensor:
        """The embeddings alone, [B, self.added]."""
        numbers = x.T.index_select(0, self.places)[:, None]  # With B last, the loops vectorise.
        # Not `.mT`, which gives their gradients strides that DistributedDataParallel warns of.
        phase, frequency = (each.flatten(1)[:, :, None] for each in (self.phase, self.frequency))
        waves = torch.cos(torch.addcmul(phase, self.pace * frequency, numbers))
        return (self.pace * self.weight.mT @ waves).flatten(0, 1).T

    def narrowed(self, places: Tensor) -> tuple["Periodic | None", Tensor]:
        """The layer for ``x[:, places]``, and the indices of its embeddings among this one's."""
        chosen, among = (self.places[:, None] == places).nonzero().T
        width = self.weight.shape[2]
        added = (chosen[:, None] * width + torch.arange(width)).flatten()
        if not len(chosen):
            return None, added
        layer = deepcopy(self)
        layer.places, layer.added = among, len(added)
        for name, parameter in self.named_parameters():
            setattr(layer, name, nn.Parameter(parameter[chosen], requires_grad=False))
        return layer, added
