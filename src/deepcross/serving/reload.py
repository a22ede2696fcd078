"""Taking up a new model or changed tables, while the old ones go on answering.

Each is watched and loaded by itself, so one that is bad, large or ever changing holds up no other.
"""

import asyncio
import copy
import time
from collections.abc import Collection
from functools import partial
from itertools import combinations

from deepcross.data.tables import SideTable
from deepcross.errors import DeepcrossError, warn
from deepcross.scoring.scorer import Scorer
from deepcross.serving.app import Service
from deepcross.serving.console import log
from deepcross.serving.live.feed import Follower
from deepcross.serving.loading import Setup, assembled
from deepcross.serving.request import needed_columns
from deepcross.serving.store import open_store
from deepcross.serving.watching import TableWatch, Watch, described
from deepcross.storage.stores import is_url

POLL_SECONDS = 0.25
"""Polling sees a change on a network drive, or to any link along the path. inotify does not."""


class Reloader:
    """Loads the first model into its `service`, and later ones when it looks."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._model = setup, Watch([str(setup.path)], partial(setup.load, setup.path))
        self._store = open_store(setup.store, setup.retention) if setup.store else None
        settings = self._model.first().manifest.data
        self._tables = [
            TableWatch(data, partial(SideTable, key, data, settings), self._used)
            for key, data in setup.join.items()
        ]
        # With a store, the files are only the start, and newer events come through it.
        files = [] if self._store else [name for names in setup.events.values() for name in names]
        self._events = Watch(files, lambda: True)
        self._watches = [self._model, *self._tables, self._events]
        for watch in self._watches[1:]:
            watch.first()
        self.service = Service(*self._take_up(self._watches, first=True), self._store, setup.times)
        setup.check(self.service.scorer)

    def insist(self) -> None:
        """Take up any table that was held back for what it has lost."""
        for watch in self._tables:
            watch.held_back = False

    async def follow(self) -> None:
        while True:
            looking = asyncio.create_task(self.look())
            while not looking.done():
                await asyncio.sleep(POLL_SECONDS)
                since = min(watch.pending_since for watch in self._watches)
                self.service.metrics.pending.set(max(0, time.monotonic() - since))
            await looking

    async def look(self) -> None:
        service, old = self.service, self.service.scorer
        taken, errors = await asyncio.to_thread(self._reload)
        if taken:
            service.take_up(*taken)
            now, then = taken[0].manifest.model_id, old.manifest.model_id
            sizes = ", ".join(f"{t.size:,} rows of {t.name}" for t in taken[0].joins.tables)
            change = f"with {sizes}" if sizes and now == then else f"in place of {then}"
            log(f"serving {now}, {change}")
            if added := needed_columns(taken[0]) - needed_columns(old):
                warn(f"Requests now also need the columns {', '.join(map(repr, sorted(added)))}.")
        for watch, error in errors.items():
            if watch.error != error or watch.candidate is None:
                service.metrics.reload_failures.inc()
                log(f"warning: still serving {service.scorer.manifest.model_id}: {error}")
            watch.error = error
        service.metrics.stale.set(any(watch.error for watch in self._watches))

    def _reload(self) -> tuple[tuple[Scorer, Follower] | None, dict[Watch, str]]:
        """Load what has changed, and take up as much as fits together. Gives any new errors too."""
        errors = {}
        changed = [watch for watch in self._watches if watch.has_changed()]
        if self._model in changed:
            changed += [watch for watch in self._tables if is_url(watch.names[0])]
        for watch in changed:
            try:
                watch.read()
            except DeepcrossError as error:
                errors[watch] = str(error)
        usable = [watch for watch in self._watches if watch.is_usable()]
        if all(watch.tried for watch in usable):
            return None, errors
        for watch in usable:
            watch.tried = True
        # What was refused is tried again too: a new model and a new table may need each other.
        for chosen in (c for size in range(len(usable), 0, -1) for c in combinations(usable, size)):
            try:
                return self._take_up(chosen), {w: e for w, e in errors.items() if w not in chosen}
            except Exception as error:
                errors |= dict.fromkeys(chosen, described(error))
        return None, errors

    def _take_up(self, chosen: Collection[Watch], first: bool = False) -> tuple[Scorer, Follower]:
        parts = {w: w.candidate if w in chosen else w.served for w in self._watches}
        if self._model in chosen:
            # A copy shares the rows, but not what the old model has cached on them.
            parts |= {watch: copy.copy(parts[watch]) for watch in self._tables}
        old = None if first or self._events in chosen else self.service.served
        tables = [parts[watch] for watch in self._tables]
        taken = assembled(self._setup, parts[self._model], tables, self._store, old)
        for watch, part in (parts | {self._model: taken[0]}).items():
            watch.served = part
        for watch in chosen:
            watch.taken_up()
        return taken

    def _used(self) -> list[str]:
        return [*self.service.scorer.inputs, *self.service.scorer.keys, *self._setup.times]
