"""An event table's aggregator, filled from its files and then from the store."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.joined import Joins
from deepcross.derive import replay
from deepcross.derive.aggregator import SHOWN, TIME, Aggregator, Parsed
from deepcross.derive.hashes import combined
from deepcross.derive.runs import Run
from deepcross.derive.spec import MICRO, TableSpec
from deepcross.derive.tables import parse
from deepcross.serving.body import Refusal
from deepcross.serving.clock import now_micros, shown_time
from deepcross.serving.live.feed import Feed
from deepcross.serving.store import FEEDBACK

MOST_ENTRIES = 500_000
"""Past so many, or twice what was left the last time, old events are folded and keys expire."""
UNFOLDED_SECONDS = 600
"""How far before the newest event a request's time may then be."""


class State(NamedTuple):
    """All that a table holds after the entry `cursor`. None of it changes, so it can be shared."""

    cursor: int
    earliest: float
    newest: float
    runs: list[tuple[Run, ...]]
    """For each stream."""
    unmatched: np.ndarray
    """For each of `FileEvents.keys`, how many of the files' copies the store has not repeated."""


class FileEvents(NamedTuple):
    """Fingerprints of the files' events, by which one that is in the store too counts once."""

    keys: np.ndarray
    last: float


class LiveTable(Feed):
    """It reads as an `Aggregator` does."""

    def __init__(self, spec: TableSpec, joins: Joins) -> None:
        super().__init__(spec.reads, joins)
        self.spec, self._aggregator, self._limit = spec, Aggregator(spec), MOST_ENTRIES
        self.files, self._unmatched = FileEvents(np.empty(0), -np.inf), np.empty(0, np.int32)
        self.newest, self.unsaved = -np.inf, 0
        self.rules = spec.model_dump_json(
            exclude={"priors": True, "max_age": True, "start": True, "time": {"era"}}
        )
        """All of the spec that its state depends on."""

    @property
    def earliest(self) -> float:
        return self._aggregator.earliest

    @property
    def digest(self) -> str:
        """Tables with one digest have the same state after the same entries."""
        return hashlib.sha256(self.rules.encode() + self.files.keys.tobytes()).hexdigest()[:32]

    def age(self) -> float:
        """That of its newest event, in seconds."""
        return (now_micros() - self.newest) / MICRO

    def load(self, chunks: Iterable[pa.RecordBatch]) -> None:
        """Start from the files' parsed events, in time order."""
        fingerprints, self._limit = [np.empty(0)], replay.MOST_ENTRIES
        for events in map(replay.as_arrays, chunks):
            keys, outcomes = self._fingerprints(events)
            fingerprints += [keys, outcomes[outcomes >= 0]]
            self._count(events, replay.MOST_ENTRIES)
        keys, counts = np.unique(np.concatenate(fingerprints), return_counts=True)
        self.files, self._unmatched = FileEvents(keys, self.newest), counts.astype(np.int32)
        self._limit = max(MOST_ENTRIES, 2 * len(self._aggregator))

    def read(
        self, hashes: Mapping[str, np.ndarray], times: np.ndarray, names: Sequence[str]
    ) -> dict[str, np.ndarray]:
        # Impressions wait until their delay is over, so a ranking does not pay for the last one.
        self.flush(times.max() - self.spec.delay * MICRO)
        found = self._aggregator.read(hashes, times, names)
        if times.min() < self.earliest:
            raise Refusal(
                f"The request's time is {shown_time(times.min() / MICRO)}, but the events "
                f"{self.spec.name!r} are kept only as of {shown_time(self.earliest / MICRO)} and "
                "later.\nSend the present time, or score old rows with deepcross predict."
            )
        return found

    def times(self, batch: Batch) -> np.ndarray:
        return parse(self.spec, batch)[TIME].to_numpy()

    def add(self, kind: str, batch: Batch) -> None:
        events = dict(replay.as_arrays(parse(self.spec, batch)))
        if len(batch) and events[TIME].min() <= self.files.last:
            keys, outcomes = self._fingerprints(events)
            fresh = self._fresh(outcomes.max(axis=0, initial=-1) if kind == FEEDBACK else keys)
            events = {name: cells[fresh] for name, cells in events.items()}
        if kind == FEEDBACK:
            events[SHOWN] = np.zeros(len(events[TIME]))
        self._count(events, MOST_ENTRIES)
        self.unsaved += len(batch)

    def state(self) -> State:
        """No entry may be offered meanwhile."""
        with self.lock:
            self.flush()
            runs = [stream.runs for stream in self._aggregator.streams]
            return State(self.cursor, self.earliest, self.newest, runs, self._unmatched.copy())

    def restore(self, state: State) -> None:
        self.cursor, self._aggregator.earliest, self.newest = state[:3]
        for stream, runs in zip(self._aggregator.streams, state.runs, strict=True):
            stream.runs = runs
        self._unmatched = state.unmatched.copy()
        self._limit = max(MOST_ENTRIES, 2 * len(self._aggregator))

    def _count(self, events: Parsed, least_limit: int) -> None:
        self._aggregator.add(events)
        self.newest = events[TIME].max(initial=self.newest)
        if len(self._aggregator) > self._limit:
            self._aggregator.forget_before(
                min(self.newest, now_micros()) - UNFOLDED_SECONDS * MICRO
            )
            self._limit = max(least_limit, 2 * len(self._aggregator))

    def _fingerprints(self, events: Parsed) -> tuple[np.ndarray, np.ndarray]:
        """A hash of each event's time and ids; and [labels, events]: of each outcome, or -1."""
        ids = [events[str(role)] for role in self.spec.roles if role.form == "hash"]
        keys = combined([np.fmax(each, 0) for each in (events[TIME], *ids)])
        labels = [r for r in self.spec.roles if r.form == "number" and r.column in self.spec.labels]
        outcomes = np.empty((len(labels), len(keys)))
        for at, role in enumerate(labels):
            outcomes[at] = np.where(events[str(role)] > 0, combined([keys, np.full(1, at)]), -1)
        return keys, outcomes

    def _fresh(self, keys: np.ndarray) -> np.ndarray:
        """Which events the files lack. Each copy there stands for one in the store."""
        order = keys.argsort(kind="stable")
        keys, fresh = keys[order], np.ones(len(keys), bool)
        at = self.files.keys.searchsorted(keys).clip(max=len(self.files.keys) - 1)
        copies_before = np.arange(len(keys)) - keys.searchsorted(keys)
        repeated = (self.files.keys[at] == keys) & (copies_before < self._unmatched[at])
        np.subtract.at(self._unmatched, at[repeated], 1)
        fresh[order[repeated]] = False
        return fresh
