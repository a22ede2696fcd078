"""A model's event tables together: point-in-time features for any rows."""

import shlex
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.joined import Joins
from deepcross.data.readers.spool import Spool, spill
from deepcross.data.spelling import from_lengths
from deepcross.derive.aggregator import TIME
from deepcross.derive.coverage import Coverage
from deepcross.derive.hashes import Cells, hash_column
from deepcross.derive.replay import Replay, as_arrays
from deepcross.derive.sorting import Sorted
from deepcross.derive.spec import MICRO, EventsSpec, TableSpec
from deepcross.derive.tables import EventTable
from deepcross.errors import DeepcrossError, suggest, warn
from deepcross.settings import DataSettings

Keys = Mapping[str, np.ndarray]
"""What event features read of some rows: the times, and the ids' hashes. One row stands for all."""
ROW = "row"


class TableState(Protocol):
    """What reads as an `Aggregator`: a `Replay` of files, or a server's live table."""

    @property
    def earliest(self) -> float: ...
    def read(self, hashes: Keys, times: np.ndarray, names: Sequence[str]) -> Any: ...


class Events:
    """Fills in the features of `spec`. Threads may share it."""

    def __init__(self, spec: EventsSpec, scratch: Path | None = None) -> None:
        self.spec, self._scratch = spec, scratch
        self.states: dict[str, TableState] = {}
        self.coverage: dict[str, Coverage] = {}
        """For each table that takes no new events, the times that its files cover."""
        self.paths: list[Path | str] = []
        self._unused: list[str] = []

    @classmethod
    def read_from(cls, spec: EventsSpec, settings: DataSettings | None, joins: Joins) -> Self:
        """With the tables of `data.events`. One that is not there is an error once it is needed."""
        events, given = cls(spec), settings.event_data if settings else {}
        for table in (table for table in spec.tables if table.name in given):
            assert settings
            source = EventTable(table.name, given[table.name], settings, joins, table.reads)
            events.add(table, source, settings)
        events._unused = [name for name in given if name not in events.states]
        return events

    def add(self, spec: TableSpec, table: EventTable, settings: DataSettings) -> None:
        parsed, given = table.parsed(spec), (settings.events or {})[spec.name]
        self.states[spec.name] = Replay(spec, parsed)
        spec = spec.with_features(spec.features, max_age=given.seconds("max_age", spec.max_age))
        self.coverage[spec.name] = Coverage(spec, parsed.lowest, parsed.highest)
        self.paths += table.source.paths

    def check_given(self) -> None:
        if lost := [table.name for table in self.spec.tables if table.name not in self.states]:
            hint = f" It has no table {self._unused[0]!r}." if self._unused else ""
            raise DeepcrossError(
                f"The model needs the events {lost[0]!r}, which it does not keep.{hint}\n"
                f"Give them with {' '.join(f'--events {shlex.quote(n)}=DATA' for n in lost)}, or "
                "data.events in Python."
            )

    def keys(self, rows: Cells, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Those of `spec.needs` that are among the named columns of the rows."""
        return {
            name: self._times(rows) if name == self.spec.time.name else hash_column(rows, name)
            for name in names
            if name in self.spec.needs
        }

    def features(self, keys: Keys, count: int, names: Sequence[str]) -> dict[str, pa.Array]:
        """The named features of `count` rows. They are missing in a row without a time."""
        times = keys[self.spec.time.name]
        if np.isnan(times).any():
            known = np.broadcast_to(~np.isnan(times), count)
            some = {name: np.broadcast_to(each, count)[known] for name, each in keys.items()}
            places = pa.array(np.cumsum(known) - 1, mask=~known)
            found = self.features(some, int(known.sum()), names)
            return {name: cells.take(places) for name, cells in found.items()}
        if not count:
            return {name: pa.array([], self.spec.types[name]) for name in names}
        found = self.arrays(keys, names)
        return {name: _as_arrow(found[name], count, self.spec.types[name]) for name in names}

    def arrays(self, keys: Keys, names: Sequence[str]) -> dict[str, np.ndarray]:
        """As `Aggregator.read` gives them, for rows that all have a time."""
        times, found = keys[self.spec.time.name], dict[str, np.ndarray]()
        for table in self.spec.tables:
            if own := [name for name in names if name in table.columns]:
                if coverage := self.coverage.get(table.name):
                    coverage.check(times)
                found |= (read := self.states[table.name].read(keys, times, own))
                if coverage:
                    coverage.check_ids(keys, read)
        return found

    def added(
        self,
        batches: Iterable[Batch],
        names: Sequence[str] | None = None,
        context: Keys | None = None,
        lenient: bool = False,
    ) -> Iterator[Batch]:
        """The rows with the named features, or all. `context` has the keys that they share.

        With `lenient`, a row with a blank time or an invalid key gets missing values, and is left
        for its reader to refuse or skip.
        """
        names, shared = list(self.spec.types if names is None else names), context or {}
        own = [name for name in self.spec.needs if name not in shared]

        def keyed(batch: Batch) -> tuple[Batch, Keys]:
            keys = self.lenient_keys(batch) if lenient else self.keys(batch, own)
            return batch, {**shared, **keys}

        pairs, restarts = map(keyed, batches), 0
        for batch, keys in pairs:
            earliest = max(state.earliest for state in self.states.values())
            restarts += bool((keys[self.spec.time.name] < earliest).any())
            if restarts > 1:
                yield from self._added_on_disk(chain([(batch, keys)], pairs), names, batch)
                return
            yield batch.with_columns(self.features(keys, len(batch), names))

    def lenient_keys(self, batch: Batch) -> dict[str, np.ndarray]:
        """NaN where a row has an invalid cell, or no time."""
        _, valid, found = batch.valid(lambda rows: self.keys(rows, self.spec.needs))
        keys = {name: np.full(len(batch), np.nan) for name in found}
        for name, each in found.items():
            keys[name][valid] = each
        return keys

    def _times(self, rows: Cells) -> np.ndarray:
        form = self.spec.time.form
        if not isinstance(rows, Batch) and len(rows) == 1 and form.name not in rows.links:
            one = form.shortcut(rows.select([form.name])[form.name][0])
            if one is not None and np.isfinite(one):
                return np.rint([one * MICRO])
        batch = rows.only(form.name)
        seconds = form.read(batch)
        rule = "says which events the row sees"
        batch.refuse(np.isnan(seconds), form.name, rule, "Give every row its time")
        return np.rint(seconds * MICRO)

    def _added_on_disk(
        self, pairs: Iterable[tuple[Batch, Keys]], names: Sequence[str], first: Batch
    ) -> Iterator[Batch]:
        """For rows that are not in time order, each of which would start a long replay again."""
        places = {name: at for at, name in enumerate(first.columns)}
        # A trained model outlives its job's folder, and may be unpickled on another machine.
        scratch = self._scratch if self._scratch and self._scratch.is_dir() else None
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            spool = Spool(first.origin, list(places), [Path(folder, "rows")])

            def queries() -> Iterator[pa.RecordBatch]:
                start = 0
                for batch, keys in pairs:
                    spill(replace(batch, links={}), spool.paths[0])
                    cells = [np.broadcast_to(keys[name], len(batch)) for name in self.spec.needs]
                    rows, start = np.arange(start, start + len(batch)), start + len(batch)
                    yield pa.record_batch(
                        [rows, *cells], [ROW, TIME, *map(str, range(len(cells) - 1))]
                    )

            def answered(query: pa.RecordBatch) -> pa.RecordBatch:
                rows, *cells = as_arrays(query).values()
                keys = dict(zip(self.spec.needs, cells, strict=True))
                found = self.features(keys, len(rows), names).values()
                return pa.record_batch([rows, *found], [ROW, *map(str, range(len(names)))])

            answers = iter(Sorted(map(answered, Sorted(queries(), TIME, scratch)), ROW, scratch))
            waiting = next(answers)
            for batch in spool.read(places, None):
                while len(waiting) < len(batch):
                    waiting = pa.concat_batches([waiting, next(answers)])
                found, waiting = waiting[: len(batch)].columns[1:], waiting[len(batch) :]
                yield batch.with_columns(dict(zip(names, found, strict=True)))


def warn_of_unused(settings: DataSettings | None, trained: Iterable[str]) -> None:
    """A table that training had, and made no feature of, may be given all the same."""
    known = list(trained)
    for name in (name for name in (settings.event_data if settings else ()) if name not in known):
        warn(f"The model does not use the events {name!r}. {suggest_table(name, known)}")


def suggest_table(name: str, known: Sequence[str]) -> str:
    return suggest(name, known) if known else "It was trained without --events."


def _as_arrow(found: np.ndarray, count: int, kind: Any) -> pa.Array:
    found = found if len(found) == count else found.repeat(count, axis=0)
    if found.ndim == 1:
        cells = found if found.dtype == object else found.astype(np.float64)  # Quicker than Arrow.
        return pa.array(cells, kind, from_pandas=True)
    present = found.astype(bool)
    return from_lengths(present.sum(axis=1), pa.array(found[present], pa.string()))
