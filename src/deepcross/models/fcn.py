"""Fusing Cross Network, first published as DCNv3 (Li et al., 2024)."""

from torch import Tensor, nn

from deepcross.models.base import Layout
from deepcross.nn import Logit, MaskedCrossNet
from deepcross.settings.models import FCNSettings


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
