import numpy as np
import pytest
import torch

from deepcross.trained.stacking import Lookup, stacked
from deepcross.training.optim.pooling import stacked_by_kernel


def lookup(table, bags, per_row, mean):
    ids = torch.tensor([id_ for bag in bags for id_ in bag], dtype=torch.int32)
    offsets = torch.tensor(np.cumsum([0, *map(len, bags)]), dtype=torch.int32)
    return Lookup(table, ids, offsets, per_row, mean)


@pytest.mark.parametrize("stack", [stacked, stacked_by_kernel])
def test_bags_by_hand(stack):
    table = torch.tensor([[1.0, 2], [10, 20], [100, 200]], requires_grad=True)
    lookups = [lookup(0, [[0, 1], []], 1, mean=True), lookup(0, [[1], [1, 1, 0]], 1, mean=False)]
    x = stack([table], lookups, torch.tensor([[7.0], [8.0]]))
    assert x.tolist() == [[5.5, 11, 10, 20, 7], [0, 0, 21, 42, 8]]
    x.sum().backward()
    assert table.grad.tolist() == [[1.5, 1.5], [3.5, 3.5], [0, 0]]


@pytest.mark.parametrize(("rows", "numbers"), [(1, 2), (33, 0)])
def test_the_kernel_equals_torch_and_so_do_its_gradients(rows, numbers):
    random = np.random.default_rng(0)

    def normal(*shape):
        return torch.from_numpy(random.standard_normal(shape, np.float32))

    def bags(table, per_row, lengths, mean):
        sizes = random.choice(lengths, rows * per_row)
        return lookup(table, [random.integers(9, size=size) for size in sizes], per_row, mean)

    tables = [normal(9, width).requires_grad_() for width in (16, 3, 1)]
    lookups = [
        bags(0, 4, [1], mean=False),  # Single ids.
        bags(1, 1, [0, 1, 2, 12], mean=True),  # Tags.
        bags(0, 1, [0, 1, 5], mean=False),  # Text.
        bags(2, 2, [1], mean=False),  # Crossed ids.
        bags(0, 3, [0, 1], mean=False),  # A history for attention.
        bags(1, 1, [0], mean=True),  # A column that is missing throughout.
    ]
    plain = normal(rows, numbers)
    found, expected = (stack(tables, lookups, plain) for stack in (stacked_by_kernel, stacked))
    torch.testing.assert_close(found, expected)
    upstream = normal(*reversed(found.shape)).T  # Not contiguous.
    torch.testing.assert_close(
        *(torch.autograd.grad(x, tables, upstream) for x in (found, expected))
    )
