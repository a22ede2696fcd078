"""Duplicate rows, which must not lie on both sides of the split or in different folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.features.index import Index
from deepcross.features.kinds.base import Column
from deepcross.features.profile import Profile
from deepcross.prepare.findings.cells import codes_of
from deepcross.prepare.log import Log
from deepcross.prepare.split import Split

LEAST_SHARE = 0.01
"""Fewer copies than this share of the log cannot move the validation metrics."""
MOST_REPEATS, MOST_COLUMNS = 20, 64


def duplicate_key(
    sample: Batch, labels: np.ndarray, columns: Sequence[Column[Any]], sampled: float
) -> tuple[str, ...]:
    """The columns in which copies agree, or none if the rows repeat only by chance.

    Chance repeats, as in a log of a few small columns, differ in their labels as other rows do.
    `sampled` is the share of the log's rows that `sample` holds.
    """
    # The costly cells come last, when few rows are left to compare.
    columns = sorted(columns, key=lambda column: column.settings.kind in ("vector", "text"))
    rows, groups, names = np.arange(len(sample)), np.zeros(len(sample), np.int64), []
    for column in columns[:MOST_COLUMNS]:
        repeats = _refined(groups, codes_of(sample.only(column.name).take(rows), column.name))
        kept = np.bincount(repeats)[repeats] > 1
        if kept.sum() > 2 * LEAST_SHARE * sampled * len(sample):
            rows, groups, names = rows[kept], repeats[kept], [*names, column.name]
        elif not _numbers_the_rows(sample, column):
            return ()
    order = np.argsort(groups, kind="stable")
    again = np.diff(groups[order]) == 0
    one, other = rows[order[:-1][again]], rows[order[1:][again]]
    distinct = np.delete(np.arange(len(sample)), other)
    if len(names) < 2 or len(distinct) * MOST_REPEATS < len(sample):
        return ()
    random, labels = np.random.default_rng(0), np.nan_to_num(labels, nan=-1)
    strangers = random.integers(len(sample), size=len(one))
    differ, by_chance = ((labels[one] != labels[o]).any(axis=1).sum() for o in (other, strangers))
    if by_chance < 8 or differ > by_chance / 2:
        return ()
    # Where the columns allow few distinct rows, shuffling each of them makes many rows collide.
    groups, few = np.zeros(len(distinct), np.int64), sample.take(distinct)
    for name in names:
        groups = _refined(groups, random.permutation(codes_of(few, name)))
    collisions = 1 - (groups.max() + 1) / len(distinct)
    return tuple(names) if collisions < min(0.25, len(one) / len(sample) / 2) else ()


def held_identities(valid: Log, split: Split) -> Index:
    """Those of all the validation rows, so that their copies can be left out of training."""
    found = [np.empty(0, np.uint64)]
    with valid.process_group.together():
        rows = valid.rows("finding copies", split.key, lambda b: split.identities(b, found[0]))
        found += [identities for *_, identities in rows]
    return Index(np.unique(np.concatenate(valid.process_group.gather(np.concatenate(found)))))


def _refined(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.unique(groups * (codes.max() + 2) + codes + 1, return_inverse=True)[1]


def _numbers_the_rows(sample: Batch, column: Column[Any]) -> bool:
    """A row's number differs between its copies."""
    profile = Profile.of(sample, column.name)
    return column.settings.kind == "numeric" and profile.unique and profile.whole
