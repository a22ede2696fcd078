"""A plain deep network, which is also the deep part of other models."""

from typing import cast

from torch import Tensor, nn

from deepcross.models.base import Layout
from deepcross.nn import MLP, Logit
from deepcross.nn.first_linear import FirstLinear
from deepcross.nn.mlp import Hidden
from deepcross.settings.models import DeepSettings


class Deep(nn.Module):
    """ReLU layers, then a linear unit for each outcome."""

    def __init__(self, layout: Layout, settings: DeepSettings) -> None:
        super().__init__()
        self.layers = MLP(
            layout.dim, settings.hidden, dropout=settings.dropout, batch_norm=settings.batch_norm
        )
        self.logit = Logit(self.layers.width, layout.outcomes)

    def forward(self, x: Tensor) -> Tensor:
        return self.logit(self.layers(x))

    def first_linear(self) -> FirstLinear | None:
        if not self.layers:
            return None
        first, *others = cast(list[Hidden], list(self.layers))
        weight, bias = first.affine()

        def rest(x: Tensor) -> Tensor:
            x = first.activated(x if bias is None else x + bias)
            for layer in others:
                x = layer(x)
            return self.logit(x)

        return FirstLinear(weight.T, rest)
