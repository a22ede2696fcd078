"""Putting a model together with its tables and events, and trying it before it is served."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from deepcross.data.names import name_key, respell
from deepcross.data.source import Passes
from deepcross.data.tables import SideTable, in_join_order
from deepcross.derive.events import Events, suggest_table
from deepcross.derive.spec import MICRO, EventsSpec
from deepcross.derive.tables import EventTable
from deepcross.errors import DeepcrossError, suggest
from deepcross.scoring.manifest import damaged
from deepcross.scoring.predict import predict
from deepcross.scoring.scorer import Scorer
from deepcross.serving.clock import Clock
from deepcross.serving.live.feed import Feed, Follower
from deepcross.serving.live.table import LiveTable
from deepcross.serving.request import needed_columns
from deepcross.serving.served import Served
from deepcross.serving.store import Store, StoreError
from deepcross.settings import DataSettings
from deepcross.settings.events import LOG


@dataclass(frozen=True)
class Setup:
    """The flags of `serve`. `load` gives the model at `path`, without tables."""

    path: Path
    load: Callable[[Path], Scorer]
    join: Mapping[str, str] = field(default_factory=dict)
    events: Mapping[str, Sequence[str]] = field(default_factory=dict)
    times: Sequence[str] = ()
    store: str | None = None
    retention: int = 7 * 86_400
    reload: bool = False
    threads: int | None = None

    def check(self, scorer: Scorer) -> None:
        known = [*(scorer.manifest.data.events or ())]
        for name in (name for name in self.events if name not in known):
            hint = suggest_table(name, known)
            raise DeepcrossError(f"The model has no event table {name!r}. {hint}")
        names = [name for table in scorer.joins.tables for name in table.names]
        for name in (n for n in self.times if name_key(n) not in map(name_key, names)):
            hint = suggest(name, names) if names else "A request's own columns need no --times."
            raise DeepcrossError(f"--times {name} is no column of a joined table. {hint}")


def assembled(
    setup: Setup, model: Scorer, tables: list[SideTable], store: Store | None, old: Served | None
) -> tuple[Scorer, Follower]:
    """It takes over the events of the `old` model, wherever their features are the same."""
    # Unlike `copy.copy`, this keeps the model's caches, so no old table is encoded again.
    scorer = object.__new__(type(model))
    joins = replace(model.joins, tables=in_join_order(tables), tell=lambda lacking: None)
    vars(scorer).update(vars(model), joins=joins, origins={})
    _prepare_tables(scorer)
    before, feeds = old.follower.feeds if old else {}, list[Feed]()
    if (spec := scorer.manifest.events) and store:
        feeds += _live_tables(scorer, spec, setup.events, before)
    elif spec:
        kept = old.scorer.events if old else None
        scorer.events = kept if kept and kept.spec == spec else _files(scorer, spec, setup.events)
    elif scorer.manifest.recommender:
        from deepcross.serving.live.recommender import LiveLog  # It needs torch.

        feeds += [LiveLog(scorer, setup.events.get(LOG), before.get(LOG), live=bool(store))]
    follower = Follower(feeds)
    if store:
        with suppress(StoreError):  # Ranking goes on, and catches up when the store is back.
            follower.catch_up(store)
    # The first call also pays for the imports and the indexes.
    if not np.isfinite(predict(scorer, [_trial_row(scorer)], {}).predictions).all():
        raise damaged(setup.path, "its scores are not numbers")
    return scorer, follower


def _prepare_tables(scorer: Scorer) -> None:
    """Encode every row now. A table that would make some requests fail is refused as a whole."""
    used = [name for name in scorer.columns if name not in scorer.constants]
    needed, trained = needed_columns(scorer), {join.key: join for join in scorer.manifest.joins}
    for table, key in zip(scorer.joins.tables, scorer.keys, strict=True):
        for name in sorted(needed.intersection(trained[key].columns if key in trained else ())):
            raise trained[key].lacking(name, table)
        theirs = dict(zip(respell(table.names, used), table.names, strict=True))
        for cell in ("", -1):
            table.find_exactly([cell])
        for given in (theirs, theirs | {key: table.key}):
            if names := {name: given[name] for name in used if name in given}:
                scorer.from_table(table, names, np.arange(table.size))


def _live_tables(
    scorer: Scorer, spec: EventsSpec, files: Mapping[str, Sequence[str]], before: dict[str, Feed]
) -> list[LiveTable]:
    joins = replace(scorer.joins, trained=scorer.manifest.joins)
    scorer.events, tables = Events(spec), [LiveTable(table, joins) for table in spec.tables]
    for table in tables:
        name, scorer.events.states[table.name] = table.name, table
        if isinstance(old := before.get(name), LiveTable) and old.rules == table.rules:
            table.follow(old)
        elif name in files:
            data, passes = scorer.manifest.data, Passes(hashed=True)
            table.load(EventTable(name, files[name], data, joins, table.reads, passes=passes))
    return tables


def _files(scorer: Scorer, spec: EventsSpec, files: Mapping[str, Sequence[str]]) -> Events:
    """Without a store, the files are all that there is, as they are for `predict`."""
    data = scorer.manifest.settings["data"]
    tables = {name: table | {"data": files.get(name)} for name, table in data["events"].items()}
    settings = DataSettings.parse(data | {"events": tables}, "data")
    events = Events.read_from(spec, settings, replace(scorer.joins, trained=scorer.manifest.joins))
    events.check_given()
    for coverage in events.coverage.values():
        coverage.otherwise = "To send them as they happen, serve with --store store.db."
    return events


def _trial_row(scorer: Scorer) -> dict[str, Any]:
    """All blank, but for its list and a time at which the events can be read."""
    row: dict[str, Any] = dict.fromkeys(needed_columns(scorer))
    row |= {scorer.group: "trial"} if scorer.group else {}
    if events := scorer.events:
        seconds = min([time.time(), *(each.last / MICRO for each in events.coverage.values())])
        row[events.spec.time.name] = Clock(scorer).spelt(seconds)
    return row
