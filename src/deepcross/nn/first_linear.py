"""A network that opens with a linear map, which is a sum over the places of its input."""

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
        """Maps some blocks of `x`, given by their places, to their share of the product.

        A place of -1 counts for nothing. Only the last block may hold continuous numbers.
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
        ctx.save_for_backward(x, added, weight)
        ctx.learned, dim = x.shape[1] if learned is None else learned, x.shape[1]
        sums = x @ weight[:, :dim].T
        return sums if added is None else sums.addmm_(added, weight[:, dim:].T)

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        (x, added, weight), (slopes,), learned = ctx.saved_tensors, outputs, ctx.learned
        of_x, dim = torch.empty_like(x), x.shape[1]
        of_x[:, learned:].zero_()
        of_x[:, :learned].addmm_(slopes, weight[:, :learned], beta=0)
        if added is None:
            return of_x, None, slopes.T @ x, None
        return of_x, slopes @ weight[:, dim:], torch.cat([slopes.T @ x, slopes.T @ added], 1), None
