"""Detecting which column is the event's time."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepcross.data.batch import Batch
from deepcross.features.inference import Decision
from deepcross.features.kinds.base import Column
from deepcross.prepare.findings import column_names
from deepcross.prepare.findings.cells import (
    codes_of,
    holds_one_id,
    left_out,
    repeats,
    spearman,
    times_of,
)
from deepcross.prepare.scan import POSITION
from deepcross.settings import DataSettings
from deepcross.settings.base import Features

IN_ORDER = 0.9
"""The rank correlation from which a column counts as sorted by another."""
FILLED = 0.95
"""The share of rows that have an event's time."""
FEW = 3
"""So few distinct times cannot separate the newest rows from the rest."""
REPEATS, MOST_OWNERS = 50, 200
"""The repeats that show a time to be an id's attribute, and the most id columns tried."""


class Clock(NamedTuple):
    name: str | None = None
    note: str | None = None
    """What was guessed, or why nothing was."""


def noticed(sample: Batch, decisions: Sequence[Decision], data: DataSettings) -> Clock:
    """The column that `data.time` names, or else the one that looks like the event's time."""
    columns = {d.column.name: d.column for d in decisions}
    found = {n: times_of(sample, c) for n, c in columns.items() if c.settings.kind == "time"}
    if data.time in found:
        blank = np.isnan(found[data.time]).mean()
        note = (
            f"The event's time, {data.time!r}, is blank in {blank:.0%} of the rows. They count as "
            "the oldest. If they are not, fill it in or leave data.time out."
        )
        return Clock(data.time, note if blank > 1 - FILLED else None)
    if data.time or data.notice_time is False:
        return Clock(data.time)
    found = {
        name: np.nan_to_num(times)
        for name, times in found.items()
        if np.isfinite(times).mean() >= FILLED
        and len(np.unique(times)) > FEW
        and name not in sample.links
    }
    positions = sample.columns[POSITION].to_numpy()
    order = {name: abs(spearman(times, positions)) for name, times in found.items()}
    if ordered := [name for name in found if order[name] >= IN_ORDER]:
        name, reason = max(ordered, key=order.__getitem__), "the rows are in its order"
    else:
        own = [name for name in found if not column_names.is_scheduled(name)]
        own = [name for name in own if not _of_an_id(found[name], sample, columns)]
        if len(own) != 1:
            note = (
                f"It is not evident that {' or '.join(map(repr, [*found][:5]))} is the event's "
                "time, so the rows count as timeless. To learn in time, pass --set data.time=COL."
            )
            return Clock(note=note if found else None)
        name, reason = own[0], "no other time could be"
    note = (
        f"Taking {name!r} for the event's time, since {reason}. If it is not, pass "
        "--set data.time=COL or --set data.notice_time=false."
    )
    return Clock(name, note)


def without_schedules(
    decisions: Sequence[Decision], features: Features, data: DataSettings
) -> list[Decision]:
    """A report's rows may be sorted by their campaigns' ends, which also hold words: `Ongoing`."""
    return [
        left_out(name, "a planned time, and not that of the row")
        if data.impressions
        and d.column.settings.kind == "time"
        and column_names.is_scheduled(name := d.column.name)
        and name not in (*features, data.time)
        else d
        for d in decisions
    ]


def _of_an_id(times: np.ndarray, sample: Batch, columns: Mapping[str, Column[Any]]) -> bool:
    """Whether the time belongs to something that recurs, as a user's day of joining does."""
    for name in [n for n, column in columns.items() if holds_one_id(column)][:MOST_OWNERS]:
        first, again = times[repeats(codes_of(sample, name))]
        if len(again) >= max(REPEATS, len(times) / 20) and (first == again).all():
            return True
    return False


def is_later(valid: np.ndarray, train: np.ndarray) -> bool:
    """Whether most validation rows come after most training rows, by their times."""
    return bool(np.median(np.nan_to_num(valid)) > np.quantile(train, 0.8))
