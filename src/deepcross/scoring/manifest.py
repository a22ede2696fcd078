"""A model's metadata, as stored in its folder and in its ONNX file."""

import json
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from deepcross.compat import upgraded_manifest
from deepcross.data.joined import Join
from deepcross.derive.spec import EventsSpec
from deepcross.errors import DeepcrossError
from deepcross.scoring.outcomes import Outcome
from deepcross.settings import DataSettings
from deepcross.settings.recipe import FORMAT, Recipe


class Manifest(BaseModel):
    """All of a model but its weights, count statistics and vocabularies."""

    format: int = FORMAT
    model_id: str = ""
    parent_id: str | None = None
    """The model that this one was warm-started from."""
    generation: int = 0
    """How many updates it has had."""
    settings: dict[str, Any]
    """Every setting as it was resolved, in the form of a settings file."""
    recipe: Recipe
    outcomes: list[Outcome]
    stages: dict[str, Any]
    """The spec of each stage of the pipeline."""
    joins: list[Join] = []
    """The tables that training had."""
    events: EventsSpec | None = None
    """How its event features are made."""
    recommender: dict[str, Any] | None = None
    """The `retrieval.spec.Spec` of a recommender. All else then describes its ranker."""
    widths: dict[str, int]
    """The width of each embedded field."""
    one_hot: dict[str, int]
    """The size of each field that is stacked without an embedding."""
    rows: int
    """The rows that it has learned from, over all generations."""
    anomaly_rates: dict[str, tuple[float, float, float]]
    """Each column's shares of missing, unknown and out-of-range values in training."""
    digests: list[str]
    """SHA-256 of each input that it has learned from."""
    until: float = 0
    """The newest training time in epoch seconds, or 0 if that is not known."""
    valid: dict[str, Any]
    history: list[dict[str, Any]]
    warnings: list[str]

    @property
    def columns(self) -> list[dict[str, Any]]:
        """The `name`, `settings` and `state` of each column that the model uses."""
        return self.stages["columns"]

    @property
    def matches(self) -> list[list[str]]:
        return [match["columns"] for match in self.stages["matches"]]

    @cached_property
    def data(self) -> DataSettings:
        return DataSettings.parse(self.settings["data"], "data")

    @classmethod
    def read(cls, text: str | bytes, origin: str) -> Self:
        try:
            values = json.loads(text)
            version = int(values["format"])
            if version <= FORMAT:
                return cls.model_validate(upgraded_manifest(values, version))
        except (ValidationError, ValueError, KeyError, TypeError):
            raise damaged(origin, "its manifest cannot be read") from None
        raise DeepcrossError(
            f"The model {origin} has format version {version}, and this deepcross reads up to "
            f"version {FORMAT}.\nUpgrade deepcross."
        )


def damaged(origin: object, problem: str) -> DeepcrossError:
    return DeepcrossError(
        f"The model {origin} is damaged: {problem}.\n"
        "Copy it again from its source, or train it again."
    )
