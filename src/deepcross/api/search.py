"""Hyperparameter search (`tune`), and model comparison."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deepcross.api import checks
from deepcross.api import config as layers
from deepcross.api.model import Model
from deepcross.data.source import Data
from deepcross.errors import DeepcrossError, require
from deepcross.settings.models import SETTINGS, model_settings


def tune(
    data: Data,
    *,
    label: layers.Label = None,
    valid: Data | None = None,
    minutes: float = 10,
    model: str | type | None = None,
    config: layers.Given = None,
    preset: str | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Model:
    """Search for about `minutes`, and give the best model. The other arguments are `train`'s.

    The search starts from the given settings, which always run to their end, and leaves alone
    those that you set.
    """
    started = time.monotonic()
    require("tune", "optuna")
    if not minutes > 0:
        raise DeepcrossError(f"minutes is {minutes}, but must be above 0.")
    checked = checks.for_training(preset, config, label, model)
    from deepcross.training import search
    from deepcross.training.setup import check_target, opened

    with opened(data, valid, checked, progress) as job:
        check_target(job, None if out is None else Path(out))
        best = Model(search.tune(job, minutes, started))
        if out is not None:
            best.save(out)
    return best


def compare(
    data: Data,
    *,
    label: layers.Label = None,
    valid: Data | None = None,
    models: Sequence[str] | str | None = None,
    config: layers.Given = None,
    preset: str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Train each of `models` (all, by default) on one split and one encoding.

    Gives `models`, best first by validation log loss. `worse` says whether a model's loss is above
    the best one's by more than the noise of the validation rows. A `model` setting goes to each
    model that has it.
    """
    sections = layers.labelled(layers.preset(preset), config, label=label)
    checked = checks.checked(sections | {"model": {}})
    from deepcross.training import search
    from deepcross.training.setup import opened

    if isinstance(models, str):
        models = [name.strip() for name in models.split(",")]
    names = list(dict.fromkeys(models or SETTINGS))
    given = {key: value for key, value in sections["model"].items() if key != "name"}
    keys = {name: type(model_settings({"name": name})).model_fields.keys() for name in names}
    # A key that none of them has goes to all, and is refused.
    unknown = given.keys() - set().union(*keys.values())
    each = [
        model_settings(
            {key: given[key] for key in given if key in keys[name] or key in unknown}
            | {"name": name}
        )
        for name in names
    ]
    with opened(data, valid, checked, progress) as job:
        return {"models": search.compare(job, each)}
