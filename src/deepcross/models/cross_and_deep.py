"""The two ways in which DCN's successors join a cross network to a deep one."""

from torch import Tensor, nn

from deepcross.models.base import Layout
from deepcross.models.mlp import Deep
from deepcross.nn import Logit
from deepcross.settings.models import CrossAndDeepSettings


class CrossAndDeep(nn.Module):
    def __init__(self, cross: nn.Module, layout: Layout, settings: CrossAndDeepSettings) -> None:
        super().__init__()
        self.cross = cross
        self.deep = Deep(layout, settings)
        self.cross_logit = (
            Logit(layout.dim, layout.outcomes) if settings.structure == "parallel" else None
        )

    def forward(self, x: Tensor) -> Tensor:
        if self.cross_logit is None:
            return self.deep(self.cross(x))
        return self.cross_logit(self.cross(x)) + self.deep(x)
