"""Deep & Cross Network (Wang, Fu, Fu and Wang, 2017)."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from deepcross.models.base import Layout
from deepcross.models.mlp import Deep
from deepcross.nn import CrossNet
from deepcross.nn.first_linear import FirstLinear
from deepcross.nn.logit import head_weight
from deepcross.nn.periodic import Periodic
from deepcross.nn.scale import Scale
from deepcross.settings.models import DCNSettings


class DCN(nn.Module):
    """A cross network beside a deep one. A linear unit over both is a sum of one over each."""

    def __init__(self, layout: Layout, settings: DCNSettings) -> None:
        super().__init__()
        self.cross = CrossNet(layout.dim, settings.cross_layers)
        self.combination = head_weight(layout.dim, layout.outcomes)
        self.deep = Deep(layout, settings)

    def forward(self, x: Tensor) -> Tensor:
        return self.cross(x, onto=self.combination) + self.deep(x)

    def first_linear(self) -> FirstLinear | None:
        if not (deep := self.deep.first_linear()):
            return None
        weight, crossed = self.cross.first_linear(self.combination)
        sizes = [deep.weight.shape[1], weight.shape[1]]

        def rest(sums: Tensor) -> Tensor:
            hidden, dots = sums.split(sizes, 1)
            return crossed(dots.to(weight.dtype)) + deep.rest(hidden)

        return FirstLinear(torch.cat([deep.weight.T, weight.T]).T, rest)


class ScaledDCN(DCN):
    """DCN over scaled inputs, with smooth embeddings of the continuous numbers among them."""

    learned: int | None = None
    """If it is set, only so many of the input's first columns need a gradient."""

    def __init__(self, layout: Layout, settings: DCNSettings, *, periodic: Any, scale: Any) -> None:
        """`periodic` and `scale` hold the keywords of those two layers."""
        waves = Periodic(layout.continuous, **periodic) if layout.continuous else None
        if waves:
            layout = replace(layout, numbers=layout.numbers + waves.added)
        super().__init__(layout, settings)
        self.periodic, self.scale = waves or nn.Identity(), Scale(layout.dim, **scale)
        # A last layer of zeros starts from the base rate, and not from noise.
        nn.init.zeros_(self.combination)
        nn.init.zeros_(self.deep.logit.weight)

    def forward(self, x: Tensor) -> Tensor:
        # The fused path scales the weights instead of the batch, and does two products in one.
        if self.training and (linear := self.first_linear()):
            return linear(x, self.learned)
        return super().forward(self.scale(self.periodic(x)))

    def first_linear(self) -> FirstLinear | None:
        if not (linear := super().first_linear()):
            return None
        periodic = self.periodic if isinstance(self.periodic, Periodic) else None
        return FirstLinear(self.scale(linear.weight.T).T, linear.rest, periodic)
