"""Training the ranker on the replayed lists, by the ordinary job."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from deepcross.data.joined import Joins
from deepcross.data.tables import SideTable
from deepcross.errors import DeepcrossError, DeepcrossWarning, warn
from deepcross.retrieval.candidates import SHARES
from deepcross.retrieval.replay import LABEL, LIST, Replay
from deepcross.retrieval.spec import Spec
from deepcross.runtime.progress import Progress
from deepcross.settings import DataSettings
from deepcross.settings.config import Config
from deepcross.settings.events import LOG
from deepcross.settings.models import model_settings
from deepcross.trained.scorer import TorchScorer
from deepcross.training import job
from deepcross.training.setup import opened

Callbacks = Sequence[Callable[[dict[str, Any]], object]]
LEAST_CHOSEN = 10
"""The fewest retrieved candidates that their users went on to choose, for the ranker to learn."""
EPOCHS, MANY_ROWS = 4, 100_000
"""With so many rows the ranker does not overfit, and later epochs gain little for their time."""
NUMBER, IGNORED = {"kind": "numeric", "bins": 0, "by_value": False}, {"kind": "ignore"}


def fit_ranker(
    replay: Replay,
    spec: Spec,
    config: Config,
    tables: Sequence[SideTable],
    callbacks: Callbacks,
    progress: Progress,
    parent: TorchScorer | None,
) -> TorchScorer:
    """Its rows hold sampled negatives, so only its loss is ever shown."""
    learned, held = (
        sum(part[LABEL].to_numpy().sum() for part in parts)
        for parts in (replay.train, replay.valid)
    )
    if learned < LEAST_CHOSEN or not held:
        raise too_few(f"Only {learned + held} of the newest events are of returning users", spec)
    rows, valid = map(pa.concat_tables, (replay.train, replay.valid))
    joined, history = [name for table in tables for name in table.names], []

    def validated(metrics: dict[str, Any]) -> None:
        history.append({key: metrics[key] for key in ("epoch", "step", "rows_per_second")})
        history[-1]["loss"] = metrics["log_loss"]
        progress.say(f"ranker, epoch {metrics['epoch']:5.2f}  valid loss {metrics['log_loss']:.4f}")
        for callback in callbacks:
            callback(dict(history[-1]))

    config, progress.validations = _config(rows, spec, config, joined, parent), False
    with (
        warnings.catch_warnings(action="ignore", category=DeepcrossWarning),
        opened(rows, valid, config, False, parent, tables) as own,
    ):
        trained = job.train(replace(own, progress=progress), None, False, [validated])
    ranker = cast(TorchScorer, trained)
    manifest, ranker.joins = ranker.manifest, Joins(tables, offered=True)
    # The other warnings are of rows and columns that the user never sees.
    manifest.warnings = [w for w in manifest.warnings if any(repr(name) in w for name in joined)]
    manifest.history = history
    # The lists served only the loss. The server reads the time's and the events' names from here.
    manifest.settings["data"] |= {"group": None, "time": spec.time, "events": {LOG: {}}}
    vars(manifest).pop("data", None)
    for message in manifest.warnings:
        warn(message)
    return ranker


def _config(
    rows: pa.Table, spec: Spec, config: Config, joined: Sequence[str], parent: TorchScorer | None
) -> Config:
    data = DataSettings(
        label=LABEL, group=LIST, notice_time=False, complete=True, timezone=spec.data.timezone
    )
    epochs = config.training.epochs or (EPOCHS if len(rows) > MANY_ROWS and not parent else None)
    training = config.training.model_copy(update={"learn_valid": False, "epochs": epochs})
    config, ids = replace(config, data=data, training=training), (spec.user, spec.item)
    if parent:
        before = parent.manifest.settings
        return replace(config, features=before["features"], model=model_settings(before["model"]))
    numbers = [name for name in rows.column_names if name not in (*ids, LABEL, LIST)]
    # A feature is constant if the log lacks what it is made from, such as a time or attributes.
    features = {name: NUMBER if np.ptp(rows[name].to_numpy()) else IGNORED for name in numbers}
    # With no order across users, every half-life gives the same count.
    features |= dict.fromkeys([*ids, *SHARES[:-1] * (spec.order == "user")], IGNORED)
    # A title is as good as an id, by which the ranker would memorise what was trending in training.
    features |= {c["name"]: IGNORED for c in spec.attributes if c["settings"]["kind"] == "text"}
    given = {name: each for name, each in config.features.items() if name in (*ids, *joined)}
    # With list features, a filter would change the other candidates' scores.
    model = config.model.model_copy(update={"list_features": 0})
    return replace(config, features=features | given, model=model)


def too_few(fact: str, spec: Spec) -> DeepcrossError:
    baskets = " If a user's items share one time, pass --set data.notice_time=false."
    return DeepcrossError(
        f"{fact}, which is too few to train a recommender.\nGive a longer log, in which users come "
        f"back for further items.{baskets if spec.time else ''}"
    )
