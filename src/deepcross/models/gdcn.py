"""Gated Deep Cross Network (Wang et al., 2023): DCN-V2 with a gate on each cross."""

from deepcross.models.base import Layout
from deepcross.models.cross_and_deep import CrossAndDeep
from deepcross.nn import GatedCrossNet
from deepcross.settings.models import GDCNSettings


class GDCN(CrossAndDeep):
    def __init__(self, layout: Layout, settings: GDCNSettings) -> None:
        super().__init__(GatedCrossNet(layout.dim, settings.cross_layers), layout, settings)
