"""What FM, DeepFM and Wide & Deep share: one lookup gives a field's vector and its weights."""

import torch
from torch import Tensor

from deepcross.models.base import Layout


def vector_layout(layout: Layout) -> Layout:
    """The layout that `without_weights` gives."""
    widths = tuple(width - layout.outcomes for width in layout.widths)
    return Layout(widths, numbers=layout.numbers, outcomes=layout.outcomes)


def without_weights(x: Tensor, layout: Layout) -> Tensor:
    """`x` without the linear part's columns: each field's last ones, and the crossed ids."""
    sizes = [size for width in layout.widths for size in (width - layout.outcomes, layout.outcomes)]
    *fields, _, numbers = x.split([*sizes, layout.crossed, layout.numbers], 1)
    return torch.cat([*fields[::2], numbers], 1)
