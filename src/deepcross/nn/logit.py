"""The last layer of a model."""

import torch
from torch import Tensor, nn


def precise_product(x: Tensor, weight: Tensor) -> Tensor:
    """``x @ weight`` in the precision of `weight`, even under autocast."""
    if not torch.is_autocast_enabled(x.device.type):
        return x @ weight
    with torch.autocast(x.device.type, enabled=False):
        return x.to(weight.dtype) @ weight


def uniform_weight(*shape: int) -> nn.Parameter:
    """Weights whose last axis is the fan-in, initialised as in `torch.nn.Linear`."""
    bound = shape[-1] ** -0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def head_weight(dim: int, outcomes: int) -> nn.Parameter:
    """[dim] for one outcome, and [dim, outcomes] for several."""
    weight = uniform_weight(outcomes, dim).detach()
    return nn.Parameter((weight[0] if outcomes == 1 else weight.T).contiguous())


class Logit(nn.Module):
    """A linear unit, ``x . w + b``, for each outcome. Autocast leaves it alone.

    Maps [B, dim] to [B], or with several outcomes to [B, outcomes].
    """

    def __init__(self, dim: int, outcomes: int = 1) -> None:
        super().__init__()
        self.weight = head_weight(dim, outcomes)
        self.bias = nn.Parameter(torch.zeros(outcomes))

    def forward(self, x: Tensor) -> Tensor:
        return precise_product(x, self.weight) + self.bias
