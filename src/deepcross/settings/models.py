"""The settings of each model. They are apart from the networks, so that checking needs no torch."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from deepcross.errors import DeepcrossError, suggest
from deepcross.settings import Rate, Settings
from deepcross.settings.durations import seconds_in
from deepcross.settings.recipe import Recipe

CUSTOM = "custom"


class ModelSettings(Settings):
    """What all models share. The methods tell the embedding layer what a model wants of it."""

    name: str = "auto"
    """Which model to train."""
    counting: bool = True
    """Whether each id's count and label rate (its target encoding) join the input."""
    smoothing: Annotated[list[PositiveFloat], Field(min_length=1)] = [20.0]  # noqa: RUF012
    """An id's label rate goes in once for each of these pseudo-counts, which smooth it."""
    matches: list[list[str]] | None = None
    """Pairs of columns to compare by value, or `[]` for none. Without it, those that help."""
    half_life: str | None = None
    """The half-life of the counts, as `10d`, or `never`. Without it, validation chooses."""
    list_features: NonNegativeInt | None = None
    """With `data.group`, how many numbers may get their standing in the list. Without it, 16."""

    @field_validator("matches")
    @classmethod
    def _pairs(cls, matches: list[list[str]] | None) -> list[list[str]] | None:
        if any(len(set(pair)) != 2 or len(pair) != 2 for pair in matches or ()):
            raise ValueError("each match needs two different columns, as in [[query, title]]")
        return matches

    @field_validator("half_life")
    @classmethod
    def _length_of_time(cls, text: str | None) -> str | None:
        if text is not None and text != "never" and not seconds_in(text):
            raise ValueError("give a length of time, such as 6h, 10d or 2w, or never")
        return text

    def recipe(self) -> Recipe:
        """What the name stands for in this release."""
        return Recipe(network=self.name, second_try=self.name != "logistic")

    def width(self, rows: int, given: int | None, outcomes: int = 1) -> int | None:
        """The width of a field of `rows` values, or None to stack it one-hot.

        `given` is the column's own `embedding_dim`, if the user set one.
        """
        raise NotImplementedError

    def crossed_ids(self) -> list[list[str]]:
        """Groups of columns whose combination gets one weight."""
        return []

    def most_counted(self) -> int:
        """How many pairs and triples of columns may get count statistics."""
        return 0


class EmbeddingSettings(ModelSettings):
    embedding_dim: PositiveInt | Literal["paper"] = 16
    """The width of each field's embedding. `paper` is DCN's rule, 6 * cardinality^(1/4)."""

    def width(self, rows: int, given: int | None, outcomes: int = 1) -> int | None:
        if given:
            return given
        return round(6 * rows**0.25) if self.embedding_dim == "paper" else self.embedding_dim


class DeepSettings(EmbeddingSettings):
    name: str = "mlp"
    hidden: list[PositiveInt] = [256, 128]  # noqa: RUF012 (pydantic copies it)
    """The width of each layer of the deep network."""
    dropout: Rate = 0.1
    """The dropout rate of the hidden units."""
    batch_norm: bool = False
    """Whether the deep network's layers are batch-normalised."""


class DCNSettings(DeepSettings):
    name: str = "dcn"
    cross_layers: NonNegativeInt = 3
    """The depth of the cross network, whose crosses are of order up to this plus one."""


class AutoSettings(DCNSettings):
    name: str = "auto"
    embedding_dim: PositiveInt | Literal["paper"] = 8
    """The width of each field's embedding. `paper` is DCN's rule, 6 * cardinality^(1/4)."""
    hidden: list[PositiveInt] = [128, 64]  # noqa: RUF012
    """The width of each layer of the deep network."""
    smoothing: Annotated[list[PositiveFloat], Field(min_length=1)] = [20.0, 2.0, 200.0]  # noqa: RUF012
    """As for any model. Without it, a log of under 20,000 impressions takes 10 and 100."""
    counted_crosses: NonNegativeInt = 24
    """How many pairs and triples of columns, chosen from the data, may get count statistics."""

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
            least_batch=384,
            small_smoothing=None if "smoothing" in self.model_fields_set else [10.0, 100.0],
            small_shrink=0.35,
            clearly_worse=0.001,
            rows_per_count=3500 if self.counting else None,
        )


class DeepCrossingSettings(EmbeddingSettings):
    name: str = "deep-crossing"
    hidden: list[PositiveInt] = [128, 64]  # noqa: RUF012 (pydantic copies it)
    """The inner width of each residual unit."""

    def width(self, rows: int, given: int | None, outcomes: int = 1) -> int | None:
        width = super().width(rows, given)
        return width if given or (width and rows >= width) else None


class CrossAndDeepSettings(DeepSettings):
    cross_layers: PositiveInt = 2
    """The depth of the cross network, whose crosses are of order up to this plus one."""
    structure: Literal["parallel", "stacked"] = "parallel"
    """Whether the deep network stands beside the cross network, or reads its output."""


class DCNV2Settings(CrossAndDeepSettings):
    name: str = "dcn-v2"
    rank: PositiveInt | None = None
    """The rank of each cross layer's matrix. Without it, the matrix is full."""
    experts: PositiveInt = 1
    """How many matrices of that rank each cross layer mixes."""

    @field_validator("experts")
    @classmethod
    def _experts_have_a_rank(cls, experts: int, info: ValidationInfo) -> int:
        if experts > 1 and info.data.get("rank") is None:
            raise ValueError("experts are of low rank, so set model.rank too, to 32 for example")
        return experts


class GDCNSettings(CrossAndDeepSettings):
    name: str = "gdcn"


class FCNSettings(EmbeddingSettings):
    name: str = "fcn"
    cross_layers: PositiveInt = 2
    """The depth of the linear cross network, where each layer adds one to the order."""
    exponential_layers: PositiveInt = 2
    """The depth of the exponential cross network, where each layer doubles the order."""
    dropout: Rate = 0.1
    """The dropout rate of each cross layer's outputs."""


class LogisticSettings(ModelSettings):
    name: str = "logistic"

    def width(self, rows: int, given: int | None, outcomes: int = 1) -> int | None:
        if given:
            raise DeepcrossError(
                f"A column's embedding_dim is {given}, but that does not apply to the model "
                "'logistic', which has one weight a value.\nRemove it, or choose another model."
            )
        return outcomes


class WideSettings(EmbeddingSettings):
    def recipe(self) -> Recipe:
        return Recipe(network=self.name, summed_rate=0.5, second_try=True)

    def width(self, rows: int, given: int | None, outcomes: int = 1) -> int | None:
        width = super().width(rows, given)
        return width and width + outcomes


class WideDeepSettings(WideSettings, DeepSettings):
    name: str = "wide-deep"
    crosses: list[list[str]] = []  # noqa: RUF012 (pydantic copies it)
    """Groups of columns, such as [[site, ad]]. Each combination of their values gets a weight."""

    @field_validator("crosses")
    @classmethod
    def _several_columns(cls, crosses: list[list[str]]) -> list[list[str]]:
        if any(len(set(columns)) < 2 for columns in crosses):
            raise ValueError("each cross needs two or more different columns, as in [[site, ad]]")
        return crosses

    def crossed_ids(self) -> list[list[str]]:
        return self.crosses


class FMSettings(WideSettings):
    name: str = "fm"


class DeepFMSettings(FMSettings, DeepSettings):
    name: str = "deepfm"


class CustomSettings(EmbeddingSettings):
    """Those of a network that the user wrote. Its class is passed in, and never saved."""

    name: str = CUSTOM


SETTINGS: dict[str, type[ModelSettings]] = {
    "auto": AutoSettings,
    "dcn": DCNSettings,
    "deep-crossing": DeepCrossingSettings,
    "dcn-v2": DCNV2Settings,
    "gdcn": GDCNSettings,
    "fcn": FCNSettings,
    "wide-deep": WideDeepSettings,
    "deepfm": DeepFMSettings,
    "fm": FMSettings,
    "mlp": DeepSettings,
    "logistic": LogisticSettings,
}


def model_settings(values: Mapping[str, Any]) -> ModelSettings:
    """Check the settings' `model` section against the model that it names."""
    name = str(values.get("name", "auto"))
    if name == CUSTOM:
        return CustomSettings.parse(values, "model")
    if name not in SETTINGS:
        raise DeepcrossError(f"There is no model {name!r}. {suggest(name.lower(), SETTINGS)}")
    for key in values:
        owners = [other for other, settings in SETTINGS.items() if key in settings.model_fields]
        if owners and name not in owners:
            raise DeepcrossError(
                f"The setting model.{key} does not apply to the model {name!r}.\n"
                f"Remove it, or choose a model that has it: {', '.join(owners)}."
            )
    return SETTINGS[name].parse({**values, "name": name}, "model")
