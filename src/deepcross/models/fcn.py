"""Fusing Cross Network, first published as DCNv3 (Li et al., 2024)."""

from pydantic import PositiveInt
from torch import Tensor, nn

from deepcross.models.base import EmbeddingSettings, Layout
from deepcross.nn import Logit, MaskedCrossNet
from deepcross.settings import Rate


class FCNSettings(EmbeddingSettings):
    name: str = "fcn"
    cross_layers: PositiveInt = 2
    """The depth of the linear cross network, where each layer adds one to the order."""
    exponential_layers: PositiveInt = 2
    """The depth of the exponential cross network, where each layer doubles the order."""
    dropout: Rate = 0.1
    """The share of each cross layer's outputs that a training row goes without."""


class FCN(nn.Module):
    """The mean of two cross networks' logits, with no deep network."""

    def __init__(self, layout: Layout, settings: FCNSettings) -> None:
        super().__init__()
        dim, dropout = layout.dim, settings.dropout
        self.linear = nn.Sequential(
            MaskedCrossNet(dim, settings.cross_layers, dropout=dropout), Logit(dim, layout.outcomes)
        )
        self.exponential = nn.Sequential(
            MaskedCrossNet(dim, settings.exponential_layers, exponential=True, dropout=dropout),
            Logit(dim, layout.outcomes),
        )

    def forward(self, x: Tensor) -> Tensor:
        return (self.linear(x) + self.exponential(x)) / 2
