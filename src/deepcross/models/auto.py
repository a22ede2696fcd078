"""The default model: the best cross network that we have, free to improve between releases."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from deepcross.models.base import Layout
from deepcross.models.dcn import DCNSettings, ScaledDCN
from deepcross.recipe import Recipe


class AutoSettings(DCNSettings):
    name: str = "auto"
    embedding_dim: PositiveInt | Literal["paper"] = 8
    """The width of each field's embedding. `paper` is DCN's rule, 6 * cardinality^(1/4)."""
    hidden: list[PositiveInt] = [128, 64]  # noqa: RUF012
    """The width of each layer of the deep network."""
    smoothing: Annotated[list[PositiveFloat], Field(min_length=1)] = [20.0, 2.0, 200.0]  # noqa: RUF012
    """An id's click rate goes in once for each of these numbers of added, average rows."""
    counted_crosses: NonNegativeInt = 24
    """How many pairs and triples of columns, chosen from the data, may get counting features."""

    def most_counted(self) -> int:
        return self.counted_crosses

    def recipe(self) -> Recipe:
        return Recipe(
            network="scaled-dcn",
            options={
                "periodic": {"waves": 16, "width": 4, "pace": 3.0},
                "scale": {"largest": 4.0, "first": -2.0, "pace": 10.0},
            },
            muon=True,
            likens_means=True,
            summed_rate=0.5,
            rows_per_count=3500 if self.counting else None,
        )


class Auto(ScaledDCN):
    """The network that `auto` stands for in this release. No saved model names it."""

    def __init__(self, layout: Layout, settings: AutoSettings) -> None:
        super().__init__(layout, settings, **settings.recipe().options)
