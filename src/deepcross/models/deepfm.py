"""DeepFM (Guo et al., 2017)."""

from torch import Tensor, nn

from deepcross.models.base import Layout
from deepcross.models.fm import FM
from deepcross.models.mlp import Deep
from deepcross.models.wide import vector_layout, without_weights
from deepcross.settings.models import DeepFMSettings


class DeepFM(nn.Module):
    """A factorization machine beside a deep network, on the same embeddings."""

    def __init__(self, layout: Layout, settings: DeepFMSettings) -> None:
        super().__init__()
        self.layout = layout
        self.fm = FM(layout, settings)
        self.deep = Deep(vector_layout(layout), settings)

    def forward(self, x: Tensor) -> Tensor:
        return self.fm(x) + self.deep(without_weights(x, self.layout))
