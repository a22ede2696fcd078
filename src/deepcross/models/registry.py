"""Every model by its name."""

from typing import Any

from torch import nn

from deepcross.models.auto import Auto
from deepcross.models.dcn import DCN, ScaledDCN
from deepcross.models.dcn_v2 import DCNV2
from deepcross.models.deep_crossing import DeepCrossing
from deepcross.models.deepfm import DeepFM
from deepcross.models.fcn import FCN
from deepcross.models.fm import FM
from deepcross.models.gdcn import GDCN
from deepcross.models.logistic import Logistic
from deepcross.models.mlp import Deep
from deepcross.models.wide_deep import WideDeep
from deepcross.settings.models import SETTINGS

_CLASSES: dict[str, type[nn.Module]] = {
    "auto": Auto,
    "dcn": DCN,
    "deep-crossing": DeepCrossing,
    "dcn-v2": DCNV2,
    "gdcn": GDCN,
    "fcn": FCN,
    "wide-deep": WideDeep,
    "deepfm": DeepFM,
    "fm": FM,
    "mlp": Deep,
    "logistic": Logistic,
}
MODELS = {name: (_CLASSES[name], settings) for name, settings in SETTINGS.items()}
NETWORKS: dict[str, Any] = {n: MODELS[n][0] for n in MODELS if n != "auto"}
NETWORKS["scaled-dcn"] = ScaledDCN
"""The networks that saved recipes name, so none may ever change what it computes."""
