"""What FM, DeepFM and Wide & Deep share: one lookup gives a field's vector and its weight."""

import torch
from torch import Tensor

from deepcross.models.base import EmbeddingSettings, Layout
from deepcross.recipe import Recipe


class WideSettings(EmbeddingSettings):
    def recipe(self) -> Recipe:
        return Recipe(network=self.name, summed_rate=0.5)

    def width(self, rows: int, given: int | None) -> int | None:
        width = super().width(rows, given)
        return width and width + 1


def vector_layout(layout: Layout) -> Layout:
    """The layout that `without_weights` gives."""
    return Layout(tuple(width - 1 for width in layout.widths), numbers=layout.numbers)


def without_weights(x: Tensor, layout: Layout) -> Tensor:
    """`x` without the linear part's columns: each field's last one, and the crossed ids."""
    sizes = [size for width in layout.widths for size in (width - 1, 1)]
    *fields, _, numbers = x.split([*sizes, layout.crossed, layout.numbers], 1)
    return torch.cat([*fields[::2], numbers], 1)
