"""A model's event tables, and how they catch up with the store."""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic_core import from_json

from deepcross.derive.events import Events
from deepcross.derive.spec import TableSpec
from deepcross.derive.tables import EventTable
from deepcross.scoring.scorer import Scorer
from deepcross.serving.live import snapshots
from deepcross.serving.live.feed import Feed
from deepcross.serving.live.table import LiveTable
from deepcross.serving.records import LOG
from deepcross.serving.store import EVENTS, Entry, Store, StoreError

SNAPSHOT_ROWS, SNAPSHOT_SECONDS = 500_000, 3600
"""A table is saved after so many events, or so long, whichever comes first."""


class Follower:
    """Fills in `scorer.events`. A table of the follower `before` is kept if its features are."""

    def __init__(
        self,
        scorer: Scorer,
        files: Mapping[str, Sequence[str]],
        store: Store,
        before: "Follower | None" = None,
    ) -> None:
        self._store, self._lock, self._saved = (
            store,
            threading.Lock(),
            dict[str, tuple[int, float]](),
        )
        self.feeds: dict[str, Feed] = {}
        self.paths: dict[str, list[str]] = {}
        """The files that each table started from."""
        self._unrestored: list[LiveTable] = []
        if spec := scorer.manifest.events:
            scorer.events = Events(spec)
            for table in spec.tables:
                live = self._table(scorer, table, files.get(table.name), before)
                self.feeds[table.name] = scorer.events.states[table.name] = live
        if scorer.manifest.recommender:
            from deepcross.serving.live.recommender import LiveLog  # It needs torch.

            self.feeds[LOG] = LiveLog(scorer, files.get(LOG), before and before.feeds.get(LOG))
            self.paths[LOG] = list(map(str, scorer.recommender.log.paths))
        with suppress(StoreError):  # Ranking goes on, and catches up when the store is back.
            self.catch_up()

    def _table(
        self,
        scorer: Scorer,
        spec: TableSpec,
        files: Sequence[str] | None,
        before: "Follower | None",
    ) -> LiveTable:
        name, joins = spec.name, replace(scorer.joins, trained=scorer.manifest.joins)
        table, old = LiveTable(spec, joins), before.feeds.get(name) if before else None
        if before and isinstance(old, LiveTable) and old.rules == table.rules:
            with before._lock:
                table.restore(old.state())
            table.files, table.unsaved = old.files, old.unsaved
            self.paths[name], self._saved[name] = before.paths[name], before._saved[name]
            self._unrestored += [table] if old in before._unrestored else []
            return table
        self.paths[name], self._saved[name] = [], (0, time.monotonic())
        if files:
            source = EventTable(name, files, scorer.manifest.data, joins, spec.reads)
            table.load(source.parsed(spec))
            self.paths[name] = list(map(str, source.source.paths))
        self._unrestored.append(table)
        return table

    def catch_up(self) -> None:
        """Offer the tables every entry that the store has."""
        if not self.feeds:
            return
        with self._lock:
            while self._unrestored:
                if state := snapshots.load(self._store, self._unrestored[-1].digest):
                    self._unrestored[-1].restore(state)
                self._unrestored.pop()
            for entry in self._store.entries(min(feed.cursor for feed in self.feeds.values())):
                self._offer(entry)

    def _offer(self, entry: Entry) -> None:
        kind, name = entry.kind, LOG
        if kind.startswith(EVENTS):
            kind, name = EVENTS, kind.removeprefix(EVENTS)
        if (feed := self.feeds.get(name)) and entry.id > feed.cursor:
            feed.offer(kind, from_json(entry.body))
        for feed in self.feeds.values():
            feed.cursor = max(feed.cursor, entry.id)

    def save(self) -> None:
        """Add what is waiting, and write the snapshots that are due."""
        for name, table in self.feeds.items():
            table.flush()
            if not isinstance(table, LiveTable) or self._unrestored:
                continue
            known, when = self._saved[name]
            overdue = time.monotonic() - when > min(SNAPSHOT_SECONDS, self._store.retention / 4)
            if overdue or table.unsaved >= SNAPSHOT_ROWS:
                cursor, table.unsaved = snapshots.header_of(self._store, table.digest)["cursor"], 0
                self._saved[name] = cursor, time.monotonic()
                if cursor <= known and table.cursor:  # Or else another worker has just saved it.
                    with self._lock:
                        state = table.state()
                    snapshots.save(self._store, table.digest, state)
                    self._saved[name] = state.cursor, time.monotonic()
