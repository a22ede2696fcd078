"""DCN-V2 (Wang et al., 2021): a matrix in each cross layer, where DCN has a vector."""

from deepcross.models.base import Layout
from deepcross.models.cross_and_deep import CrossAndDeep
from deepcross.nn import CrossNetV2
from deepcross.settings.models import DCNV2Settings


class DCNV2(CrossAndDeep):
    def __init__(self, layout: Layout, settings: DCNV2Settings) -> None:
        cross = CrossNetV2(layout.dim, settings.cross_layers, settings.rank, settings.experts)
        super().__init__(cross, layout, settings)
