"""The default model: the best cross network that we have, free to improve between releases."""

from deepcross.models.base import Layout
from deepcross.models.dcn import ScaledDCN
from deepcross.settings.models import AutoSettings


class Auto(ScaledDCN):
    """The network that `auto` stands for in this release. No saved model names it."""

    def __init__(self, layout: Layout, settings: AutoSettings) -> None:
        super().__init__(layout, settings, **settings.recipe().options)
