"""Event tables as the user gives them: opened, checked, and parsed into the columns in use."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from deepcross.data import values
from deepcross.data.batch import IN_MEMORY, Batch
from deepcross.data.joined import Joined, Joins
from deepcross.data.labels import SKIP
from deepcross.data.places.fetched import is_pipe
from deepcross.data.source import ONCE, Data, Passes
from deepcross.data.spelling import plain
from deepcross.derive.aggregator import TIME
from deepcross.derive.hashes import hash_column
from deepcross.derive.sorting import Sorted
from deepcross.derive.spec import MICRO, Role, TableSpec, TimeColumn
from deepcross.errors import DeepcrossError, warn
from deepcross.settings import DataSettings
from deepcross.storage.stores import shown_name

T = TypeVar("T")


class EventTable:
    """The rows of one table, with any columns that the joined tables add to them.

    The columns in `expect` must exist. Those and the `optional` ones keep the spelling given here.
    """

    def __init__(
        self,
        name: str,
        data: Data,
        settings: DataSettings,
        joins: Joins,
        expect: Sequence[str] = (),
        optional: Sequence[str] = (),
        passes: Passes = ONCE,
    ) -> None:
        self.name, self._skips, self._scratch = name, settings.bad_rows == "skip", passes.scratch
        # Events may well name an item that has left the catalogue, so that is not worth a warning.
        joins = replace(joins, offered=True, tell=lambda lacking: None)
        form = settings.model_copy(update={"label": None, "time": None})
        opened = partial(Joined, expect=expect, optional=optional, saved=True, passes=passes)
        try:
            self.source = opened(data, form, joins)
        except DeepcrossError:
            # `data.columns` suits the log's own past, but another table has a header of its own.
            if not (form.columns and isinstance(data, list)) or any(map(is_pipe, data)):
                raise
            self.source = opened(data, form.model_copy(update={"columns": None}), joins)
        self.origin = f"the events {name!r}" if self.source.name == IN_MEMORY else self.source.name
        for path in (path for path, count in Counter(self.source.own.paths).items() if count > 1):
            raise DeepcrossError(
                f"The events {name!r} have {shown_name(path)} twice, which would count each of "
                "its events twice.\nGive each file once."
            )
        self._parsed: tuple[set[Role], Sorted] | None = None
        self.skipped = 0
        """How many invalid rows the last pass left out."""

    def batches(
        self, columns: Sequence[str], read: Callable[[Batch], T]
    ) -> Iterator[tuple[Batch, T]]:
        """Each batch's valid rows, and what `read` gives for them."""

        def skip(rows: int) -> None:
            self.skipped += rows

        self.skipped = 0
        for batch in self.source.batches(columns, skipped=skip if self._skips else None):
            batch = replace(batch, origin=self.origin) if batch.origin == IN_MEMORY else batch
            rows, _, found = batch.valid(read) if self._skips else (batch, None, read(batch))
            skip(len(batch) - len(rows))
            yield rows, found

    def parsed(self, spec: TableSpec) -> Sorted:
        """Its events in time order. They are read again only if `spec` needs further columns."""
        if not self._parsed or not self._parsed[0].issuperset(spec.roles):
            batches = self.batches(spec.reads, lambda batch: parse(spec, batch))
            folder = self._scratch and self._scratch.parent  # A trained model outlives its job.
            self._parsed = set(spec.roles), Sorted((rows for _, rows in batches), TIME, folder)
            if self.skipped:
                warn(f"Invalid rows skipped in {self.origin} (data.bad_rows): {self.skipped:,}.")
        return self._parsed[1]

    def digest(self) -> str:
        source = self.source.own
        digests = [file.digest() for file in source.files] or [source.digest()]
        return " ".join(sorted(digest[:16] for digest in digests))


def parse(spec: TableSpec, batch: Batch) -> pa.RecordBatch:
    """Some events as the aggregator takes them. An invalid cell raises `RowError`."""
    cells = {TIME: event_times(spec.name, spec.time, batch)}
    for role in spec.roles:
        if role.form == "hash":
            cells[str(role)] = hash_column(batch, role.column)
        elif role.form == "text":
            cells[str(role)] = plain(values.ids(batch, role.column))
        else:
            cells[str(role)] = numbers_of(spec, batch, role.column)
    return pa.record_batch(cells)


def event_times(table: str, time: TimeColumn, batch: Batch) -> np.ndarray:
    setting = f"data.events.{table}.format"
    seconds = values.times(batch, time.name, time.timezone, time.format, time.era, setting)
    times = np.rint(seconds * MICRO)
    batch.refuse(np.isnan(times), time.name, "is the event's time", "Give it a time", SKIP)
    return times


def numbers_of(spec: TableSpec, batch: Batch, name: str) -> np.ndarray:
    """A label's or another column's numbers, NaN where blank."""
    if classes := spec.labels.get(name):
        return classes.read(batch, blanks=True).astype(np.float64)
    numbers, invalid = values.try_numbers(batch, name)
    batch.refuse(invalid, name, "is numeric", "Correct the row", SKIP)
    return numbers
