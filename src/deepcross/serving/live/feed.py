"""The way from the store's entries to whatever aggregates an event table."""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from deepcross.data.batch import IN_MEMORY, Batch
from deepcross.data.joined import JoinPlanner, Joins, Step, joined_to, narrowed
from deepcross.errors import DeepcrossError, warn
from deepcross.serving.records import Record, Rows
from deepcross.serving.store import EVENTS, RANKING, Entry, Store
from deepcross.settings.events import LOG

MOST_WAITING = 1000
"""Entries are added together, which is far quicker than one by one."""


class Waiting(NamedTuple):
    id: int
    kind: str
    record: Record
    earliest: float
    """No event of it is older, in epoch microseconds."""


class Feed(ABC):
    """One event table. It `reads` its `time` and these `columns`, of which joins may add some."""

    counts_impressions = True

    def __init__(self, name: str, time: str | None, columns: Sequence[str], joins: Joins) -> None:
        self.name, self.time, self._joins = name, time, replace(joins, offered=True)
        self.reads = list(dict.fromkeys([*filter(None, [time]), *columns]))
        self.paths: list[Any] = []
        """The files that it started from."""
        self.cursor = 0
        """The id of the last entry that it was offered."""
        self._lock, self._waiting = threading.RLock(), deque[Waiting]()

    @abstractmethod
    def times(self, batch: Batch) -> np.ndarray:
        """The events' times, in microseconds. An invalid cell of any column raises `RowError`."""

    @abstractmethod
    def add(self, kind: str, batch: Batch) -> None:
        """Count events, impressions or feedback. If a cell is invalid, raise and count none."""

    def resume(self, store: Store) -> None:  # noqa: B027
        """Take up any snapshot, before the first entry."""

    def offer(self, entry: Entry) -> None:
        """Entries must come in order, and from one thread at a time."""
        served = self.name == LOG and not entry.kind.startswith(EVENTS)
        served &= self.counts_impressions or entry.kind != RANKING
        if entry.id > self.cursor and (served or entry.kind == EVENTS + self.name):
            record: Record = from_json(entry.body)
            earliest = min(record["rows"][record["time"]], default=np.inf) if served else -np.inf
            self._waiting.append(Waiting(entry.id, entry.kind, record, earliest))
        self.cursor = max(self.cursor, entry.id)
        if len(self._waiting) >= MOST_WAITING:
            self.flush()

    def needs_flush(self, before: float) -> bool:
        """Whether anything that is waiting may have happened before that time."""
        return any(each.earliest < before for each in self._waiting.copy())

    def flush(self) -> int:
        """Add what is waiting. Gives the id of the last entry that the table now reflects."""
        with self._lock:
            cursor, taken = self.cursor, self._waiting.copy()
            groups = defaultdict[tuple[Any, ...], Rows](Rows)
            for _, kind, record, _ in taken:
                # Some entries may bring a column that others get from a join.
                names = record.get("shared", {}) | record["rows"]
                group = kind, *(name in names for name in self.reads)
                # Without a time, the entries' order is all that there is.
                groups[group if self.time else (EVENTS,)].add(record, self.time)
            for (kind, *_), rows in groups.items():
                self._add_valid(kind, rows)
            # Only now, so that a request which needs them waits for the lock.
            for _ in taken:
                cursor = max(cursor, self._waiting.popleft().id)
            return cursor

    def sources(self, columns: Sequence[str]) -> tuple[list[str], list[Step]]:
        """For events with these columns: those that they must have, and the joins to make."""
        return narrowed(JoinPlanner(self._joins, self.reads).steps(columns, IN_MEMORY), self.reads)

    def batch(self, rows: Rows) -> Batch:
        own, steps = self.sources(list(rows.columns))
        return joined_to(Batch({name: rows.array(name) for name in own}), steps)[0]

    def _add_valid(self, kind: str, rows: Rows) -> None:
        """Another model may have accepted a cell that this one cannot read."""
        valid = 0
        with suppress(DeepcrossError):
            valid = rows.size and len(self.batch(rows).valid(lambda b: self.add(kind, b))[0])
        if valid < rows.size:
            warn("The store has events that this model cannot read. They are left out.")


class Follower:
    """A model's feeds, which read the store together."""

    def __init__(self, feeds: Sequence[Feed] = ()) -> None:
        self.feeds, self._lock = {feed.name: feed for feed in feeds}, threading.Lock()

    def catch_up(self, store: Store) -> None:
        """Offer the feeds every entry that the store has."""
        if not (feeds := self.feeds.values()):
            return
        with self._lock:
            for feed in (feed for feed in feeds if not feed.cursor):
                feed.resume(store)
            for entry in store.entries(min(feed.cursor for feed in feeds)):
                for feed in feeds:
                    feed.offer(entry)
