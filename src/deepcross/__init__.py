"""From a raw click log to a calibrated click-through-rate model, with no hand-made crosses."""

import importlib
from typing import TYPE_CHECKING, Any

from deepcross.errors import DeepcrossError, DeepcrossWarning

if TYPE_CHECKING:
    from deepcross.api.backtest import backtest as backtest
    from deepcross.api.estimator import CTRClassifier as CTRClassifier
    from deepcross.api.inspect import inspect as inspect
    from deepcross.api.model import Model as Model
    from deepcross.api.model import load as load
    from deepcross.api.search import compare as compare
    from deepcross.api.search import tune as tune
    from deepcross.api.train import train as train

# Each name is imported when first used, so that `import deepcross` and `--help` are quick.
_HOMES = {
    "CTRClassifier": "estimator",
    "Model": "model",
    "backtest": "backtest",
    "compare": "search",
    "inspect": "inspect",
    "load": "model",
    "train": "train",
    "tune": "search",
}
__all__ = ["DeepcrossError", "DeepcrossWarning", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in ("nn", "models"):
        return importlib.import_module(f"deepcross.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"deepcross.api.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'deepcross' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "models", "nn"]
