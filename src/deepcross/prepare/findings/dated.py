"""Numbers that only track the date, such as a week's number or an interest rate.

A network would extrapolate what it learns of them far beyond the training range.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.features.inference import Decision
from deepcross.prepare.findings.clock import IN_ORDER, Clock, correlation, is_later, times_of
from deepcross.prepare.scan import POSITION, Survey
from deepcross.prepare.split import Split
from deepcross.settings.assignments import set_kind
from deepcross.settings.base import Features

OUTSIDE = 0.5
"""A number has left its range if this share of the validation rows lies beyond it."""
DECIDING = {"kind", "bins_only"}
"""A column with one of these settings is left as the user set it."""


def dated_columns(
    sample: Batch,
    valid: Survey | None,
    clock: Clock,
    split: Split,
    decisions: list[Decision],
    features: Features,
) -> tuple[Features, Batch]:
    """New settings for such columns, and the rows to fit them on."""
    times = clock.times
    free = [d for d in decisions if not DECIDING & features.get(d.column.name, {}).keys()]
    if valid:
        later = valid.sample()
        theirs = next((d.column for d in decisions if d.column.name == clock.name), None)
        if times is not None and theirs and clock.name in later.columns:
            times = times if is_later(times_of(later, theirs), times) else None
        return _following(sample, later, times, free, features), sample
    if times is None:
        return {}, sample
    held = split.held(times, sample.columns[POSITION].to_numpy())
    earlier, later = (sample.take(np.flatnonzero(rows)) for rows in (~held, held))
    return _following(earlier, later, times[~held], free, features), earlier


def as_dated(decision: Decision) -> Decision:
    """With the reason and the warning for such a column."""
    name, ids = decision.column.name, decision.column.settings.kind == "categorical"
    return replace(
        decision,
        reason="numbers that track the date",
        warning=f"Column {name!r} moves with the date, and later rows will lie outside its range "
        f"in training. So it goes in only {'as an id' if ids else 'by its bins'}. To use its "
        f"size too, pass {set_kind(name, 'numeric')}.",
    )


def _following(
    sample: Batch,
    later: Batch,
    times: np.ndarray | None,
    decisions: Sequence[Decision],
    features: Features,
) -> Features:
    """`later` are the validation rows. `times` are the sample's, if those come after them."""
    found = {}
    for column in (d.column for d in decisions if d.column.settings.kind == "numeric"):
        if column.name not in later.columns:
            continue
        old, new = (values.try_numbers(rows, column.name)[0] for rows in (sample, later))
        known, new = np.isfinite(old), new[np.isfinite(new)]
        if not known.any() or len(new) < 20:
            continue
        left = np.mean((new < old[known].min()) | (new > old[known].max())) >= OUTSIDE
        if left or (times is not None and abs(correlation(old[known], times[known])) >= IN_ORDER):
            # Whole numbers may be sequential ids, which still help as categories.
            ids = column.state["by_value"] and not features.get(column.name)
            binned = column.settings.model_dump(exclude_none=True) | {"bins_only": True}
            found[column.name] = {"kind": "categorical"} if ids else binned
    return found
