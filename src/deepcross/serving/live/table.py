"""An event table's aggregator, filled from its files and then from the store."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.joined import Joins
from deepcross.data.times import shown_time
from deepcross.derive import replay
from deepcross.derive.aggregator import SHOWN, TIME, Aggregator, Parsed
from deepcross.derive.hashes import combined
from deepcross.derive.runs import Entries, Run
from deepcross.derive.spec import MICRO, TableSpec
from deepcross.derive.tables import EventTable, parse
from deepcross.errors import DeepcrossError
from deepcross.serving.live import snapshots
from deepcross.serving.live.feed import Feed
from deepcross.serving.records import STORE_FORMAT
from deepcross.serving.store import FEEDBACK, Store

MOST_ENTRIES = 500_000
"""Past so many, or twice what was left the last time, old events are folded and keys expire."""
UNFOLDED_SECONDS = 600
"""How far before the newest event a request's time may then be."""
SNAPSHOT_ROWS, SNAPSHOT_SECONDS = 500_000, 3600
"""A table is saved after so many events, or so long, whichever comes first."""


class LiveTable(Feed):
    """It reads as an `Aggregator` does."""

    def __init__(self, spec: TableSpec, joins: Joins) -> None:
        super().__init__(spec.name, spec.time.name, spec.reads, joins)
        self.spec, self._aggregator, self._limit = spec, Aggregator(spec), MOST_ENTRIES
        self.newest, self._files_end, self._stored_rows = -np.inf, -np.inf, 0
        self._in_files, self._unmatched = np.empty(0), np.empty(0, np.int32)
        """Fingerprints of the files' events, and how many copies of each the store has not had."""
        unread = {"priors": True, "max_age": True, "start": True, "time": {"era"}}
        self.rules = spec.model_dump_json(exclude=unread)  # type: ignore[arg-type]
        """All of the spec that its state depends on."""
        self._name_snapshot("")

    @property
    def earliest(self) -> float:
        return self._aggregator.earliest

    def age(self) -> float:
        """That of its newest event, in seconds."""
        return time.time() - self.newest / MICRO

    def load(self, files: EventTable) -> None:
        fingerprints, self._limit = [np.empty(0)], replay.MOST_ENTRIES
        for events in map(replay.as_arrays, files.parsed(self.spec)):
            keys, outcomes = self._fingerprints(events)
            fingerprints += [keys, outcomes[outcomes >= 0]]
            self._count(events, replay.MOST_ENTRIES)
        self._in_files, counts = np.unique(np.concatenate(fingerprints), return_counts=True)
        self._unmatched, self._files_end = counts.astype(np.int32), self.newest
        self.paths, self._limit = files.source.paths, max(MOST_ENTRIES, 2 * len(self._aggregator))
        self._name_snapshot(files.digest())

    def follow(self, old: "LiveTable") -> None:
        """Go on from another model's table, which has the same `rules`."""
        self.paths, self._in_files, self._files_end = old.paths, old._in_files, old._files_end
        self._snapshot: str = old._snapshot
        self._restore(old._state())

    def resume(self, store: Store) -> None:
        if state := snapshots.load(store, self._snapshot):
            self._restore(state)

    def save(self, store: Store) -> None:
        """Write a snapshot if one is due. The header tells of those of other workers."""
        if not (last := snapshots.header_of(store, self._snapshot)):
            snapshots.save(store, self._snapshot, {}, 0)  # An empty one starts the clock.
        elif self.cursor and (
            self._stored_rows - last["rows"] >= SNAPSHOT_ROWS
            or time.time() - last["time"] > min(SNAPSHOT_SECONDS, store.retention / 4)
        ):
            snapshots.save(store, self._snapshot, self._state(), self._stored_rows)

    def read(
        self, hashes: Mapping[str, np.ndarray], times: np.ndarray, names: Sequence[str]
    ) -> dict[str, np.ndarray]:
        # Impressions wait until their delay is over, so a ranking does not pay for the last one.
        if self.needs_flush(times.max() - self.spec.delay * MICRO):
            self.flush()
        found = self._aggregator.read(hashes, times, names)
        if times.min() < self.earliest:
            raise DeepcrossError(
                f"The request's time is {shown_time(times.min() / MICRO)}, but the events "
                f"{self.name!r} are kept only as of {shown_time(self.earliest / MICRO)} and "
                "later.\nSend the present time, or score old rows with deepcross predict."
            )
        return found

    def times(self, batch: Batch) -> np.ndarray:
        return parse(self.spec, batch)[TIME].to_numpy()

    def add(self, kind: str, batch: Batch) -> None:
        events = dict(replay.as_arrays(parse(self.spec, batch)))
        if len(batch) and events[TIME].min() <= self._files_end:
            keys, outcomes = self._fingerprints(events)
            fresh = self._fresh(outcomes.max(axis=0, initial=-1) if kind == FEEDBACK else keys)
            events = {name: cells[fresh] for name, cells in events.items()}
        if kind == FEEDBACK:
            events[SHOWN] = np.zeros(len(events[TIME]))
        self._count(events, MOST_ENTRIES)
        self._stored_rows += len(batch)

    def _name_snapshot(self, files: str) -> None:
        """Tables with the same rules and files have the same state after the same entries."""
        digest = hashlib.sha256((self.rules + files).encode() + self._in_files.tobytes())
        self._snapshot = f"snapshot:{STORE_FORMAT}:{digest.hexdigest()[:32]}"

    def _state(self) -> snapshots.Arrays:
        """Runs never change, so their arrays need no copy."""
        with self._lock:
            state = {"progress": np.array([self.flush(), self._stored_rows])}
            state["times"] = np.array([self.earliest, self.newest])
            for at, stream in enumerate(self._aggregator.streams):
                for number, run in enumerate(stream.runs):
                    arrays = run.entries.arrays() | {"sums": run.sums}
                    state |= {f"{at} {number} {name}": cells for name, cells in arrays.items()}
            return state | {"unmatched": self._unmatched.copy()}

    def _restore(self, state: snapshots.Arrays) -> None:
        self.cursor, self._stored_rows = state.pop("progress").tolist()
        self._aggregator.earliest, self.newest = state.pop("times")
        self._unmatched, runs = state.pop("unmatched"), defaultdict[str, snapshots.Arrays](dict)
        for key, cells in state.items():
            run, _, name = key.rpartition(" ")
            runs[run][name] = cells
        for at, stream in enumerate(self._aggregator.streams):
            own = (arrays for run, arrays in runs.items() if run.startswith(f"{at} "))
            stream.runs = tuple(Run(sums=each.pop("sums"), entries=Entries(**each)) for each in own)
        self._limit = max(MOST_ENTRIES, 2 * len(self._aggregator))

    def _count(self, events: Parsed, least_limit: int) -> None:
        self._aggregator.add(events)
        self.newest = events[TIME].max(initial=self.newest)
        if len(self._aggregator) > self._limit:
            present = min(self.newest, time.time() * MICRO)
            self._aggregator.forget_before(present - UNFOLDED_SECONDS * MICRO)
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
        at = self._in_files.searchsorted(keys).clip(max=len(self._in_files) - 1)
        copies_before = np.arange(len(keys)) - keys.searchsorted(keys)
        repeated = (self._in_files[at] == keys) & (copies_before < self._unmatched[at])
        np.subtract.at(self._unmatched, at[repeated], 1)
        fresh[order[repeated]] = False
        return fresh
