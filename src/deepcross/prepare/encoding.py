"""Two passes over a log: one counts its ids, and one encodes its rows into random shards.

Every error in the data is found here, before the first step of training.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.errors import DeepcrossError
from deepcross.features.anomalies import STATES
from deepcross.features.encoder import Encoder
from deepcross.prepare.findings.copies import held_identities
from deepcross.prepare.log import Log
from deepcross.prepare.moments import Moments
from deepcross.prepare.plan import TrainingPlan
from deepcross.prepare.provenance import Digest, Fingerprints
from deepcross.prepare.sampling import FOLD, FOLDS, SHARD, row_uniforms
from deepcross.prepare.shards import Rows, Shards
from deepcross.prepare.stages.spans import span_ends
from deepcross.prepare.targets import metadata_of
from deepcross.scoring.manifest import Manifest
from deepcross.scoring.outcomes import observed

TIMES = 2000
"""How many rows show where a log lies in time."""
UNSEEN = STATES.index("unseen")


@dataclass(frozen=True)
class EncodedLog:
    """A log, encoded once. Any number of models can be trained from it."""

    plan: TrainingPlan
    encoder: Encoder
    train: Shards
    valid: Shards
    anomaly_rates: dict[str, tuple[float, float, float]]
    """Each column's shares of missing, unknown and out-of-range values in the training rows.

    The unknown share is validation's where that is larger, since new ids then are the rule.
    """
    fingerprints: list[Digest]
    """One for each file that has rows and is learned from."""
    until: float
    """The time of the newest rows that are learned from, or 0."""
    learns_valid: bool
    """Whether the model trains on the validation rows at the end."""

    def largest_counted(self, most: int = 64) -> list[int]:
        """The places of the counted fields that have the most values."""
        fields = self.encoder.contents.singles
        counted = [at for at, field in enumerate(fields) if field.counted]
        return sorted(counted, key=lambda at: -len(fields[at].rows))[:most]


def fit_encoder(
    log: Log, last: Log | None, plan: TrainingPlan, encoder: Encoder, generation: int
) -> tuple[TrainingPlan, Encoder]:
    """The plan with its outcomes' scales, and the encoder with the log's values.

    `last` are validation rows that will be learned from at the end.
    """
    outcomes, split = plan.outcomes, plan.split
    # In a new model, only training rows count toward an id's own embedding row. Otherwise an id
    # could be validated with a row that was never trained. In an update all rows count, since a
    # new embedding row starts as a copy of the trained unknown row.
    earning, others = encoder.counters(), encoder.counters()
    moments, counted = Moments(len(outcomes)), bool(log.settings.impressions)

    with log.process_group.together():
        for each in filter(None, [log, last]):
            batches = _labelled(each, "counting ids", plan, encoder, lambda b: [*encoder.tokens(b)])
            for _, positions, identities, found, metadata in batches:
                used = _mask_incomplete(metadata, positions, each, plan)
                held = split.held(metadata["time"], identities) | (each is last)
                held &= generation == 0
                moments.add(metadata)
                for name, values in found:
                    for counters, chosen in ((earning, used & ~held), (others, used & held)):
                        if chosen.any():
                            times = metadata["impressions"][chosen] if counted else None
                            counters[name].add(values.filter(chosen), times)
    encoder = encoder.grown(log.process_group.merged_each(earning), generation)
    encoder = encoder.grown(log.process_group.merged_each(others), generation, admit=False)
    if not generation:
        outcomes = log.process_group.merged(moments).scaled(outcomes, counted)
    return replace(plan, outcomes=outcomes), encoder


def write_shards(
    log: Log,
    valid: Log | None,
    plan: TrainingPlan,
    encoder: Encoder,
    folder: Path,
    *,
    learn_valid: bool,
    parent: Manifest | None = None,
) -> EncodedLog:
    """Without a time, only the digests of a `parent` show which rows are old."""
    process_group, own = log.process_group, log.own_rows or 0
    split, columns = plan.split, encoder.columns
    train = Shards.to_hold(own, folder / "train")
    held_rows = (valid.own_rows or 0) if valid else min(own, split.rows)
    held = Shards.to_hold(held_rows, folder / "valid")
    anomalies = np.zeros((len(columns.by_name), len(STATES)))
    unseen = np.zeros(len(columns.by_name))  # In the validation rows.
    learned = parent.digests if parent and not (parent.recommender or plan.time) else ()
    fingerprints = Fingerprints(learned)
    weighed = np.zeros(2)  # The weighted impressions of training, and of validation.
    copies = held_identities(valid, split) if valid and split.key else None

    for each in filter(None, [log, valid]):
        with process_group.together():
            batches = _labelled(each, "encoding", plan, encoder, encoder)
            for origin, positions, identities, encoded, metadata in batches:
                if each is log or learn_valid:
                    fingerprints.add(origin, Rows(encoded.first(columns.contents), metadata))
                used = _mask_incomplete(metadata, positions, each, plan)
                if copies and each is log:
                    used &= copies.find(identities) < 0
                metadata["fold"] = row_uniforms(identities, split.seed, FOLD) * FOLDS
                rows, places = Rows(encoded, metadata), row_uniforms(positions, split.seed, SHARD)
                validates = split.held(metadata["time"], identities) | (each is valid)
                train.scatter(rows, np.flatnonzero(used & ~validates), places)
                held.scatter(rows, np.flatnonzero(used & validates), places)
                impressions = used * metadata["weight"] * metadata["impressions"]
                weighed += np.bincount(validates, impressions, 2)
                states = columns.anomalies.each(encoded)
                anomalies += states.sum(axis=2, dtype=np.float64).T * np.mean(used & ~validates)
                unseen += states[UNSEEN] @ (used & validates)
            fingerprints.refuse_grown()
        each.forget()
        if skipped := each.check_skipped():
            log.warn(f"Invalid rows skipped in {each.source.name} (data.bad_rows): {skipped:,}.")

    sizes = process_group.total(np.array([train.rows, held.rows]))
    if not sizes.all():
        unit = "lists" if log.settings.group else "rows"
        raise DeepcrossError(
            f"Too few valid {unit} are left to train and validate on.\nGive more {unit}."
        )
    weighed, anomalies, unseen = map(process_group.total, (weighed, anomalies, unseen))
    if not weighed.all():
        raise DeepcrossError(
            f"Every {'validation' if weighed[0] else 'training'} row has a weight of 0, or no "
            "impressions.\nLeave such rows out, or give other rows with --valid."
        )
    anomalies /= sizes[0]
    unseen /= sizes[1]
    if parent:  # An update knows its validation rows' ids, so they cannot show the share anew.
        unseen = np.array([parent.anomaly_rates[name][UNSEEN] for name in columns.by_name])
    anomalies[:, UNSEEN] = np.maximum(anomalies[:, UNSEEN], unseen)
    shares = dict(zip(columns.by_name, map(tuple, anomalies.tolist()), strict=True))
    learns_valid = bool(split.rows or learn_valid)
    parts = [train, held][: 1 + learns_valid] if plan.time else []
    times = (shards.shared_sample(process_group, TIMES).metadata["time"] for shards in parts)
    return EncodedLog(
        plan=plan,
        encoder=encoder,
        train=train,
        valid=held,
        anomaly_rates=shares,
        fingerprints=fingerprints.digests(process_group),
        until=max((float(span_ends(each, 1)[0]) for each in times), default=0),
        learns_valid=learns_valid,
    )


def _labelled(
    log: Log, title: str, plan: TrainingPlan, encoder: Encoder, work: Callable[[Batch], Any]
) -> Iterator[tuple[str, np.ndarray, np.ndarray, Any, np.ndarray]]:
    """For each batch: its file, its rows' positions and identities, `work`'s result, metadata.

    The rows of a list all have its first one's position, so they share a side, a fold and a shard.
    """

    def read(batch: Batch) -> tuple[Any, np.ndarray]:
        seen = observed(plan.outcomes, batch, log.settings)
        weights = log.weights(batch) / plan.mean_weights[log.validates]
        metadata = metadata_of(plan.outcomes, seen, weights)
        metadata["time"] = log.times(batch, plan.time)
        return work(batch), metadata

    names = [*encoder.columns.by_name, *(n for n in log.source.columns if n == plan.time)]
    for batch, positions, (result, metadata) in log.rows(title, names, read, plan.events):
        positions = log.by_list(np.minimum, positions, batch)
        metadata["list"] = positions + 1 if log.settings.group else 0
        yield batch.origin, positions, plan.split.identities(batch, positions), result, metadata


def _mask_incomplete(
    metadata: np.ndarray, positions: np.ndarray, log: Log, plan: TrainingPlan
) -> np.ndarray:
    """Make the labels in the split's gaps unknown, and give the rows that still have a label."""
    if plan.time or not log.validates:
        places = metadata["time"] if plan.time else positions + 1
        lost = plan.split.incomplete(places, len(plan.outcomes))
        metadata["labels"][lost] = np.nan
        metadata["targets"][lost] = metadata["sample_weight"][lost] = 0
    return ~np.isnan(metadata["labels"]).all(axis=1)
