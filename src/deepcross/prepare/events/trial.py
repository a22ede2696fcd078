"""Trying event features on a sample of the training rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.derive.aggregator import TIME
from deepcross.derive.hashes import combined
from deepcross.derive.replay import Replay
from deepcross.derive.sorting import rechunked
from deepcross.derive.spec import Role, TableSpec
from deepcross.features.scaling import signed_log
from deepcross.prepare.events.candidates import Key
from deepcross.prepare.events.sample import Rows
from deepcross.prepare.events.selection import BINS, Booster, binned
from deepcross.runtime.threads import mapped
from deepcross.settings.events import EventFeature

MOST_FEATURES, MOST_FURTHER = 24, 6
"""How many features are kept for the first outcome, and for each further one."""
FILTER_BITS = 22

Candidate = tuple[str, str, int]
"""A table, the name of one of its features, and the number of a view of that feature."""


class Trial:
    def __init__(self, rows: Rows, boosters: Iterable[Booster | None]) -> None:
        self._rows, self._boosters = rows, list(filter(None, boosters))
        self._candidates: dict[Candidate, np.ndarray] = {}
        self._tables: dict[str, tuple[TableSpec, Iterable[pa.RecordBatch]]] = {}

    def add(self, spec: TableSpec, chunks: Iterable[pa.RecordBatch]) -> None:
        """Work out a table's features, one key at a time, so that memory stays bounded."""
        self._tables[spec.name] = spec, chunks
        by_key: dict[Key, list[EventFeature]] = {}
        for feature in spec.features:
            if feature.stat != "history":  # They are costly, so only the likely ones are tried.
                by_key.setdefault(tuple(feature.by), []).append(feature)
        for found in mapped(lambda each: self._tried(spec.name, each), by_key.values()):
            self._candidates |= found

    def select(self) -> dict[str, list[EventFeature]]:
        """Each table's features that pay, the best first."""
        chosen: list[Candidate] = []
        for at, booster in enumerate(self._boosters):
            chosen += booster.select(self._candidates, MOST_FURTHER if at else MOST_FEATURES)
            chosen += [] if at else booster.select(self._histories(chosen), 1)
        kept = dict.fromkeys((table, column) for table, column, _ in chosen)
        return {
            name: [spec.columns[column] for table, column in kept if table == name]
            for name, (spec, _) in self._tables.items()
        }

    def unmatched(self, table: str) -> list[str]:
        """The ids by which no row finds any event."""
        ages = (EventFeature(stat="since_last", by=[name]) for name in self._rows.keys)
        found = {age.by[0]: self._candidates.get((table, age.name(table), 0)) for age in ages}
        return [name for name, bins in found.items() if bins is not None and not np.ptp(bins)]

    def _histories(self, chosen: Sequence[Candidate]) -> dict[Candidate, np.ndarray]:
        """Those of the first pair of ids that has paid."""
        for table, column, _ in chosen:
            feature = self._tables[table][0].columns[column]
            pair = {*feature.by, *filter(None, [feature.stat == "last" and feature.of])}
            features = self._tables[table][0].features
            if own := [f for f in features if f.stat == "history" and {*f.by, f.of} == pair]:
                return {k: bins for f in own for k, bins in self._tried(table, [f]).items()}
        return {}

    def _tried(self, table: str, features: list[EventFeature]) -> dict[Candidate, np.ndarray]:
        spec, chunks = self._tables[table]
        spec, rows, key = spec.with_features(features), self._rows, features[0].by
        hashes = {name: rows.hashes(name) for name in key}
        replay = Replay(spec, rechunked(_of_keys(chunks, spec, hashes)), once=True)
        found = replay.read(hashes, rows.times, list(spec.columns))
        return {
            (table, name, at): bins
            for name, feature in spec.columns.items()
            for at, bins in enumerate(self._views(feature, found[name]))
        }

    def _views(self, feature: EventFeature, cells: np.ndarray) -> Iterator[np.ndarray]:
        """The ways in which the network could use a feature, each as bins."""
        rows, own = self._rows, str(feature.of)
        if cells.dtype != object:
            yield binned(cells)
            yield from rows.standing(cells)
            if feature.stat in ("mean", "last") and own in rows.columns:
                yield binned(signed_log(rows.numbers(own)) - signed_log(cells))
            return
        cells = cells.astype(np.float64)
        last = np.fmax(cells if cells.ndim == 1 else cells[:, -1], -1)
        if own not in rows.keys:
            yield np.minimum(np.unique(last, return_inverse=True)[1], BINS - 1).astype(np.uint8)
            return
        same = cells.reshape(len(cells), -1)[:, ::-1] == rows.hashes(own)[:, None]
        age = np.where(same.any(axis=1), 2 + same.argmax(axis=1), last >= 0)
        yield np.minimum(age, BINS - 1).astype(np.uint8)
        if self._boosters:  # What tends to follow what.
            yield binned(self._boosters[0].effects(np.fmax(combined([last, rows.hashes(own)]), -1)))


def _of_keys(
    chunks: Iterable[pa.RecordBatch], spec: TableSpec, hashes: Mapping[str, np.ndarray]
) -> Iterator[pa.RecordBatch]:
    """The events of the sampled keys, and a few more. A value's hash stands for its text."""

    def bits(parts: list[Any]) -> np.ndarray:
        return np.fmax(combined(parts), 0).astype(np.int64) & (2**FILTER_BITS - 1)

    wanted = np.zeros(2**FILTER_BITS, bool)
    wanted[bits(list(hashes.values()))] = True
    names = [TIME, *map(str, spec.roles)]
    sources = [TIME, *(str(Role("hash" if f == "text" else f, c)) for f, c in spec.roles)]
    for chunk in chunks:
        chunk = pa.record_batch([chunk[name] for name in sources], names)
        keys = [chunk[str(Role("hash", name))].to_numpy() for name in hashes]
        yield chunk.filter(wanted[bits(keys)]) if keys else chunk
