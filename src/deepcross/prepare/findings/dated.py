"""Numbers that only track the date, such as a week's number or an interest rate.

A network would extrapolate what it learns of them far beyond the training range.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deepcross.data import values
from deepcross.features.inference import Decision, decide
from deepcross.prepare.findings.cells import spearman
from deepcross.prepare.findings.clock import IN_ORDER, is_later
from deepcross.prepare.findings.sample import Sample
from deepcross.prepare.split import Split
from deepcross.settings.assignments import set_kind
from deepcross.settings.base import Features

OUTSIDE = 0.5
"""A number has left its range if this share of the validation rows lies beyond it."""
DECIDING = {"kind", "bins_only"}
"""A column with one of these settings is left as the user set it."""


def with_dated(
    train: Sample,
    valid: Sample | None,
    split: Split,
    decisions: Sequence[Decision],
    features: Features,
    min_count: int | None,
    group: str | None,
) -> list[Decision]:
    """The decisions, in which such numbers go in only by their bins, or as ids.

    `group` seems to name lists, so its size means nothing, and it gets no warning.
    """
    if not (train.time or valid):
        return list(decisions)
    held = split.held(train.times, train.positions)
    earlier, times = train.rows.take(np.flatnonzero(~held)), train.times[~held]
    later = valid.rows if valid else train.rows.take(np.flatnonzero(held))
    timed = train.time and not (valid and valid.times.any() and not is_later(valid.times, times))
    found: dict[str, dict[str, Any]] = {}
    for column in (d.column for d in decisions if d.column.settings.kind == "numeric"):
        name, given = column.name, features.get(column.name, {})
        if name not in later.columns or DECIDING & given.keys():
            continue
        old, new = (values.try_numbers(rows, name)[0] for rows in (earlier, later))
        old, own_times, new = old[np.isfinite(old)], times[np.isfinite(old)], new[np.isfinite(new)]
        if (
            len(old)
            and len(new) >= 20
            and (
                np.mean((new < old.min()) | (new > old.max())) >= OUTSIDE
                or (timed and abs(spearman(old, own_times)) >= IN_ORDER)
            )
        ):
            # Whole numbers may be sequential ids, which still help as categories.
            binned = column.settings.model_dump(exclude_none=True) | {"bins_only": True}
            found[name] = (
                {"kind": "categorical"} if column.state["by_value"] and not given else binned
            )
    again = decide(earlier, list(found), found, train.log.settings, min_count) if found else []
    dated = {decision.column.name: _explained(decision, group) for decision in again}
    return [dated.get(decision.column.name, decision) for decision in decisions]


def _explained(decision: Decision, group: str | None) -> Decision:
    name, ids = decision.column.name, decision.column.settings.kind == "categorical"
    if name == group:
        return replace(decision, reason="the ids of lists")
    return replace(
        decision,
        reason="numbers that track the date",
        warning=f"Column {name!r} moves with the date, and later rows will lie outside its range "
        f"in training. So it goes in only {'as an id' if ids else 'by its bins'}. To use its "
        f"size too, pass {set_kind(name, 'numeric')}.",
    )
