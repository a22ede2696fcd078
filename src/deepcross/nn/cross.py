"""The cross network of DCN (Wang et al., 2017)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from deepcross.nn.logit import precise_product, uniform_weight


class CrossNet(nn.Module):
    """Layers of ``x[l+1] = x0 * (x[l] . w[l]) + b[l] + x[l]``. Maps [B, dim] to [B, dim].

    Each layer's output is ``scale * x0 + (the sum of the biases so far)``, with one scale a row.
    So the whole stack is one matrix product and a scalar recurrence. Autocast leaves it alone.
    """

    def __init__(self, dim: int, layers: int) -> None:
        super().__init__()
        self.weight = uniform_weight(layers, dim)
        self.bias = nn.Parameter(torch.zeros(layers, dim))

    def forward(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """With `onto`, ``self(x) @ onto``, without making the [B, dim] output."""
        if onto is None:
            scale = _scale(precise_product(x, self.weight.T), self._shifts())
            return scale[:, None] * x + self.bias.sum(0)
        weight, rest = self.first_linear(onto)
        return rest(precise_product(x, weight))

    def first_linear(self, onto: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """A `weight` and a function, such that ``self(x) @ onto`` is that of ``x @ weight``."""
        layers, heads = len(self.weight), onto.view(len(onto), -1).T
        shifts, bias = self._shifts(), (self.bias.sum(0) * heads).sum(1)

        def rest(dots: Tensor) -> Tensor:
            logits = _scale(dots[:, :layers], shifts)[:, None] * dots[:, layers:] + bias
            return logits if onto.dim() > 1 else logits[:, 0]

        return torch.cat([self.weight, heads]).T, rest

    def _shifts(self) -> Sequence[Tensor]:
        """What the earlier layers' biases add to each layer's scale."""
        earlier_biases = self.bias.cumsum(0) - self.bias
        return (earlier_biases * self.weight).sum(1).unbind()


def _scale(dots: Tensor, shifts: Sequence[Tensor]) -> Tensor:
    """The last layer's scale, from each ``x0 . w[l]`` in [B, layers]."""
    scale = dots.new_ones(dots.shape[0])
    for growth, shift in zip((1 + dots).unbind(1), shifts, strict=True):
        scale = scale * growth + shift
    return scale
