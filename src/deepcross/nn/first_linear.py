"""A network split at its first linear layer, whose output is a sum over blocks of the input.

So a block that many rows share, such as a user's features, is multiplied only once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deepcross.nn.periodic import Periodic


@dataclass(frozen=True)
class FirstLinear:
    """A network as ``rest(periodic(x) @ weight)``, for as long as its weights stay the same."""

    weight: Tensor
    """[dim, n]"""
    rest: Callable[[Tensor], Tensor]
    """Maps [B, n] to the logits. It may overwrite its input."""
    periodic: Periodic | None = None

    def __call__(self, x: Tensor, learned: int | None = None) -> Tensor:
        """The logits, with one pass over `x`. Only its first `learned` columns get a gradient."""
        added = (
            self.periodic.embedded(x if learned is None else x.detach()) if self.periodic else None
        )
        return self.rest(_Product.apply(x, added, self.weight.T, learned))

    def narrowed(self, blocks: Sequence[np.ndarray]) -> Callable[[Sequence[Tensor]], Tensor]:
        """A function from some blocks of `x`, given by index, to their partial product.

        An index of -1 is ignored. Only the last block may hold continuous numbers.
        """
        *others, last = map(torch.from_numpy, blocks)
        periodic = None
        if self.periodic:
            periodic, added = self.periodic.narrowed(last)
            last = torch.cat([last, len(self.weight) - self.periodic.added + added])
        *weights, own = (self.weight[rows] * (rows >= 0)[:, None] for rows in [*others, last])

        def share(x: Sequence[Tensor]) -> Tensor:
            sums = (periodic(x[-1]) if periodic else x[-1]) @ own
            for block, weight in zip(x, weights, strict=False):
                sums.addmm_(block, weight)
            return sums

        return share


class _Product(torch.autograd.Function):
    """``cat([x, added], 1) @ weight.T``, without that copy and without unwanted gradients."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, added: Tensor | None, weight: Tensor, learned: int | None
    ) -> Tensor:
        ctx.learned, ctx.precision = x.shape[1] if learned is None else learned, x.dtype
        if torch.is_autocast_enabled(x.device.type):
            low = torch.get_autocast_dtype(x.device.type)
            x, added, weight = x.to(low), None if added is None else added.to(low), weight.to(low)
        ctx.save_for_backward(x, added, weight)
        sums = x @ weight[:, : x.shape[1]].T
        return sums if added is None else sums.addmm_(added, weight[:, x.shape[1] :].T)

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        (x, added, weight), (gradient,), learned = ctx.saved_tensors, outputs, ctx.learned
        x_gradient = torch.empty_like(x, dtype=ctx.precision)
        x_gradient[:, learned:].zero_()
        x_gradient[:, :learned] = gradient @ weight[:, :learned]
        if added is None:
            return x_gradient, None, gradient.T @ x, None
        return (
            x_gradient,
            gradient @ weight[:, x.shape[1] :],
            torch.cat([gradient.T @ x, gradient.T @ added], 1),
            None,
        )
