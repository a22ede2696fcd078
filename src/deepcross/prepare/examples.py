"""What one model trains on: an encoded log, with that model's crosses and count statistics."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deepcross.features.inference import CONSTANTS
from deepcross.features.pipeline import Pipeline
from deepcross.features.stages.counts import Counts
from deepcross.features.stages.crosses import Crosses
from deepcross.features.stages.lists import ListFeatures
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.findings.lists import SESSION_SECONDS
from deepcross.prepare.plan import TrainingPlan
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.shards import Rows, Shards
from deepcross.prepare.stages.count_statistics import Change, Folds, Timeline
from deepcross.prepare.stages.crosses import choose_crosses, fit_crosses
from deepcross.prepare.stages.id_dropout import IdDropout
from deepcross.prepare.stages.list_features import choose_list_features
from deepcross.prepare.stages.selection import SMALL
from deepcross.prepare.stages.temporal_shift import plan_for_shift
from deepcross.settings.assignments import set_option
from deepcross.settings.config import Config
from deepcross.settings.durations import spelt

if TYPE_CHECKING:
    from deepcross.trained.scorer import TorchScorer

LIST_FEATURES = 16
"""The default of `model.list_features`."""
FEW_VALUES = 64
"""Further outcomes get no count statistics for a field with so few values."""
FURTHER_SMOOTHING = 4.0
"""The pseudo-count that smooths a further outcome's rates, per unit of its standard deviation."""


@dataclass(frozen=True)
class Examples:
    """Shards that have been through the whole `pipeline`."""

    log: EncodedLog
    plan: TrainingPlan
    pipeline: Pipeline
    train: Shards
    valid: Shards
    last: Shards | None
    """The validation rows again as training rows, if the model is to learn from them at the end."""
    grown: Shards | None
    """And with counts as large as they are after that, though still without their own labels."""

    def shifts(self, config: Config) -> list[float]:
        """How far each outcome's logit lies above the validation rows' when the model is used."""
        return (np.array(self.plan.trend) + np.log(config.data.negatives_kept)).tolist()


def plan_stages(
    log: EncodedLog, config: Config, parent: "TorchScorer | None", process_group: ProcessGroup
) -> tuple[TrainingPlan, list[str]]:
    """The log's plan with one model's decisions added, and notes on them for the user."""
    plan, notes = replace(log.plan, recipe=config.recipe), list[str]()
    if not parent:
        crosses = choose_crosses(log.encoder.columns, log.train, config, process_group)
        counts, small = _counting(log, config, process_group)
        lists, notes = _lists(config, plan)
        stages = {**plan.stages, "crosses": crosses, "counts": counts, "lists": lists}
        plan = replace(plan, stages=stages, small=small)
    half_life = config.model.half_life
    plan, later = plan_for_shift(plan, log, half_life, process_group, update=bool(parent))
    return plan, notes + later


def fit_stages(
    log: EncodedLog,
    plan: TrainingPlan,
    parent: "TorchScorer | None",
    process_group: ProcessGroup,
    folder: Path,
    last_pass: bool,
) -> Examples:
    """Fit the stages that come after the encoder, and take the log's rows through them."""
    shutil.rmtree(folder, ignore_errors=True)
    train, valid, before = log.train, log.valid, log.encoder.contents
    crosses = fit_crosses(
        parent.pipeline.crosses.after(before)
        if parent
        else Crosses(plan.stages["crosses"], before),
        [train, valid] if log.learns_valid else [train],
        parent.manifest.generation + 1 if parent else 0,
        process_group,
    )

    def rewritten(shards: Shards, name: str, change: Change, remove: bool = False) -> Shards:
        with process_group.together():
            return shards.rewritten(folder / name, change, remove)

    def crossed(rows: Rows) -> Rows:
        return replace(rows, encoded=crosses.apply(rows.encoded))

    if crosses.spec:
        train = rewritten(train, "crossed-train", crossed)
        valid = rewritten(valid, "crossed-valid", crossed)

    counts = Counts(plan.stages["counts"], crosses.contents)
    inherited = parent.pipeline.counts if parent else None
    statistics = (
        Timeline(counts, inherited, process_group)
        if counts.spec["half_life"]
        else Folds(counts, inherited, process_group, plan.fold_ends)
    )
    id_dropout = IdDropout(plan.id_dropout, crosses.contents, plan.split.seed)
    last, grown = valid if last_pass and log.learns_valid else None, None
    if counts.places:
        # Crossed shards serve no other model, so each can go as soon as it is rewritten.
        train = statistics.learn(train, folder / "train", id_dropout, remove=bool(crosses.spec))
        valid = rewritten(valid, "valid", statistics.apply)
        if held := last:
            earlier = counts.with_statistics(statistics.fitted().statistics.copy())
            last = statistics.learn(held, folder / "last", id_dropout, remove=False)
            rows = [each.statistics[:, 0].sum() for each in (earlier, statistics.fitted())]
            earlier.statistics *= rows[1] / max(rows[0], 1e-9)
            grown = rewritten(held, "grown", lambda r: replace(r, encoded=earlier.apply(r.encoded)))
    elif id_dropout.shares:
        train = rewritten(train, "train", id_dropout)
    if (spec := plan.stages["lists"]) and not parent:
        unknown = {n for n, given in plan.features.items() if given.keys() & CONSTANTS}
        # A position's standing in the list would not be known either. Nor would later events.
        unknown |= {*plan.events.features} if plan.events and plan.list_seconds else set()
        usable = np.array([unknown.isdisjoint(n.columns) for n in counts.contents.numbers], bool)
        spec = spec | choose_list_features(train, usable, spec["most"], process_group)
        plan = replace(plan, stages={**plan.stages, "lists": spec})
    lists = ListFeatures(spec, counts.contents)

    def listed(rows: Rows) -> Rows:
        return replace(rows, encoded=lists.apply(rows.encoded, rows.starts))

    if spec:
        train = rewritten(train, "listed-train", listed, remove=bool(counts.places))
        valid = rewritten(valid, "listed-valid", listed, remove=bool(counts.places))
        last = last and rewritten(last, "listed-last", listed, remove=bool(counts.places))
        grown = grown and rewritten(grown, "listed-grown", listed, remove=True)
    pipeline = Pipeline([*log.encoder.stages, crosses, statistics.fitted(), lists])
    return Examples(log, plan, pipeline, train, valid, last, grown)


def _lists(config: Config, plan: TrainingPlan) -> tuple[dict[str, Any], list[str]]:
    """The part of the spec of `ListFeatures` that needs no rows, and notes for the user."""
    most = LIST_FEATURES if config.model.list_features is None else config.model.list_features
    if not (config.data.group and most):
        return {}, []
    spec, risk = {"group": config.data.group, "most": most}, "could give away earlier rows' labels"
    if plan.list_seconds > SESSION_SECONDS and config.model.list_features is None:
        return {}, [
            f"Some lists last {spelt(plan.list_seconds)}, as sessions do, so they get no list "
            f"features: later rows {risk}. If a list's rows are all known at its start, pass "
            f"{set_option('model.list_features', str(LIST_FEATURES))}."
        ]
    note = f"A list's rows differ in time, so event features get no list features: they {risk}."
    return spec, [note] if plan.events and plan.list_seconds else []


def _counting(
    log: EncodedLog, config: Config, process_group: ProcessGroup
) -> tuple[dict[str, Any], bool]:
    """The spec of `Counts`, and whether the log is small."""
    priors, impressions = _base_rates(log, process_group)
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
                for outcome, prior in zip(log.plan.outcomes[1:], priors[1:], strict=True)
            ],
        },
    }
    return spec, small


def _base_rates(log: EncodedLog, process_group: ProcessGroup) -> tuple[list[float], float]:
    """Each outcome's base rate, and the number of impressions behind them."""
    sums = np.zeros((2, len(log.plan.outcomes)))
    for metadata in (shard.metadata for shard in log.train):
        sample_weight = metadata["sample_weight"].astype(np.float64)
        sums += [sample_weight.sum(axis=0), (sample_weight * metadata["targets"]).sum(axis=0)]
    rows, positives = process_group.total(sums)
    # Half a positive keeps a rate away from 0 and 1.
    added = np.array([0.5 * min(outcome.dispersion, 1) for outcome in log.plan.outcomes])
    return ((positives + added) / (rows + 1)).tolist(), rows.max()
