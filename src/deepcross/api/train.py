"""Training a model."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

from deepcross.api import checks
from deepcross.api import config as layers
from deepcross.api.model import Model
from deepcross.data.source import Data


def train(
    data: Data,
    *,
    label: layers.Label = None,
    user: str | None = None,
    item: str | None = None,
    valid: Data | None = None,
    model: str | type | None = None,
    config: layers.Given = None,
    preset: str | None = None,
    callbacks: Sequence[Callable[[dict[str, Any]], object]] = (),
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = False,
) -> Model:
    """Train a model on raw rows.

    Args:
        data: Paths, a pandas or polars frame, an Arrow table, or a list of dicts.
        label: The column to predict, such as a click, or a list of several (multi-task).
        user: With `item` and no label, the rows are positive events, such as purchases, and the
            model is a recommender.
        item: The column of what the user chose.
        valid: Rows that decide when to stop. Without them, some of `data` is held out.
        model: A model's name, or a `torch.nn.Module` class that takes a `deepcross.models.Layout`.
        config: A settings file, or the same as a mapping.
        preset: The name of built-in settings, which `config` overrides.
        callbacks: Functions that get the metrics of each validation.
        out: A folder to save the model in. Checkpoints are written beside it.
        resume: Go on from the checkpoint beside `out`, if there is one.
        progress: Show a progress bar and the validation metrics on standard error.

    Under torchrun, the first process gets the model and the others get None.
    """
    checks.check_run(callbacks, out, resume)
    ids = layers.only("data", user=user, item=item)
    checked = checks.for_training(preset, config, label, model, ids)
    if checked.data.user:
        from deepcross.api import recommender

        return recommender.train(data, valid, checked, out, callbacks, progress)
    from deepcross.training.job import train
    from deepcross.training.setup import opened

    with opened(data, valid, checked, progress) as job:
        trained = train(job, None if out is None else Path(out), resume, callbacks)
    return cast(Model, trained and Model(trained))
