"""Duplicate rows, which must not lie on both sides of the split or in different folds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.features.index import Index
from deepcross.features.kinds.base import Column
from deepcross.features.profile import Profile
from deepcross.prepare.findings.cells import codes_of, repeats
from deepcross.prepare.findings.sample import Sample
from deepcross.prepare.log import Log
from deepcross.prepare.split import Split

LEAST_SHARE = 0.01
"""Fewer copies than this share of the log cannot move the validation metrics."""
MOST_REPEATS, MOST_COLUMNS = 20, 64
LONG = ("vector", "text")


def with_copies(
    split: Split, train: Sample, valid: Sample | None, columns: Sequence[Column[Any]]
) -> tuple[Split, Sample | None, list[str]]:
    """The split with the key of any copies, `valid` if it can validate, and any warning."""
    if train.log.settings.group:  # A list that comes again is refused.
        return split, valid, []
    samples = [train, *filter(None, [valid])]
    # The costly cells come last, when few rows are left to compare.
    columns = sorted(columns, key=lambda column: column.settings.kind in LONG)[:MOST_COLUMNS]
    # Copies may differ in where they came from. Their labels must then agree almost always.
    own = [c for c in columns if c.name == train.time or not _marks_batches(train, c.name)]
    key = _key(samples, columns, 1 / 2) or (_key(samples, own, 1 / 20) if own != columns else ())
    if not key:
        return split, valid, []
    split = replace(split, key=key)
    identities = split.identities(train.rows, train.positions)
    if valid and np.mean(held_identities(valid.log, split).find(identities) >= 0) > 0.9:
        said = f"{valid.log.source.name} holds the training rows again, so it cannot validate"
        return split, None, [f"{said}. Some rows are held out instead, as without --valid."]
    rule = "those of a validation row are not trained on" if valid else "they stay together"
    said = f"Many rows of {train.log.source.name} have copies"
    return split, valid, [f"{said}. So that no row is both trained and validated on, {rule}."]


def held_identities(valid: Log, split: Split) -> Index:
    """Those of all the validation rows, so that their copies can be left out of training."""
    found = [np.empty(0, np.uint64)]
    with valid.process_group.together():
        rows = valid.rows("finding copies", split.key, lambda b: split.identities(b, found[0]))
        found += [identities for *_, identities in rows]
    return Index(np.unique(np.concatenate(valid.process_group.gather(np.concatenate(found)))))


def _key(samples: Sequence[Sample], columns: Sequence[Column[Any]], most: float) -> tuple[str, ...]:
    """The columns in which copies agree, or none if the rows repeat only by chance.

    Chance repeats, as in a log of a few small columns, differ in their labels as other rows do.
    Copies differ at `most` this share as often.
    """
    labels = np.nan_to_num(np.concatenate([each.seen.labels for each in samples]), nan=-1)
    sample = Batch.concat(each.rows.select(c.name for c in columns) for each in samples)
    least = 2 * LEAST_SHARE * min(each.share for each in samples) * len(labels)
    rows, groups, names = np.arange(len(labels)), np.zeros(len(labels), np.int64), list[str]()
    for column in columns:
        refined = _refined(groups, codes_of(sample.only(column.name).take(rows), column.name))
        if (kept := np.bincount(refined)[refined] > 1).sum() > least:
            rows, groups, names = rows[kept], refined[kept], [*names, column.name]
        elif not _numbers_the_rows(sample, column):
            return ()
    one, other = rows[repeats(groups)]
    distinct = np.delete(np.arange(len(labels)), other)
    # One id that decides the label makes no copies, but one text does.
    enough = len(names) > 1 or any(column.settings.kind in LONG for column in columns)
    if not enough or len(distinct) * MOST_REPEATS < len(labels):
        return ()
    random = np.random.default_rng(0)
    strangers = random.integers(len(labels), size=len(one))
    differ, by_chance = ((labels[one] != labels[o]).any(axis=1).sum() for o in (other, strangers))
    if by_chance < 8 or differ > most * by_chance:
        return ()
    # Where the columns allow few distinct rows, shuffling each of them makes many rows collide.
    groups, few = np.zeros(len(distinct), np.int64), sample.take(distinct)
    for name in names:
        groups = _refined(groups, random.permutation(codes_of(few, name)))
    collisions = 1 - (groups.max() + 1) / len(distinct)
    return tuple(names) if collisions < min(0.25, len(one) / len(labels) / 2) else ()


def _refined(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.unique(groups * (codes.max() + 2) + codes + 1, return_inverse=True)[1]


def _numbers_the_rows(sample: Batch, column: Column[Any]) -> bool:
    """A row's number differs between its copies."""
    profile = Profile.of(sample, column.name)
    return column.settings.kind == "numeric" and profile.unique and profile.whole


def _marks_batches(sample: Sample, name: str) -> bool:
    """Whether each of a few values fills one stretch of the log, as an export's name does."""
    codes = codes_of(sample.rows.only(name).take(np.argsort(sample.positions[:1000])), name)
    return int(np.count_nonzero(np.diff(codes))) < len(np.unique(codes)) <= len(codes) / 10
