"""The factorization machine (Rendle, 2010)."""

import torch
from torch import Tensor, nn

from deepcross.errors import DeepcrossError
from deepcross.models.base import Layout
from deepcross.models.logistic import Logistic
from deepcross.models.wide import vector_layout
from deepcross.nn import FMInteraction
from deepcross.settings.models import FMSettings


class FM(nn.Module):
    """A linear model, plus the dot product of each pair of fields."""

    def __init__(self, layout: Layout, settings: FMSettings) -> None:
        super().__init__()
        if len(widths := set(vector_layout(layout).widths)) > 1:
            raise DeepcrossError(
                f"The model {settings.name!r} needs embeddings of one width, but they range from "
                f"{min(widths)} to {max(widths)}.\n"
                "Set model.embedding_dim to a number, and give no column its own."
            )
        self.layout = layout
        self.linear = Logistic(layout, settings)
        self.pairs = FMInteraction()
        self.heads = None
        if layout.outcomes > 1 and widths:
            # Each outcome weighs the vectors' dimensions in its own way.
            self.heads = nn.Parameter(torch.ones(min(widths), layout.outcomes))

    def forward(self, x: Tensor) -> Tensor:
        if not self.layout.widths:
            return self.linear(x)
        fields = x[:, : self.layout.embedded].unflatten(1, (len(self.layout.widths), -1))
        return self.linear(x) + self.pairs(fields[:, :, : -self.layout.outcomes], self.heads)
