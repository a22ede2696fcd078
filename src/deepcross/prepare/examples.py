"""What one model trains on: an encoded log, with that model's crosses and counting features."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deepcross.features.pipeline import Pipeline
from deepcross.features.stages.counts import Counts
from deepcross.features.stages.crosses import Crosses
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.shards import Rows, Shards
from deepcross.prepare.stages.count_statistics import Folds, Timeline
from deepcross.prepare.stages.crosses import choose_crosses, fit_crosses
from deepcross.prepare.stages.selection import SMALL
from deepcross.prepare.stages.temporal_shift import TemporalShift
from deepcross.settings.config import Config

if TYPE_CHECKING:
    from deepcross.trained.scorer import TorchScorer

FEW_VALUES = 64
"""Further outcomes have no counting features of a field with so few values."""
FURTHER_SMOOTHING = 4.0
"""The average rows that are added to a further outcome's count, for each unit of its noise."""


@dataclass(frozen=True)
class Examples:
    """Shards that have been through the whole `pipeline`."""

    log: EncodedLog
    pipeline: Pipeline
    train: Shards
    valid: Shards
    last: Shards | None
    """The validation rows again as training rows, if the model is to take them in at the end."""
    trend: np.ndarray
    """What to add to each outcome's logit, for the time after the validation rows."""
    notes: list[str]
    """What was chosen, for the user."""
    small: bool
    """Whether they are a new model's, and few."""

    def shifts(self, config: Config) -> list[float]:
        """How far each outcome's logit lies above the validation rows' when the model is used."""
        return (self.trend + np.log(config.data.negatives_kept)).tolist()


def fit_stages(
    log: EncodedLog,
    config: Config,
    parent: "TorchScorer | None",
    process_group: ProcessGroup,
    folder: Path,
    last_pass: bool,
) -> Examples:
    """Fit the stages that come after the encoder, and take the log's rows through them."""
    shutil.rmtree(folder, ignore_errors=True)
    train, valid, before = log.train, log.valid, log.encoder.contents
    if parent:
        crosses = parent.pipeline.crosses.after(before)
    else:
        crosses = Crosses(choose_crosses(log.encoder.columns, train, config, process_group), before)
    generation = parent.manifest.generation + 1 if parent else 0
    crosses = fit_crosses(
        crosses, [train, valid] if log.learns_valid else [train], generation, process_group
    )
    spec, small = (
        (parent.pipeline.counts.spec, False) if parent else _counting(log, config, process_group)
    )
    temporal_shift = TemporalShift.of(
        log, crosses.contents, spec, config, process_group, settled=bool(parent)
    )

    def crossed(rows: Rows) -> Rows:
        return replace(rows, encoded=crosses.apply(rows.encoded))

    if crosses.spec:
        with process_group.together():
            train = train.rewritten(folder / "crossed-train", crossed)
            valid = valid.rewritten(folder / "crossed-valid", crossed)

    counts = Counts(spec | {"half_life": temporal_shift.half_life}, crosses.contents)
    inherited = parent.pipeline.counts if parent else None
    count_statistics = (
        Timeline(counts, inherited, process_group)
        if temporal_shift.half_life
        else Folds(counts, inherited, process_group, temporal_shift.fold_ends)
    )
    last = valid if last_pass and log.learns_valid else None
    if counts.places:
        # Crossed shards serve no other model, so each can go as soon as it is rewritten.
        train = count_statistics.learn(
            train, folder / "train", temporal_shift.id_dropout, remove=bool(crosses.spec)
        )
        with process_group.together():
            valid = valid.rewritten(folder / "valid", count_statistics.apply)
        last = last and count_statistics.learn(
            last, folder / "last", temporal_shift.id_dropout, remove=False
        )
    elif temporal_shift.id_dropout.shares:
        with process_group.together():
            train = train.rewritten(folder / "train", temporal_shift.id_dropout)
    pipeline = Pipeline([*log.encoder.stages, crosses, count_statistics.fitted()])
    return Examples(
        log, pipeline, train, valid, last, temporal_shift.trend, temporal_shift.notes, small
    )


def _counting(
    log: EncodedLog, config: Config, process_group: ProcessGroup
) -> tuple[dict[str, Any], bool]:
    """The spec of `Counts`, and whether the log is small."""
    priors, impressions = _base_rates(log, process_group, weighted=config.recipe.rules > 1)
    fields = enumerate(log.encoder.contents.singles)
    many = [at for at, field in fields if field.counted and len(field.rows) > FEW_VALUES]
    small = impressions < SMALL
    smoothing = (small and config.recipe.small_smoothing) or config.model.smoothing
    spec = {
        "priors": priors,
        "smoothing": smoothing if config.model.counting else [],
        "cross_smoothing": config.recipe.cross_smoothing,
        "scale": config.recipe.count_scale,
        "further": {
            "places": many,
            "added": [
                FURTHER_SMOOTHING * (outcome.dispersion / (prior * (1 - prior))) ** 0.5
                for outcome, prior in zip(log.outcomes[1:], priors[1:], strict=True)
            ],
        },
    }
    return spec, small


def _base_rates(
    log: EncodedLog, process_group: ProcessGroup, weighted: bool
) -> tuple[list[float], float]:
    """Each outcome's, and how many impressions they come from."""
    sums = np.zeros((2, len(log.outcomes)))
    for metadata in (shard.metadata for shard in log.train):
        sample_weight = (
            metadata["sample_weight"].astype(np.float64)
            if weighted
            else np.ones(metadata["sample_weight"].shape)
        )
        sums += [sample_weight.sum(axis=0), (sample_weight * metadata["targets"]).sum(axis=0)]
    rows, clicks = np.sum(process_group.gather(sums), axis=0)
    # Half a click keeps a rate away from 0 and 1.
    added = np.array([0.5 * min(outcome.dispersion, 1) for outcome in log.outcomes])
    return ((clicks + added) / (rows + 1)).tolist(), rows.max()
