"""What one model trains on: an encoded log, with that model's crosses and counting features."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from deepcross.config import Config
from deepcross.features.pipeline import Pipeline
from deepcross.features.stages.counts import Counts
from deepcross.features.stages.crosses import Crosses
from deepcross.prepare.crosses import choose_crosses, fit_crosses
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.folds import Folds
from deepcross.prepare.shards import Rows, Shards
from deepcross.prepare.team import Team

if TYPE_CHECKING:
    from deepcross.trained.scorer import TorchScorer


@dataclass(frozen=True)
class Examples:
    """Shards that have been through the whole `pipeline`."""

    log: EncodedLog
    pipeline: Pipeline
    train: Shards
    valid: Shards
    last: Shards | None
    """The validation rows again as training rows, if the model is to take them in at the end."""


def fit_stages(
    log: EncodedLog,
    config: Config,
    parent: "TorchScorer | None",
    team: Team,
    folder: Path,
    last_pass: bool,
) -> Examples:
    """Fit the stages that come after the encoder, and take the log's rows through them."""
    shutil.rmtree(folder, ignore_errors=True)
    train, valid, before = log.train, log.valid, log.encoder.contents
    if parent:
        crosses, spec = parent.pipeline.crosses.after(before), parent.pipeline.counts.spec
    else:
        crosses = Crosses(choose_crosses(log.encoder.columns, train, config, team), before)
        spec = {
            "priors": _base_rates(log, team, weighted=config.recipe.rules > 1),
            "smoothing": config.model.smoothing if config.model.counting else [],
            "cross_smoothing": config.recipe.cross_smoothing,
            "scale": config.recipe.count_scale,
        }
    generation = parent.manifest.generation + 1 if parent else 0
    crosses = fit_crosses(crosses, [train, valid] if log.split.rows else [train], generation, team)

    def crossed(rows: Rows) -> Rows:
        return replace(rows, encoded=crosses.apply(rows.encoded))

    if crosses.spec:
        with team.together():
            train = train.rewritten(folder / "crossed-train", crossed)
            valid = valid.rewritten(folder / "crossed-valid", crossed)

    counts = Counts(spec, crosses.contents)
    folds = Folds(counts, parent.pipeline.counts if parent else None, team)
    last = valid if last_pass and log.split.rows else None
    if counts.places:
        folds.add(train)
        with team.together():
            # Crossed shards serve no other model, so each can go as soon as it is rewritten.
            train = train.rewritten(folder / "train", folds.to_train, remove=bool(crosses.spec))
            valid = valid.rewritten(folder / "valid", folds.to_validate)
        if last:
            folds.add(last)
            with team.together():
                last = last.rewritten(folder / "last", folds.to_train)
    return Examples(
        log, Pipeline([*log.encoder.stages, crosses, folds.fitted()]), train, valid, last
    )


def _base_rates(log: EncodedLog, team: Team, weighted: bool) -> list[float]:
    sums = np.zeros((2, len(log.outcomes)))
    for facts in (shard.facts for shard in log.train):
        worth = facts["worth"].astype(np.float64) if weighted else np.ones(facts["worth"].shape)
        sums += [worth.sum(axis=0), (worth * facts["targets"]).sum(axis=0)]
    rows, clicks = np.sum(team.gather(sums), axis=0)
    # Half a click keeps a rate away from 0 and 1.
    added = np.array([0.5 * min(outcome.dispersion, 1) for outcome in log.outcomes])
    return ((clicks + added) / (rows + 1)).tolist()
