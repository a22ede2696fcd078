"""A plain deep network, whose settings every model with a deep part shares."""

from pydantic import PositiveInt
from torch import Tensor, nn

from deepcross.models.base import EmbeddingSettings, Layout
from deepcross.nn import MLP, Logit
from deepcross.settings import Rate


class DeepSettings(EmbeddingSettings):
    name: str = "mlp"
    hidden: list[PositiveInt] = [256, 128]  # noqa: RUF012 (pydantic copies it)
    """The width of each layer of the deep network."""
    dropout: Rate = 0.1
    """The share of hidden units that each training row goes without."""
    batch_norm: bool = False
    """Whether the deep network's layers are batch-normalised."""


class Deep(nn.Module):
    """ReLU layers, then a linear unit for each outcome."""

    def __init__(self, layout: Layout, settings: DeepSettings) -> None:
        super().__init__()
        self.layers = MLP(
            layout.dim, settings.hidden, dropout=settings.dropout, batch_norm=settings.batch_norm
        )
        self.logit = Logit(self.layers.width, layout.outcomes)

    def forward(self, x: Tensor) -> Tensor:
        return self.logit(self.layers(x))
