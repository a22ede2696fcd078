"""All the settings of one run, checked."""

from dataclasses import dataclass, replace
from typing import Any, Self

from torch import nn

from deepcross.features.inference import Features
from deepcross.models.base import ModelSettings
from deepcross.recipe import Recipe
from deepcross.settings import DataSettings, TrainingSettings


@dataclass(frozen=True)
class Config:
    data: DataSettings
    features: Features
    model: ModelSettings
    training: TrainingSettings
    recipe: Recipe
    custom: type[nn.Module] | None = None
    """The user's own network, if `model` stands for one."""

    def with_model(self, model: ModelSettings) -> Self:
        return replace(self, model=model, recipe=model.recipe())

    def saved(self) -> dict[str, Any]:
        """As a settings file, without what concerns only this machine."""
        return {
            "data": self.data.model_dump(exclude_none=True),
            "features": {name: dict(values) for name, values in self.features.items()},
            "model": self.model.model_dump(),
            "training": self.training.model_dump(exclude={"threads", "device", "scratch"}),
        }
