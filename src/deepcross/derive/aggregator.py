"""The features of one event table: add events, and read the features of keys at a time.

Training, batch scoring and the server all use this, so there is no training-serving skew.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from deepcross.data.ids import canonical
from deepcross.derive.hashes import combined, hash_texts
from deepcross.derive.runs import Decay, Entries, Reading, Run, read
from deepcross.derive.spec import MICRO, Role, TableSpec
from deepcross.settings.durations import seconds_in
from deepcross.settings.events import EventFeature

Parsed = Mapping[str, np.ndarray]
"""Events by column: `TIME`, each of the spec's roles and, if not all count once, `SHOWN`."""
TIME, SHOWN = "time", "shown"
NEGLIGIBLE = 1e-3
"""A count below this is 0."""
SMALL_RUN = 256
GROWTH = 8
"""Each run is this many times the size of the next, so a read searches few of them."""


class Selection(NamedTuple):
    """Which events a feature is made from."""

    by: tuple[str, ...]
    where: str | None
    equals: str | None
    value: str | None
    """The column whose latest values are kept, if any."""

    @classmethod
    def of(cls, feature: EventFeature) -> "Selection":
        value = feature.of if feature.stat in ("last", "history") else None
        return cls(tuple(feature.by), feature.where, feature.equals, value)


class Sum(NamedTuple):
    column: str | None
    """Without one, the events are counted."""
    half_life: str
    present: bool = False
    """Whether to count the column's values, and not add them up."""


def _sums(feature: EventFeature) -> list[Sum]:
    """A count, or the numerator and the denominator of a ratio."""
    if not (half_life := feature.half_life):
        return []
    count = Sum(feature.of, half_life, True) if feature.stat == "mean" else Sum(None, half_life)
    return [Sum(feature.of, half_life), count] if feature.of else [count]


class Stream:
    """The state of all features that are made from one selection of the events."""

    def __init__(self, spec: TableSpec, features: Mapping[str, EventFeature]) -> None:
        self._spec, self.features, each = spec, features, list(features.values())
        self._selection = Selection.of(each[0])
        self._sums = list(dict.fromkeys(s for feature in each for s in _sums(feature)))
        self._places = {name: [*map(self._sums.index, _sums(f))] for name, f in features.items()}
        half_lives = np.array([seconds_in(s.half_life) for s in self._sums], float)
        memory = spec.forget_after
        if all(feature.half_life for feature in each):
            memory = min(memory, spec.half_lives_kept * half_lives.max())
        self._decay = Decay(half_lives[:, None] * MICRO, memory * MICRO)
        self._depth = max({"last": 1, "history": spec.history_length}.get(f.stat, 0) for f in each)
        self.runs: tuple[Run, ...] = ()
        """Replaced and never changed, so a reader needs no lock."""

    def add(self, events: Parsed, available: np.ndarray) -> None:
        if not len(entries := self._entries(events, available)):
            return
        runs, parts = list(self.runs), [entries]
        while runs and len(runs[-1]) < max(SMALL_RUN, GROWTH * sum(map(len, parts))):
            parts.insert(0, runs.pop().entries)
        self.runs = (*runs, Run.of(Entries.concat(parts), self._decay))

    def forget_before(self, time: float) -> None:
        if len(self.runs) > 1:
            self.runs = (Run.of(Entries.concat([run.entries for run in self.runs]), self._decay),)
        folded = (run.folded(time, self._depth or 1, self._decay) for run in self.runs)
        self.runs = tuple(filter(len, folded))

    def read(self, hashes: Mapping[str, np.ndarray], times: np.ndarray) -> dict[str, np.ndarray]:
        # A missing id finds no event, since no hash is negative.
        keys = np.fmax(combined([hashes[name] for name in self._selection.by]), -1)
        reading = read(self.runs, keys + 1j * times, self._decay, self._depth)
        return {name: self._finished(name, reading) for name in self.features}

    def _entries(self, events: Parsed, available: np.ndarray) -> Entries:
        by, where, equals, value = self._selection

        def cells(form: str, column: str) -> np.ndarray:
            return events[f"{form} {column}"]

        keys = np.broadcast_to(combined([cells("hash", name) for name in by]), len(available))
        counts = cells("number", self._spec.impressions) if self._spec.impressions else np.ones(1)
        shown = events.get(SHOWN, 1)
        counts = np.broadcast_to(np.fmax(counts, 0) * shown, len(available))
        chosen = ~np.isnan(keys)
        if where and equals is not None:
            chosen &= cells("hash", where) == hash_texts(canonical(pa.array([equals])).to_pylist())
        elif where:
            chosen &= cells("number", where) > 0
            shown = 1 if where in self._spec.labels else shown
            counts = cells("number", where) if self._spec.impressions else np.ones(len(available))
            counts = counts * shown
        values = ties = None
        if value:
            is_text = Role("text", value) in self._spec.roles
            ties = cells("hash" if is_text else "number", value)
            chosen &= ~np.isnan(ties) & ((counts > 0) | (value in self._spec.labels) & (ties > 0))
            values, ties = cells("text" if is_text else "number", value)[chosen], ties[chosen]
        amounts = np.empty((len(self._sums), np.count_nonzero(chosen)))
        for row, (column, _, present) in zip(amounts, self._sums, strict=True):
            numbers = (cells("number", column) if column else counts)[chosen]
            row[:] = np.isfinite(numbers) if present else np.where(np.isfinite(numbers), numbers, 0)
            # A row that only brings a label has been counted already, with its other numbers.
            if np.ndim(shown) and (present or column not in self._spec.labels):
                row *= cast(np.ndarray, shown)[chosen]
        times = available[chosen]
        return Entries(keys[chosen] + 1j * times, times, amounts, values, ties)

    def _finished(self, name: str, reading: Reading) -> np.ndarray:
        """Numbers are float32, whose rounding hides the order in which they were added up."""
        feature, sums = self.features[name], [reading.sums[at] for at in self._places[name]]
        if feature.stat == "count":
            numbers = np.where(sums[0] < NEGLIGIBLE, 0, sums[0])
        elif feature.stat == "rate":
            # One success is added, and as many impressions as that takes on average.
            numbers = (sums[0] + 1) / (sums[1] + 1 / self._spec.priors[str(feature.of)])
        elif feature.stat == "mean":
            numbers = sums[0] / np.where(sums[1] > 1e-100, sums[1], np.nan)
        elif feature.stat in ("since_first", "since_last"):
            waited = max(self._spec.delay + 1 / MICRO, self._spec.period)
            # A key with no event is new, or has been silent for as long as any is remembered.
            seconds, longest = getattr(reading, feature.stat) / MICRO, self._spec.forget_after
            numbers = np.fmin(seconds + waited, longest)
            numbers = np.where(np.isnan(seconds) & (feature.stat == "since_first"), 0, numbers)
        elif self._spec.is_number(feature):
            numbers = cast(np.ndarray, reading.latest)[:, -1].astype(np.float64)
        else:
            latest = cast(np.ndarray, reading.latest)
            return latest if feature.stat == "history" else latest[:, -1]
        return numbers.clip(-1e38, 1e38).astype(np.float32)


class Aggregator:
    def __init__(self, spec: TableSpec) -> None:
        self.spec = spec
        grouped = defaultdict[Selection, dict[str, EventFeature]](dict)
        for name, feature in spec.columns.items():
            grouped[Selection.of(feature)][name] = feature
        self.streams = [Stream(spec, features) for features in grouped.values()]
        self.earliest = -np.inf
        """What happened before this time is folded, so no earlier row can be read."""

    def __len__(self) -> int:
        """How many entries it holds."""
        return sum(len(run) for stream in self.streams for run in stream.runs)

    def add(self, events: Parsed) -> None:
        """In any order: a late event counts as if it had come in time."""
        available = self.spec.available(events[TIME])
        for stream in self.streams:
            stream.add(events, available)

    def read(
        self, hashes: Mapping[str, np.ndarray], times: np.ndarray, names: Iterable[str]
    ) -> dict[str, np.ndarray]:
        """The named features, and others of their streams. An array of one row stands for all."""
        wanted = set(names)
        streams = (stream for stream in self.streams if not wanted.isdisjoint(stream.features))
        return {n: cells for stream in streams for n, cells in stream.read(hashes, times).items()}

    def forget_before(self, time: float) -> None:
        """Fold the earlier events into each key's state, and drop the keys that have expired."""
        self.earliest = max(self.earliest, time)
        for stream in self.streams:
            stream.forget_before(self.earliest)
