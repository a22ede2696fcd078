"""Reading a log of positive events, and holding it with its users and items as codes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.labels import MOST_SKIPPED, may_skip
from deepcross.data.source import Data, Source
from deepcross.data.spelling import mask, plain
from deepcross.errors import DeepcrossError, warn
from deepcross.features.stages.columns import columns_of
from deepcross.retrieval.history import Events, History
from deepcross.retrieval.spec import Signal, Spec
from deepcross.runtime.progress import tracked
from deepcross.settings import DataSettings
from deepcross.settings.events import LOG


class Codes:
    """Numbers ids in the order in which they first come."""

    def __init__(self, ids: Sequence[str] = ()) -> None:
        self.ids = list(ids)
        self._codes = {each: code for code, each in enumerate(self.ids)}

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: pa.Array, add: bool = False) -> np.ndarray:
        """Each id's code, or -1 for a missing or unknown one. With `add`, none is unknown."""
        encoded = plain(ids).dictionary_encode()
        distinct = encoded.dictionary.to_pylist()
        if add:
            new = [each for each in distinct if each not in self._codes]
            self._codes.update(zip(new, range(len(self), len(self) + len(new)), strict=True))
            self.ids += new
        codes = np.array([*(self._codes.get(each, -1) for each in distinct), -1], np.int32)
        return codes[encoded.indices.fill_null(len(distinct)).to_numpy()]

    def spelt(self, codes: np.ndarray) -> list[str]:
        return [self.ids[code] for code in codes.tolist()]


@dataclass(frozen=True)
class Reader:
    """Turns batches into tables of `user`, `item`, `time`, each signal's level, and `weight`."""

    spec: Spec

    @property
    def needed(self) -> list[str]:
        return [self.spec.user, self.spec.item, *filter(None, [self.spec.time])]

    @property
    def columns(self) -> list[str]:
        return [*self.needed, *(signal.name for signal in self.spec.signals)]

    @cached_property
    def forms(self) -> dict[str, Any]:
        return {name: column.form for name, column in columns_of(self.spec.columns).items()}

    def parse(self, batch: Batch) -> pa.Table:
        """A row with no time is an error. One with no user or no item is left to the caller."""
        spec, times = self.spec, np.zeros(len(batch))
        if spec.time:
            times = self.forms[spec.time].read(batch)
            batch.refuse(np.isnan(times), spec.time, "is the event's time", "Give every row one")
        users, items = (plain(values.ids(batch, name)) for name in (spec.user, spec.item))
        levels = {str(at): self._levels(batch, each) for at, each in enumerate(spec.signals)}
        return self.weighted(pa.table({"user": users, "item": items, "time": times, **levels}))

    def weighted(self, rows: pa.Table) -> pa.Table:
        weights = np.ones(len(rows), np.float32)
        for at, signal in enumerate(self.spec.signals):
            if signal.weights:
                weights *= np.array([*signal.weights, 1])[rows[str(at)].to_numpy()]
        return pa.table({name: rows[name] for name in rows.column_names} | {"weight": weights})

    def read(self, source: Source, settings: DataSettings) -> pa.Table:
        """All of a source's events."""
        names = [name for name in self.columns if name in (*source.columns, *self.needed)]
        skip, skipped = settings.bad_rows == "skip", list[int]()
        parts = [self.parse(Batch({name: pa.array([], pa.string()) for name in names}))]
        batches = source.batches(names, skipped=skipped.append if skip else None)
        for batch in tracked(batches, "reading events", unit="rows", size=len):
            parts.append(batch.valid(self.parse)[2] if skip else self.parse(batch))
            skipped.append(len(batch) - len(parts[-1]))
        rows, invalid = pa.concat_tables(parts), sum(skipped)
        if not may_skip(invalid, total := len(rows) + invalid):
            raise DeepcrossError(
                f"{invalid:,} of the {total:,} rows of {source.name} are invalid, and at most "
                f"{MOST_SKIPPED:.0%} may be skipped.\nCorrect them. With data.bad_rows=error, the "
                "first of them is named."
            )
        if invalid:
            warn(f"Invalid rows skipped in {source.name} (data.bad_rows): {invalid:,}.")
        if blank := len(rows) - len(filled := rows.drop_null()):
            warn(
                f"Left out {blank:,} of the {len(rows):,} rows of {source.name}, in which "
                f"{self.spec.user!r} or {self.spec.item!r} is blank."
            )
        return filled

    def past(
        self, settings: DataSettings, but: Sequence[Any] = ()
    ) -> tuple[pa.Table | None, list[Any]]:
        """The events of the table `log`, if the settings give it, and its files `but` those."""
        for name in settings.event_data.keys() - {LOG}:
            raise DeepcrossError(
                f"A recommender has one event table, {LOG!r}, but is given {name!r}.\n"
                f"Pass --events {LOG}=DATA. Put views, carts and purchases in that one log, with a "
                "column for the kind."
            )
        if (data := settings.event_data.get(LOG)) is None:
            return None, []
        source = self.source(data, settings)
        if not {*source.paths}.isdisjoint(but):
            source = self.source([path for path in source.paths if path not in but], settings)
        return self.read(source, settings), source.paths

    def source(self, data: Data, settings: DataSettings) -> Source:
        return Source(data, settings, expect=self.needed, optional=self.columns, saved=True)

    def _levels(self, batch: Batch, signal: Signal) -> np.ndarray:
        if signal.name not in batch.columns:
            return np.full(len(batch), -1, np.int8)
        cells = self.forms[signal.name].read(batch)
        if signal.values:
            found = pc.index_in(plain(cells), pa.array(signal.values))
            return found.fill_null(-1).to_numpy().astype(np.int8)
        return np.where(np.isnan(cells), -1, np.searchsorted(signal.edges, cells)).astype(np.int8)


class EventLog:
    """The events that a recommender sees. Items have the codes of its saved weights."""

    def __init__(self, spec: Spec, items: Codes, paths: Sequence[Any] = ()) -> None:
        self.spec, self.reader, self.users, self.items = spec, Reader(spec), Codes(), items
        self.history, self.paths = History(spec.half_lives, spec.longest_gap), paths
        given = (spec.data.events or {}).get(LOG)
        self.delay = given.seconds("delay", 0) if given and spec.time else 0

    def emptied(self, spec: Spec) -> "EventLog":
        """With the same codes, no events, and the half-lives of another `spec`."""
        other = EventLog(spec, self.items)
        other.users = self.users
        other.history.reserve(len(self.users), len(self.items))
        return other

    def coded(self, rows: pa.Table, keep: bool = True) -> Events:
        """What `Reader` gave, as events. Rows with no time come after all that it holds.

        Without `keep`, it does not remember the codes of new users and items.
        """
        with self.history.lock:
            users, items = (
                (codes if keep else Codes(codes.ids)).find(rows[name].combine_chunks(), add=True)
                for name, codes in (("user", self.users), ("item", self.items))
            )
            self.history.reserve(len(self.users), len(self.items))
        times = rows["time"].to_numpy()
        if not self.spec.time:
            times = self.history.size + np.arange(len(rows), dtype=np.float64)
        return Events(users, items, times, rows["weight"].to_numpy())

    def add(self, rows: pa.Table) -> None:
        with self.history.lock:
            self.history.add(self.coded(rows))

    def rows(self) -> pa.Table:
        """All its events, for another model's log."""
        with self.history.lock:
            events = self.history.events(slice(None))
            users, items = (pa.array(codes.ids, pa.string()) for codes in (self.users, self.items))
            ids = {"user": users.take(events.user), "item": items.take(events.item)}
            return pa.table(ids | {"time": events.time.copy(), "weight": events.weight.copy()})


def together(*tables: pa.Table | None) -> pa.Table:
    names = ["user", "item", "time", "weight"]
    return pa.concat_tables(table.select(names) for table in tables if table is not None)


def digest_of(rows: pa.Table) -> str:
    batches = rows.select(["user", "item", "time"]).combine_chunks().to_batches()
    return hashlib.sha256(b"".join(batch.serialize() for batch in batches)).hexdigest()


def refuse_blanks(batch: Batch, rows: pa.Table, spec: Spec) -> None:
    for key, name in (("user", spec.user), ("item", spec.item)):
        blank = mask(rows[key].combine_chunks().is_null())
        batch.refuse(blank, name, f"is the event's {key}", "Give every event one")
