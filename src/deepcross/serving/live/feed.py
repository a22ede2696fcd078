"""One event table's share of the store's entries, on its way to whatever aggregates them."""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from deepcross.data import values
from deepcross.data.batch import IN_MEMORY, Batch
from deepcross.data.joined import JoinPlanner, Joins, Step, narrowed
from deepcross.errors import DeepcrossError, warn
from deepcross.serving.records import Rows
from deepcross.serving.store import EVENTS

MOST_WAITING = 1000
"""Entries are added together, which is far quicker than one by one."""


class Waiting(NamedTuple):
    kind: str
    body: Any
    earliest: float
    """No event of it is older, in epoch microseconds."""


class Feed(ABC):
    """`reads` are the columns of an event that matter, its time first. A join may supply some."""

    def __init__(self, reads: Sequence[str], joins: Joins) -> None:
        self.reads, self._joins = reads, replace(joins, offered=True)
        self.cursor = 0
        """The id of the last entry that it was offered."""
        self.lock = threading.RLock()
        self._waiting = deque[Waiting]()

    @abstractmethod
    def times(self, batch: Batch) -> np.ndarray:
        """The events' times, in microseconds. An invalid cell of any column raises `RowError`."""

    @abstractmethod
    def add(self, kind: str, batch: Batch) -> None:
        """Count events, impressions or feedback. If a cell is invalid, raise and count none."""

    def offer(self, kind: str, body: Any) -> None:
        earliest = -np.inf if kind == EVENTS else min(body["rows"][body["time"]], default=np.inf)
        self._waiting.append(Waiting(kind, body, earliest))
        if len(self._waiting) >= MOST_WAITING:
            self.flush()

    def flush(self, before: float = np.inf) -> None:
        """Add what is waiting, if any of it happened before that time."""
        if not any(each.earliest < before for each in self._waiting.copy()):
            return
        with self.lock:
            taken, groups = self._waiting.copy(), defaultdict[tuple[Any, ...], Rows](Rows)
            for kind, body, _ in taken:
                # Some entries may bring a column that others get from a join.
                names = body if kind == EVENTS else body["shared"] | body["rows"]
                rows = groups[kind, *(name in names for name in self.reads)]
                if kind == EVENTS:
                    rows.add(body)
                else:
                    rows.add_impressions(body, self.reads[0])
            for (kind, *_), rows in groups.items():
                if rows.size:
                    self._add_valid(kind, rows)
            # Only now, so that a request which needs them waits for the lock.
            for _ in taken:
                self._waiting.popleft()

    def sources(self, columns: Sequence[str]) -> tuple[list[str], list[Step]]:
        """For events with these columns: those that they must have, and the joins to make."""
        return narrowed(JoinPlanner(self._joins, self.reads).steps(columns, IN_MEMORY), self.reads)

    def batch(self, rows: Rows) -> Batch:
        own, steps = self.sources(list(rows.columns))
        batch = Batch({name: rows.array(name) for name in own})
        for table, key, names in steps:
            batch = batch.with_batch(table.joined(names, table.find(values.ids(batch, key))))
        return batch

    def _add_valid(self, kind: str, rows: Rows) -> None:
        """Another model may have accepted a cell that this one cannot read."""
        valid = 0
        with suppress(DeepcrossError):
            valid = len(self.batch(rows).sound(lambda batch: self.add(kind, batch))[0])
        if valid < rows.size:
            warn("The store has events that this model cannot read. They are left out.")
