"""What is guessed of a log in lists: the list's id, the position, and which label has grades."""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from deepcross.data.groups import list_starts, sizes_of
from deepcross.data.labels import LabelCounter
from deepcross.data.spelling import plain
from deepcross.data.values import ids, try_numbers
from deepcross.prepare.log import Log
from deepcross.scoring.outcomes import Outcome
from deepcross.settings import DataSettings
from deepcross.settings.assignments import set_kind

LEAST_LISTS, ROWS = 10, 20_000
"""So many lists of several rows must show it, and the log's first rows are read up to this many."""
DISTINCT, DENSE = 0.95, 0.8
"""The share of rows whose number is new in their list, and how much of its range a list fills."""
SESSION_SECONDS, LASTING = 300, 0.95
"""Lists that last longer are sessions, and the quantile of their durations that decides."""
LIST_ID = re.compile(
    r"(^|[\W_])((list|slate|impression|query|search|srch|request|auction)[\W_]?id|qid)$", re.I
)


def likely_group(log: Log) -> str | None:
    """Without `data.group`, a column that is named as a list's id, and whose rows are adjacent."""
    if log.settings.group:
        return None
    for name in (n for n in log.candidates() if LIST_ID.search(n) and n not in log.features):
        head, _, starts = log.head([name], ROWS).valid(partial(list_starts, name=name))
        several = np.count_nonzero(sizes_of(starts, len(head)) > 1)
        adjacent = len(plain(ids(head, name)).unique()) == len(starts)
        if adjacent and several >= max(LEAST_LISTS, len(starts) / 2):
            return name
    return None


def positions(log: Log) -> dict[str, int]:
    """Each unlisted column that only numbers the rows of each list, with its top place."""
    data, group = log.settings, log.settings.group
    if not group or data.unlisted == "ignore":
        return {}
    keys = {table.key for table in log.source.tables}
    names = [n for n in log.source.own.columns if n not in {*log.features, *data.reserved, *keys}]
    head, _, starts = log.head([group, *names], ROWS).valid(lambda rows: list_starts(rows, group))
    sizes = sizes_of(starts, len(head))
    if len(sizes) == len(head) > 1:
        log.warn(
            f"Each of the first {len(head):,} rows has a {group!r} of its own, so there is nothing "
            "to rank within a list. Give --group a column that the rows of one list share."
        )
    if np.count_nonzero(sizes > 1) < LEAST_LISTS:
        return {}
    found, lists = {}, np.arange(len(sizes)).repeat(sizes)
    for name in names:
        numbers = try_numbers(head, name)[0]
        known = np.isfinite(numbers)
        if known.mean() < DISTINCT or (top := numbers[known].min()) not in (0, 1):
            continue
        numbers = numbers[np.lexsort((numbers, lists))]
        steps = np.diff(numbers)[np.diff(lists) == 0]
        # Later pages start further down, and down-sampling leaves gaps.
        share = data.negatives_kept
        if (
            np.mean((steps >= 1) & (steps % 1 == 0)) >= DISTINCT
            and np.nanmean(steps) * DENSE * share <= 1
            and np.mean(numbers[starts] == top) >= share / 3
        ):
            found[name] = int(top)
    return found


def list_seconds(log: Log, time: str | None) -> float:
    """How long the longer lists last, from their first row to their last.

    What a later row says of the past, against the rest of its list, gives away earlier labels.
    """
    if not (time and (group := log.settings.group)):
        return 0.0
    form = log.time_form(time)
    rows = log.head([*{group, time}], ROWS)
    times, starts = rows.valid(lambda rows: (form.read(rows), list_starts(rows, group)))[2]
    if not len(times):
        return 0.0
    lasted = np.fmax.reduceat(times, starts) - np.fmin.reduceat(times, starts)
    return float(np.quantile(np.nan_to_num(lasted), LASTING))


def is_graded(label: LabelCounter, data: DataSettings) -> bool:
    """Whether a label of lists holds a few small whole numbers, and no setting says otherwise."""
    given = data.labels[label.name]
    free = not given.positive and "kind" not in given.model_fields_set
    return bool(data.group) and free and label.holds_grades(skip=data.bad_rows == "skip")


def with_kinds(data: DataSettings, outcomes: Sequence[Outcome]) -> DataSettings:
    """The settings, with each label that was taken for grades as an amount."""
    graded = {
        o.name: (data.outcomes or {}).get(o.name, given).model_copy(update={"kind": o.kind})
        for o, given in zip(outcomes, data.labels.values(), strict=True)
        if o.kind != given.kind
    }
    return data.model_copy(update={"outcomes": {**(data.outcomes or {}), **graded} or None})


def guesses(
    group: str | None, tops: Mapping[str, int], outcomes: Sequence[Outcome], data: DataSettings
) -> list[str]:
    """Notes for the user on what `likely_group`, `positions` and `is_graded` found."""
    notes = [
        f"Taking {name!r} for the position, since it numbers the rows of each list: `rank` does "
        f"not ask for it, and scores every candidate as if it were {top}. If it is known before "
        f"ranking, pass {set_kind(name, 'numeric')}."
        for name, top in tops.items()
    ]
    if group:
        notes.append(
            f"The rows seem to be in lists, by {group!r}. To learn to rank within each, pass "
            f"--group {shlex.quote(group)}."
        )
    return notes + [
        f"Taking the label {outcome.name!r} for grades, since it holds a few small whole numbers. "
        "A prediction is a row's mean grade."
        for outcome in outcomes
        if outcome.kind != data.labels[outcome.name].kind
    ]
