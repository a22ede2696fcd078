"""The default model: the best cross network that we have, free to improve between releases."""

from deepcross.model_settings import AutoSettings
from deepcross.models.base import Layout
from deepcross.models.dcn import ScaledDCN


class Auto(ScaledDCN):
    """The network that `auto` stands for in this release. No saved model names it."""

    def __init__(self, layout: Layout, settings: AutoSettings) -> None:
        super().__init__(layout, settings, **settings.recipe().options)
