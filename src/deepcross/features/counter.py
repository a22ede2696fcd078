"""Counting the values of a column in bounded memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Counter:
    """Counts values exactly up to `capacity` distinct ones, and keeps the frequent ones beyond.

    This is Space-Saving (Metwally et al., 2005) in batches. A value that enters after others were
    dropped may have been among them, so it is ranked as if it had the highest dropped rank too.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.floor = 0
        self._parts: list[pa.Table] = []
        self._waiting = 0

    @property
    def exact(self) -> bool:
        return self.floor == 0

    def add(self, values: pa.Array, times: np.ndarray | None = None) -> None:
        """Count every value that is not null, or every item of lists: once, or so many `times`."""
        if pa.types.is_list(values.type):
            times = times if times is None else times.repeat(values.value_lengths().fill_null(0))
            values = values.flatten()
        if not pa.types.is_dictionary(values.type):
            values = values.dictionary_encode()
        times = times if times is None else times[np.asarray(values.is_valid())]
        counts = np.bincount(values.indices.drop_null(), times, len(values.dictionary))
        counts = counts.astype(np.int64, copy=False)
        slack = np.full(len(counts), self.floor)
        part = pa.table({"value": values.dictionary, "count": counts, "slack": slack})
        self._append(part if counts.all() else part.filter(counts > 0))

    def merge(self, other: "Counter") -> None:
        self.floor = max(self.floor, other.floor)
        for part in other._parts:
            self._append(part)

    def totals(self) -> pa.Table | None:
        """`value` and `count`, commonest first, in an order that the batches do not affect."""
        if not self._parts:
            return None
        self._compact()
        return self._parts[0].sort_by([("count", "descending"), ("value", "ascending")])

    def _append(self, part: pa.Table) -> None:
        self._parts.append(part)
        self._waiting += len(part)
        # Compacting only once the backlog matches the totals keeps the cost per value constant.
        if self._waiting > max(len(self._parts[0]), 50_000):
            self._compact()

    def _compact(self) -> None:
        grouped = pa.concat_tables(self._parts).group_by("value", use_threads=False)
        totals = grouped.aggregate([("count", "sum"), ("slack", "min")])
        totals = totals.rename_columns({"count_sum": "count", "slack_min": "slack"})
        if len(totals) > self.capacity:
            ranks = pc.add(totals["count"], totals["slack"]).to_numpy()
            order = np.argpartition(-ranks, self.capacity)
            self.floor = max(self.floor, int(ranks[order[self.capacity]]))
            totals = totals.take(np.sort(order[: self.capacity]))
        self._parts, self._waiting = [totals], 0
