"""Wide & Deep (Cheng et al., 2016)."""

from torch import Tensor, nn

from deepcross.models.base import Layout
from deepcross.models.logistic import Logistic
from deepcross.models.mlp import Deep
from deepcross.models.wide import vector_layout, without_weights
from deepcross.settings.models import WideDeepSettings


class WideDeep(nn.Module):
    """A linear model over ids and crossed ids, beside a deep network."""

    def __init__(self, layout: Layout, settings: WideDeepSettings) -> None:
        super().__init__()
        self.layout = layout
        self.wide = Logistic(layout, settings)
        self.deep = Deep(vector_layout(layout), settings)

    def forward(self, x: Tensor) -> Tensor:
        return self.wide(x) + self.deep(without_weights(x, self.layout))
