"""`stacked`, for training on the CPU: no copy on the way in, and no sort on the way back."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from deepcross.trained.stacking import Lookup
from deepcross.training.optim import kernels


def stacked_by_kernel(
    tables: Sequence[Tensor], lookups: Sequence[Lookup], numbers: Tensor
) -> Tensor:
    return _Stacked.apply(lookups, numbers, *tables)


def pooled(tables: Sequence[Tensor], lookups: Sequence[Lookup], numbers: Tensor) -> Tensor:
    """The same without autograd."""
    embedded = sum(lookup.bags * tables[lookup.table].shape[1] for lookup in lookups)
    x = torch.empty(len(numbers), embedded + numbers.shape[1])
    _each(kernels.pool, tables, lookups, x)
    x[:, embedded:] = numbers
    return x


def unpooled(shapes: Sequence[Sequence[int]], lookups: Sequence[Lookup], x: Tensor) -> list[Tensor]:
    """The gradients of tables of these `shapes`, from that of the stack `x`."""
    gradients = [torch.zeros(shape) for shape in shapes]
    _each(kernels.unpool, gradients, lookups, x.contiguous())
    return gradients


class _Stacked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lookups: Sequence[Lookup], numbers: Tensor, *tables: Tensor) -> Tensor:
        ctx.lookups, ctx.shapes = lookups, [table.shape for table in tables]
        return pooled([table.detach() for table in tables], lookups, numbers)

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *unpooled(ctx.shapes, ctx.lookups, outputs[0])


def _each(
    kernel: Callable[..., None], tables: Sequence[Tensor], lookups: Sequence[Lookup], x: Tensor
) -> None:
    start, stack = 0, x.numpy()
    for table, ids, offsets, count, mean in lookups:
        rows = tables[table].numpy()
        kernel(rows, ids.numpy(), offsets.numpy(), count, mean, stack, start)
        start += count * rows.shape[1]
