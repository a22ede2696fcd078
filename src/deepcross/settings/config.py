"""All the settings of one run, checked."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from deepcross.errors import DeepcrossError, suggest
from deepcross.settings import DataSettings, TrainingSettings
from deepcross.settings.base import Features
from deepcross.settings.models import ModelSettings
from deepcross.settings.recipe import Recipe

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


def check_outcomes(data: DataSettings, keep_negatives: float = 1.0) -> None:
    """Refuse settings of outcomes that do not fit together."""
    labels = data.labels
    for name, outcome in labels.items():
        key, chain = f"data.outcomes.{name}", [name]
        if outcome.positive and (outcome.kind == "amount" or data.impressions):
            raise DeepcrossError(
                f"The label {name!r} holds numbers to add up, so no value of it is the positive "
                "one.\nLeave the setting `positive` out."
            )
        while (before := labels[chain[-1]].after) is not None:
            if before not in labels:
                raise DeepcrossError(
                    f"data.outcomes.{chain[-1]}.after is {before!r}, which is no label. "
                    + suggest(before, labels)
                )
            if before in chain or labels[before].kind != "binary":
                raise DeepcrossError(
                    f"{key} cannot come after {before!r}.\nName a binary outcome that comes first."
                )
            chain.append(before)
    plain = [outcome.kind for outcome in labels.values()] == ["binary"]
    for key, refused in (
        ("training.keep_negatives", keep_negatives < 1 and (not plain or data.impressions)),
        ("data.negatives_kept", data.negatives_kept < 1 and not plain),
    ):
        if refused:
            raise DeepcrossError(
                f"{key} suits one yes-or-no label, and would bias these outcomes.\nLeave it out. "
                "For a log that was down-sampled, give the kept rows their data.weight."
            )
