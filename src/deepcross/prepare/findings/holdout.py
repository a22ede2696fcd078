"""Fitting the split to what a log holds: blank labels, incomplete outcomes and duplicate rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.errors import DeepcrossError
from deepcross.features.kinds.base import Column
from deepcross.prepare.findings.blanks import resolve_blanks
from deepcross.prepare.findings.copies import duplicate_key, held_identities
from deepcross.prepare.findings.incomplete import Labelled, find_gaps
from deepcross.prepare.log import Log
from deepcross.prepare.scan import Survey
from deepcross.prepare.split import Gap, Split
from deepcross.scoring.outcomes import Outcome

OVERLAP = 0.1
"""A smaller share of old rows in an update is taken for rows that came in late."""


def examine_rows(
    surveys: Sequence[Survey],
    outcomes: Sequence[Outcome],
    columns: Sequence[Column[Any]],
    time: str | None,
    split: Split,
    until: float = 0,
) -> tuple[list[Outcome], Split, list[str]]:
    """The outcomes, the split and any warnings, for the training log and any validation log.

    `until` is the time of the newest rows that an update's parent has learned from.
    """
    logs = [(each, Labelled(each.log, each.sample(), outcomes, time)) for each in surveys]
    (survey, own), log = logs[0], surveys[0].log
    outcomes = resolve_blanks(outcomes, own.labels, own.places, bool(time), log.settings)
    used = [column for column in columns if column.settings.kind != "ignore"]
    used = [c for c in used if all(c.name in rows.batch.columns for *_, rows in logs)]
    found = [] if log.settings.complete else list(find_gaps(logs, outcomes, used, time))
    split = replace(split, gaps=tuple(gap for gaps, _ in found for gap in gaps))
    warnings = [warning for _, warning in found]
    for valid, rows in logs[1:] if time and found else ():
        if split.incomplete(rows.places, len(outcomes)).all(axis=1).mean() < 0.9:
            continue
        if not until:
            raise DeepcrossError(
                f"{' '.join(warnings)}\nThat leaves next to nothing of {valid.log.source.name} to "
                "validate on. Give other rows with --valid, or none."
            )
        split, warnings = replace(split, gaps=()), []  # An update's own checks judge those rows.
    split, of_copies = (split, []) if log.settings.group else _with_copies(logs, used, split)
    split, of_old_rows = _without_old_rows(log, own, split, until)
    known = ~np.isnan(own.labels) & ~split.incomplete(own.places, len(outcomes))
    if split.rows and known.any():
        order = split.order(own.times, split.identities(own.batch, own.positions))
        split = split.refitted(order, known, survey.rows)
    return outcomes, split, warnings + of_copies + of_old_rows


def _with_copies(
    logs: Sequence[tuple[Survey, Labelled]], columns: Sequence[Column[Any]], split: Split
) -> tuple[Split, list[str]]:
    both = Batch.concat(rows.batch.select(c.name for c in columns) for *_, rows in logs)
    labels = np.concatenate([rows.labels for *_, rows in logs])
    sampled = min(len(rows.labels) / survey.rows for survey, rows in logs)
    if not sampled or not (key := duplicate_key(both, labels, columns, sampled)):
        return split, []
    log, own, keyed = logs[0][0].log, logs[0][1], replace(split, key=key)
    for valid in (survey.log for survey, _ in logs[1:]):
        identities = keyed.identities(own.batch, own.positions)
        if np.mean(held_identities(valid, keyed).find(identities) >= 0) > 0.9:
            return split, [
                f"{valid.source.name} holds the training rows again, so the validation metrics "
                "say nothing of new rows. Give other rows with --valid, or none."
            ]
    rule = "those of a validation row are not trained on" if logs[1:] else "they stay together"
    return keyed, [
        f"Many rows of {log.source.name} have exact copies. So that no row is both trained and "
        f"validated on, {rule}."
    ]


def _without_old_rows(
    log: Log, own: Labelled, split: Split, until: float
) -> tuple[Split, list[str]]:
    """A log that has only grown has other digests. Its old rows are known by their times."""
    old = (own.times > 0) & (own.times < until)
    if old.sum() <= OVERLAP * len(old):
        return split, []
    said = (
        f"{old.mean():.0%} of the rows of {log.source.name} are older than the newest that the "
        "model has learned from"
    )
    if np.sum(own.times > until) < max(50, len(old) / 100):  # Other rows of the same days.
        return split, [f"{said}. Any that it has seen count twice: give an update new rows only."]
    gaps = (Gap(at, 1, until) for at in range(own.labels.shape[1]))
    return replace(split, gaps=(*split.gaps, *gaps)), [f"{said}, so they are left out."]
