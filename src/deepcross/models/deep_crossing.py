"""Deep Crossing (Shan et al., 2016)."""

import torch
from torch import Tensor, nn

from deepcross.models.base import Layout
from deepcross.nn import Logit, ResidualUnit
from deepcross.settings.models import DeepCrossingSettings


class DeepCrossing(nn.Module):
    """``relu(e + b)`` on each embedding, residual units over the stack, then one linear unit."""

    def __init__(self, layout: Layout, settings: DeepCrossingSettings) -> None:
        super().__init__()
        self.sizes = [layout.embedded, layout.dim - layout.embedded]
        # Above the tables' initial values, or the ReLU would block some gradients for good.
        self.bias = nn.Parameter(torch.full((layout.embedded,), 0.05))
        self.units = nn.Sequential(*(ResidualUnit(layout.dim, width) for width in settings.hidden))
        self.logit = Logit(layout.dim, layout.outcomes)

    def forward(self, x: Tensor) -> Tensor:
        embedded, plain = x.split(self.sizes, 1)
        return self.logit(self.units(torch.cat([(embedded + self.bias).relu_(), plain], 1)))
