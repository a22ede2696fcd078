"""Counting each column's missing cells and distinct values over a whole log."""

from collections.abc import Sequence
from typing import Any

from deepcross.data.batch import RowError
from deepcross.derive.spec import EventsSpec
from deepcross.errors import DeepcrossError
from deepcross.features.counter import Counter
from deepcross.features.kinds.base import Column
from deepcross.prepare.log import Log
from deepcross.scoring.outcomes import Outcome, observed

CAPACITY = 200_000


def census(
    log: Log, columns: Sequence[Column[Any]], outcomes: Sequence[Outcome], events: EventsSpec | None
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Each column's counts, and the first error in each column that would stop training."""
    counters = {column.name: Counter(CAPACITY) for column in columns}
    missing = dict.fromkeys(counters, 0)
    errors: dict[str, str] = {}
    try:
        log.check("reading labels", lambda batch: observed(outcomes, batch, log.settings))
    except DeepcrossError as error:
        errors[outcomes[0].name] = str(error).replace("\n", " ")
    for batch, _, _ in log.rows("counting values", list(counters), lambda batch: None, events):
        for column in columns:
            try:
                cells = column.form.shown(batch)
            except RowError as error:
                errors.setdefault(column.name, str(error).replace("\n", " "))
                cells = column.form.shown(batch.without(error.rows))
            missing[column.name] += cells.null_count
            counters[column.name].add(cells)
    counts = {
        name: {
            "missing": missing[name],
            "distinct": len(counter.totals() or ()),
            "exact": counter.exact,
        }
        for name, counter in counters.items()
    }
    return counts, list(errors.values())
