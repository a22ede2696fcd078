"""An event table fed to its aggregator in time order, as far as the rows being read need it."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.derive.aggregator import TIME, Aggregator, Parsed
from deepcross.derive.spec import TableSpec

MOST_ENTRIES = 3_000_000
"""Up to so many, nothing is folded, and rows may be read in any order at no cost."""


class Replay:
    _limit: int
    _began: float

    def __init__(
        self, spec: TableSpec, chunks: Iterable[pa.RecordBatch], once: bool = False
    ) -> None:
        """`chunks` are the parsed events in time order. Read just `once`, it folds them sooner."""
        self._most = MOST_ENTRIES // 10 if once else MOST_ENTRIES
        self.spec, self._chunks, self._lock = spec, chunks, threading.RLock()
        self._columns = [TIME, *map(str, spec.roles)]
        self._restart()

    def __reduce__(self) -> tuple[Any, ...]:
        return Replay, (self.spec, self._chunks)

    @property
    def earliest(self) -> float:
        return self.aggregator.earliest

    def read(
        self, hashes: Mapping[str, np.ndarray], times: np.ndarray, names: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """As `Aggregator.read`. Rows from before what is folded make the replay start again."""
        with self._lock:
            if times.min() < self.earliest:
                self._restart()
            self.advance(times.min())
            if times.max() < self._complete_until:
                return self.aggregator.read(hashes, times, names)
            waiting, parts = times.argsort(kind="stable"), []
            places = waiting.argsort()
            while len(waiting):
                self.advance(times[waiting[0]])
                ready = np.count_nonzero(times[waiting] < self._complete_until)
                rows, waiting = np.split(waiting, [ready])
                own = {name: each[rows] if len(each) > 1 else each for name, each in hashes.items()}
                parts.append(self.aggregator.read(own, times[rows], names))
            return {name: np.concatenate([part[name] for part in parts])[places] for name in names}

    def advance(self, time: float) -> None:
        """Add all that a row of this time sees."""
        with self._lock:
            while self._next is not None and self._complete_until <= time:
                self.aggregator.add(self._next)
                self._fetch()
                if len(self.aggregator) > self._limit:
                    # Leaves room for rows that come slightly out of order.
                    self.aggregator.forget_before(min(time, self._complete_until, self._began))
                    self._limit = max(self._most, 2 * len(self.aggregator))
                self._began = min(time, self._complete_until)

    def _restart(self) -> None:
        self.aggregator, self._waiting = Aggregator(self.spec), iter(self._chunks)
        self._limit, self._began = self._most, -np.inf
        self._fetch()

    def _fetch(self) -> None:
        chunk = next(self._waiting, None)
        self._next = None if chunk is None else as_arrays(chunk.select(self._columns))
        self._complete_until = np.inf if self._next is None else self._next[TIME][0]


def as_arrays(chunk: pa.RecordBatch) -> Parsed:
    """Text is dictionary-encoded first, so that equal values share one Python object."""

    def array(cells: pa.Array) -> np.ndarray:
        if cells.type != pa.string():
            return cells.to_numpy()
        encoded = cells.dictionary_encode(null_encoding="encode")
        return encoded.dictionary.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()]

    return dict(zip(chunk.schema.names, map(array, chunk.columns), strict=True))
