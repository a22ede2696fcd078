"""Taking up a new model or changed tables, while the old ones go on answering.

Each is watched and loaded by itself, so one that is bad, large or ever changing holds up no other.
"""

import asyncio
import copy
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, cast

import numpy as np

from deepcross.data.names import name_key, respell
from deepcross.data.tables import SideTable, in_join_order
from deepcross.derive.events import Events
from deepcross.derive.spec import MICRO, EventsSpec
from deepcross.errors import DeepcrossError, suggest, warn
from deepcross.scoring.manifest import damaged
from deepcross.scoring.predict import predict
from deepcross.scoring.scorer import Scorer
from deepcross.serving.app import Service
from deepcross.serving.clock import Clock, now_micros
from deepcross.serving.console import log
from deepcross.serving.live.follower import Follower
from deepcross.serving.records import LOG
from deepcross.serving.request import needed_columns
from deepcross.serving.store import Store
from deepcross.serving.watching import Watch, described, loss_of
from deepcross.settings import DataSettings
from deepcross.storage.stores import is_url

POLL_SECONDS = 0.25
"""Polling sees a change on a network drive, or to any link along the path. inotify does not."""


class Reloader:
    """`load` gives the model at `path`, without tables. The rest is from the flags."""

    def __init__(
        self,
        path: Path,
        load: Callable[[], Scorer],
        join: Mapping[str, str] | None = None,
        times: Collection[str] = (),
        events: Mapping[str, Sequence[str]] | None = None,
        store: Store | None = None,
    ) -> None:
        self._path, self._times, self._model = path, times, Watch([str(path)], load)
        self._tables = [Watch([d], partial(self._table, key, d)) for key, d in (join or {}).items()]
        self._events, self._store = events or {}, store
        self.follower: Follower | None = None
        # With a store, the files are only the start, and newer events come through it.
        files = [] if store else [name for names in self._events.values() for name in names]
        self._event_files = Watch(files, lambda: True)
        self._watches = [self._model, *self._tables, self._event_files]
        self._served: dict[Watch, SideTable] = {}
        self._untried = set[Watch]()
        self._held_back = set[Watch]()
        """Tables that have lost too much to be taken up unasked."""
        self.insisted = False
        """Set by SIGHUP, which asks for them."""

    def ready(self) -> Scorer:
        """The first model, with its tables."""
        self._scorer = self._model.candidate = self._model.load()
        for watch in self._tables:
            watch.candidate = watch.load()
        self._take_up(self._watches)
        known = [*(self._scorer.manifest.data.events or ())]
        for name in (name for name in self._events if name not in known):
            hint = suggest(name, known) if known else "It was trained without --events."
            raise DeepcrossError(f"The model has no event table {name!r}. {hint}")
        names = [name for table in self._served.values() for name in table.names]
        for name in (n for n in self._times if name_key(n) not in map(name_key, names)):
            hint = suggest(name, names) if names else "A request's own columns need no --times."
            raise DeepcrossError(f"--times {name} is no column of a joined table. {hint}")
        return self._scorer

    async def follow(self, service: Service) -> None:
        while True:
            looking = asyncio.create_task(self.look(service))
            while not looking.done():
                await asyncio.sleep(POLL_SECONDS)
                since = min(watch.pending_since for watch in self._watches)
                service.metrics.pending.set(max(0, time.monotonic() - since))
            await looking

    async def look(self, service: Service) -> None:
        old = self._scorer
        for watch, error in (await asyncio.to_thread(self._reload)).items():
            if watch.error != error or watch.candidate is None:
                service.metrics.reload_failures.inc()
                log(f"warning: still serving {self._scorer.manifest.model_id}: {error}")
            watch.error = error
        if (new := self._scorer) is not old:
            service.take_up(new, self.follower)
            now, then = new.manifest.model_id, old.manifest.model_id
            sizes = ", ".join(f"{t.size:,} rows of {t.name}" for t in new.joins.tables)
            change = f"with {sizes}" if sizes and now == then else f"in place of {then}"
            log(f"serving {now}, {change}")
            if added := needed_columns(new) - needed_columns(old):
                warn(f"Requests now also need the columns {', '.join(map(repr, sorted(added)))}.")
        service.metrics.stale.set(any(watch.error for watch in self._watches))

    def _reload(self) -> dict[Watch, str]:
        """Load what has changed, and take up as much as fits together. Gives the new errors."""
        errors = {}
        changed = [watch for watch in self._watches if watch.has_changed()]
        if self._model in changed:
            changed += [watch for watch in self._tables if is_url(watch.names[0])]
        for watch in changed:
            self._held_back.discard(watch)
            try:
                watch.read(atomic=watch in self._tables)
                self._check_whole(watch)
                self._untried.add(watch)
            except DeepcrossError as error:
                errors[watch] = str(error)
        loaded = [watch for watch in self._watches if watch.candidate is not None]
        if self.insisted:
            self._untried |= self._held_back
            self._held_back, self.insisted = set(), False
        usable = [w for w in loaded if w not in self._held_back and not self._is_settling(w)]
        if self._untried.isdisjoint(usable):
            return errors
        self._untried -= {*usable}
        # What was refused is tried again too: a new model and a new table may need each other.
        for chosen in (c for size in range(len(usable), 0, -1) for c in combinations(usable, size)):
            try:
                self._take_up(chosen)
            except Exception as error:
                errors |= dict.fromkeys(chosen, described(error))
            else:
                return {watch: error for watch, error in errors.items() if watch not in chosen}
        return errors

    def _is_settling(self, watch: Watch) -> bool:
        return watch in self._tables and watch.is_settling(self._served[watch])

    def _check_whole(self, watch: Watch) -> None:
        if watch in self._tables and watch.candidate:
            used = [*self._scorer.inputs, *self._scorer.keys, *self._times]
            if loss := loss_of(watch.candidate, self._served[watch], used):
                self._held_back.add(watch)
                raise DeepcrossError(f"{loss}\nIf that is meant, send the server SIGHUP.")

    def _table(self, key: str, data: str) -> SideTable:
        return SideTable(key, data, self._scorer.manifest.data)

    def _take_up(self, chosen: Sequence[Watch]) -> None:
        """Serve these candidates, after a first call that pays for the imports and indexes."""
        tables = {w: w.candidate if w in chosen else self._served[w] for w in self._tables}
        scorer = self._model.candidate if self._model in chosen else self._scorer
        if self._model in chosen:
            # A copy shares the rows, but not what the old model has cached on them.
            tables = {watch: copy.copy(table) for watch, table in tables.items()}
        ordered = in_join_order(list(tables.values()))
        scorer = _with_tables(scorer, ordered)
        _prepare_tables(scorer)
        follower = None
        if self._store:
            follower = Follower(scorer, self._events, self._store, self.follower)
        elif spec := scorer.manifest.events:
            kept = self._scorer.events if self._event_files not in chosen else None
            scorer.events = kept if kept and kept.spec == spec else self._read_events(scorer)
        if not follower and scorer.manifest.recommender:
            from deepcross.serving.live.recommender import attach  # It needs torch.

            old = self._scorer.recommender if self._event_files not in chosen else None
            attach(scorer, self._events.get(LOG), old, live=False)
        if not np.isfinite(predict(scorer, [_trial_row(scorer)], {}).predictions).all():
            raise damaged(self._path, "its scores are not numbers")
        self._scorer, self._served, self.follower = scorer, tables, follower
        for watch in chosen:
            watch.candidate, watch.error, watch.pending_since = None, None, math.inf

    def _read_events(self, scorer: Scorer) -> Events:
        """Without a store, the files are all that there is, as they are for `predict`."""
        manifest = scorer.manifest
        given = manifest.settings["data"]["events"]
        tables = {name: table | {"data": self._events.get(name)} for name, table in given.items()}
        settings = DataSettings.parse(manifest.settings["data"] | {"events": tables}, "data")
        joins = replace(scorer.joins, trained=manifest.joins)
        events = Events.read_from(cast(EventsSpec, manifest.events), settings, joins)
        events.check_given()
        for coverage in events.coverage.values():
            coverage.otherwise = "To send them as they happen, serve with --store store.db."
        return events


def _trial_row(scorer: Scorer) -> dict[str, Any]:
    """All blank, but for its list and a time at which the events can be read."""
    row: dict[str, Any] = dict.fromkeys(needed_columns(scorer))
    row |= {scorer.group: "trial"} if scorer.group else {}
    if events := scorer.events:
        micros = min([now_micros(), *(each.last for each in events.coverage.values())])
        row[events.spec.time.name] = Clock(scorer).spelt(micros / MICRO)
    return row


def _with_tables(scorer: Scorer, tables: Sequence[SideTable]) -> Scorer:
    """Unlike `copy.copy`, it keeps the scorer's caches, so no old table is encoded again."""
    other = object.__new__(type(scorer))
    joins = replace(scorer.joins, tables=tables, tell=lambda lacking: None)
    vars(other).update(vars(scorer), joins=joins, origins={})
    return other


def _prepare_tables(scorer: Scorer) -> None:
    """Encode every row now. A table that would make some requests fail is refused as a whole."""
    used = [name for name in scorer.columns if name not in scorer.constants]
    needed, trained = needed_columns(scorer), {join.key: join for join in scorer.manifest.joins}
    for table, key in zip(scorer.joins.tables, scorer.keys, strict=True):
        for name in sorted(needed.intersection(trained[key].columns if key in trained else ())):
            raise DeepcrossError(
                f"There is no column {name!r} in {table.name}, which the model needs.\n"
                f"Training had it from {trained[key].option}."
            )
        theirs = dict(zip(respell(table.names, used), table.names, strict=True))
        for cell in ("", -1):
            table.find_exactly([cell])
        for given in (theirs, theirs | {key: table.key}):
            if names := {name: given[name] for name in used if name in given}:
                scorer.from_table(table, names, np.arange(table.size))
