"""The deep network."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from deepcross.errors import DeepcrossError
from deepcross.nn.dropout import masks


class MLP(nn.Sequential):
    """Layers of ``dropout(relu(batch_norm(W x + b)))``. Maps [B, dim] to [B, self.width]."""

    def __init__(
        self, dim: int, hidden: Sequence[int], *, dropout: float = 0.0, batch_norm: bool = False
    ) -> None:
        if not 0 <= dropout < 1:
            raise DeepcrossError(f"dropout is {dropout}, but must be at least 0 and below 1.")
        widths = [dim, *hidden]
        super().__init__(*(Hidden(*pair, dropout, batch_norm) for pair in pairwise(widths)))
        self.width = widths[-1]


class Hidden(nn.Linear):
    """One layer of an `MLP`."""

    def __init__(self, dim: int, width: int, dropout: float, batch_norm: bool) -> None:
        super().__init__(dim, width, bias=not batch_norm)
        self.dropout, self.norm = dropout, BatchNorm(width) if batch_norm else None

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, then ReLU and dropout={self.dropout}"

    def forward(self, x: Tensor) -> Tensor:
        return self.activated(functional.linear(x, *self.affine()))

    def affine(self) -> tuple[Tensor, Tensor | None]:
        """The weight and the bias. Dropout's scale is folded in, to save a pass over the batch."""
        if self.norm is not None or not (self.training and self.dropout):
            return self.weight, self.bias
        scale = 1 / (1 - self.dropout)
        return self.weight * scale, self.bias * scale

    def activated(self, y: Tensor) -> Tensor:
        """The rest of the layer, which overwrites `y`."""
        y = y if self.norm is None else self.norm(y)
        if self.training and self.dropout:
            y = y if self.norm is None else y * (1 / (1 - self.dropout))
            # Adding -inf before the ReLU drops a unit, so dropout needs no backward step.
            y.add_(masks(y, self.dropout, -math.inf, 0.0))
        return y.relu_()


class BatchNorm(nn.BatchNorm1d):
    """Batch norm in which a lone row, which has no variance, uses the running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and len(x) == 1:
            return functional.batch_norm(
                x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
            )
        return super().forward(x)
