"""Detecting which column is the event's time."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepcross.data.batch import Batch
from deepcross.features.inference import Decision
from deepcross.features.kinds.base import Column
from deepcross.prepare.findings import column_names
from deepcross.prepare.findings.cells import codes_of, left_out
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
    times: np.ndarray | None = None
    """Those of the sample, in epoch seconds. A row without one has 0."""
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
        return Clock(
            data.time, np.nan_to_num(found[data.time]), note if blank > 1 - FILLED else None
        )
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
    order = {name: abs(correlation(times, positions)) for name, times in found.items()}
    if ordered := [name for name in found if order[name] >= IN_ORDER]:
        name, reason = max(ordered, key=order.__getitem__), "the rows are in its order"
    else:
        own = [name for name in found if not column_names.is_scheduled(name)]
        own = [name for name in own if not _of_an_id(found[name], sample, columns)]
        if len(own) != 1:
            return Clock(note=_asking(list(found)) if found else None)
        name, reason = own[0], "no other time could be"
    note = (
        f"Taking {name!r} for the event's time, since {reason}. If it is not, pass "
        "--set data.time=COL or --set data.notice_time=false."
    )
    return Clock(name, found[name], note)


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


def _asking(names: list[str]) -> str:
    return (
        f"It is not evident that {' or '.join(map(repr, names[:5]))} is the event's time, so the "
        "rows count as timeless. To learn in time, pass --set data.time=COL."
    )


def times_of(sample: Batch, column: Column[Any]) -> np.ndarray:
    """Epoch seconds, with NaN for an invalid cell, which a later pass reports."""
    _, valid, found = sample.valid(column.form.read)
    times = np.full(len(sample), np.nan)
    times[valid] = found
    return times


def _of_an_id(times: np.ndarray, sample: Batch, columns: Mapping[str, Column[Any]]) -> bool:
    """Whether the time belongs to something that recurs, as a user's day of joining does."""
    owners = [n for n, c in columns.items() if c.token_type and not c.fields()[0].pooling]
    for name in owners[:MOST_OWNERS]:
        ids = codes_of(sample, name)
        order = np.argsort(ids, kind="stable")
        again = (np.diff(ids[order]) == 0) & (ids[order][1:] >= 0)
        if again.sum() >= max(REPEATS, len(ids) / 20) and not np.diff(times[order])[again].any():
            return True
    return False


def is_later(valid: np.ndarray, train: np.ndarray) -> bool:
    """Whether most validation rows come after most training rows, by their times."""
    return bool(np.median(np.nan_to_num(valid)) > np.quantile(train, 0.8))


def correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Spearman's, with equal values sharing their rank."""
    ranks = []
    for each in (one, other):
        _, places, counts = np.unique(each, return_inverse=True, return_counts=True)
        ranks.append((counts.cumsum() - counts / 2)[places] - len(each) / 2)
    return float(ranks[0] @ ranks[1] / (np.prod(np.linalg.norm(ranks, axis=1)) + 1e-30))
