"""Every model by its name."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from deepcross.errors import DeepcrossError, suggest
from deepcross.models.auto import Auto, AutoSettings
from deepcross.models.base import EmbeddingSettings, ModelSettings
from deepcross.models.dcn import DCN, DCNSettings, ScaledDCN
from deepcross.models.dcn_v2 import DCNV2, DCNV2Settings
from deepcross.models.deep_crossing import DeepCrossing, DeepCrossingSettings
from deepcross.models.deepfm import DeepFM, DeepFMSettings
from deepcross.models.fcn import FCN, FCNSettings
from deepcross.models.fm import FM, FMSettings
from deepcross.models.gdcn import GDCN, GDCNSettings
from deepcross.models.logistic import Logistic, LogisticSettings
from deepcross.models.mlp import Deep, DeepSettings
from deepcross.models.wide_deep import WideDeep, WideDeepSettings

MODELS: dict[str, tuple[type[nn.Module], type[ModelSettings]]] = {
    "auto": (Auto, AutoSettings),
    "dcn": (DCN, DCNSettings),
    "deep-crossing": (DeepCrossing, DeepCrossingSettings),
    "dcn-v2": (DCNV2, DCNV2Settings),
    "gdcn": (GDCN, GDCNSettings),
    "fcn": (FCN, FCNSettings),
    "wide-deep": (WideDeep, WideDeepSettings),
    "deepfm": (DeepFM, DeepFMSettings),
    "fm": (FM, FMSettings),
    "mlp": (Deep, DeepSettings),
    "logistic": (Logistic, LogisticSettings),
}
NETWORKS: dict[str, Any] = {n: MODELS[n][0] for n in MODELS if n != "auto"}
NETWORKS["scaled-dcn"] = ScaledDCN
"""What a saved recipe may name. So none of these may ever change what it computes."""
CUSTOM = "custom"


class CustomSettings(EmbeddingSettings):
    """Those of a network that the user wrote. Its class is passed in, and never saved."""

    name: str = CUSTOM


def model_settings(values: Mapping[str, Any]) -> ModelSettings:
    """Check the settings' `model` section against the model that it names."""
    name = str(values.get("name", "auto"))
    if name == CUSTOM:
        return CustomSettings.parse(values, "model")
    if name not in MODELS:
        raise DeepcrossError(f"There is no model {name!r}. {suggest(name.lower(), MODELS)}")
    for key in values:
        owners = [other for other, (_, settings) in MODELS.items() if key in settings.model_fields]
        if owners and name not in owners:
            raise DeepcrossError(
                f"The setting model.{key} does not apply to the model {name!r}.\n"
                f"Remove it, or choose a model that has it: {', '.join(owners)}."
            )
    return MODELS[name][1].parse({**values, "name": name}, "model")
