"""All the settings of one run, checked."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from deepcross.features.inference import Features
from deepcross.model_settings import ModelSettings
from deepcross.recipe import Recipe
from deepcross.settings import DataSettings, TrainingSettings

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Config:
    """The four sections of a settings file, and the recipe that the model's name stands for."""

    data: DataSettings
    features: Features
    model: ModelSettings
    training: TrainingSettings
    recipe: Recipe
    custom: "type[nn.Module] | None" = None
    """The user's own network, if `model` stands for one."""

    def saved(self) -> dict[str, Any]:
        """As a settings file, without what concerns only this machine."""
        return {
            "data": self.data.model_dump(exclude_none=True),
            "features": {name: dict(values) for name, values in self.features.items()},
            "model": self.model.model_dump(),
            "training": self.training.model_dump(exclude={"threads", "device", "scratch"}),
        }
