"""Grouping rows by a column, for `evaluate --group` and `evaluate --by`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.data import values
from deepcross.data.batch import Batch, RowError
from deepcross.data.times import era_of
from deepcross.data.zones import DAY, offsets_at
from deepcross.errors import DeepcrossError
from deepcross.features.forms import Times
from deepcross.metrics.groups import NO_GROUP
from deepcross.scoring.outcome_metrics import OutcomeMetrics, Scored
from deepcross.scoring.scorer import Scorer

MAX_BY_VALUES = 1000


class Numbering:
    """Gives each value of a column an integer code, the same in every batch."""

    def __init__(self) -> None:
        self.numbers: dict[str | None, int] = {None: NO_GROUP}

    def __call__(self, cells: pa.DictionaryArray) -> np.ndarray:
        distinct, numbers = [*cells.dictionary.to_pylist(), None], self.numbers
        found = np.array([numbers.setdefault(value, len(numbers)) for value in distinct])
        return found[cells.indices.fill_null(len(cells.dictionary)).to_numpy()]


class Breakdown:
    """The metrics for each value of a column, or for each day of a column of times."""

    def __init__(self, scorer: Scorer, column: str, metrics: Callable[[], OutcomeMetrics]) -> None:
        self._scorer, self._column = scorer, column
        self._values, self._each = Numbering(), defaultdict[int, OutcomeMetrics](metrics)
        self._times: Times | None = None

    def add(self, batch: Batch, rows: Scored) -> None:
        if len(self._values.numbers) == 1:  # The first values show what the column holds.
            self._times = _as_times(self._scorer, batch, self._column)
        cells = _days(self._times, batch) if self._times else values.ids(batch, self._column)
        numbers = self._values(cells)
        if len(self._values.numbers) - 1 > MAX_BY_VALUES:
            raise DeepcrossError(
                f"--by takes a column of at most {MAX_BY_VALUES:,} "
                f"{'days' if self._times else 'values'}, but {self._column!r} has more.\n"
                "Choose a coarser column, or pass it as --group for the AUC within its values."
            )
        for number, members in members_of(numbers):
            self._each[number].add(rows.take(members))

    def results(self, ranking_only: bool) -> list[dict[str, Any]]:
        """Days come in order, and other values commonest first."""
        found = [
            {"column": self._column, "value": value, **self._each[number].result(ranking_only)}
            for value, number in self._values.numbers.items()
            if number in self._each
        ]
        found.sort(key=lambda entry: entry["value"] or "")
        return found if self._times else sorted(found, key=lambda entry: -entry["rows"])


def members_of(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct number, with its positions."""
    order = np.argsort(numbers, kind="stable")
    present, starts = np.unique(numbers[order], return_index=True)
    return zip(present.tolist(), np.split(order, starts[1:]), strict=True)


def _as_times(scorer: Scorer, batch: Batch, name: str) -> Times | None:
    """How to read a column that is a time to the model, or that plainly holds dates."""
    if name in scorer.by_name and isinstance(form := scorer.by_name[name].form, Times):
        return form
    data = scorer.manifest.data
    if name != data.time and not values.looks_like_times(batch, name):
        return None
    pattern = scorer.manifest.settings["features"].get(name, {}).get("format")
    form = Times(name, data.timezone, pattern, era_of(batch, name, data.timezone, pattern))
    try:
        form.read(batch)
    except RowError:  # Dates such as 03/04/2024 still serve as plain values.
        return None
    return form


def _days(times: Times, batch: Batch) -> pa.DictionaryArray:
    seconds = times.read(batch)
    days = pa.array((seconds + offsets_at(seconds, times.timezone)) // DAY, from_pandas=True)
    return days.cast(pa.int32()).cast(pa.date32()).cast(pa.string()).dictionary_encode()
