"""The split, fitted to what a log holds: blank labels, incomplete outcomes and duplicate rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.features.kinds.base import Column
from deepcross.prepare.findings.copies import with_copies
from deepcross.prepare.findings.incomplete import find_gaps
from deepcross.prepare.findings.sample import Sample
from deepcross.prepare.split import Gap, Split

OVERLAP = 0.1
"""A smaller share of old rows in an update is taken for rows that came in late."""


def choose_split(
    train: Sample, valid: Sample | None, columns: Sequence[Column[Any]], seed: int, until: float = 0
) -> tuple[Split, list[str]]:
    """The split and any warnings. `until` is the newest time that an update's parent has seen."""
    samples = [train, *filter(None, [valid])]
    used = [column for column in columns if column.settings.kind != "ignore"]
    used = [c for c in used if all(c.name in each.rows.columns for each in samples)]
    gaps, warnings = ([], []) if train.log.settings.complete else find_gaps(samples, used)
    split, count = Split(seed, gaps=tuple(gaps)), len(train.outcomes)
    if valid and train.time and split.incomplete(valid.times, count).all(axis=1).mean() >= 0.9:
        if not until:
            raise DeepcrossError(
                f"{' '.join(warnings)}\nThat leaves next to nothing of {valid.log.source.name} to "
                "validate on. Give other rows with --valid, or none."
            )
        split, warnings = Split(seed), []  # An update's own checks judge those rows.
    split, valid, of_copies = with_copies(split, train, valid, used)
    split, of_old_rows = _without_old_rows(split, train, until)
    if not valid:
        known = ~np.isnan(train.seen.labels) & ~split.incomplete(train.places, count)
        order = split.order(train.times, split.identities(train.rows, train.positions))
        split = split.holding_out(order, known, train.total)
    return split, warnings + of_copies + of_old_rows


def _without_old_rows(split: Split, train: Sample, until: float) -> tuple[Split, list[str]]:
    """A log that has only grown has other digests. Its old rows are known by their times."""
    old = (train.times > 0) & (train.times < until)
    if old.sum() <= OVERLAP * len(old):
        return split, []
    said = (
        f"{old.mean():.0%} of the rows of {train.log.source.name} are older than the newest that "
        "the model has learned from"
    )
    if np.sum(train.times > until) < max(50, len(old) / 100):  # Other rows of the same days.
        return split, [f"{said}. Any that it has seen count twice: give an update new rows only."]
    gaps = (Gap(at, 1, until) for at in range(len(train.outcomes)))
    return replace(split, gaps=(*split.gaps, *gaps)), [f"{said}, so they are left out."]
