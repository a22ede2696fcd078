"""Count and target-encoding statistics for training rows, which must not hold the row's own label.

Without time decay they are out-of-fold: a row reads the counts of the other `FOLDS` - 1 folds. In
a log with a time, the folds are spans of it: the rest of a user's visit says much of a row, and
will not have been counted when one is scored.

With time decay, a row reads the counts of the earlier spans, as it will when it is scored.
"""

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross.errors import warn
from deepcross.features.stages.counts import Counts
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.sampling import FOLDS
from deepcross.prepare.shards import Rows, Shards
from deepcross.prepare.stages.spans import FAR, SPANS, span_ends, span_of
from deepcross.runtime.threads import mapped
from deepcross.settings.durations import spelt

RECENCY = 3
"""With time decay, a row's sample weight halves this often from the newest to the oldest.

It never halves faster than the counts do, so one day's rows in an update count about alike.
"""

Change = Callable[[Rows], Rows]


def _started(counts: Counts, inherited: Counts | None, *folds: int) -> np.ndarray:
    """The statistics, [slots, *folds, sums]. In an update each fold starts from the parent's."""
    statistics = np.zeros((counts.starts[-1], *folds, 2 * len(counts.spec["priors"])), np.float32)
    if inherited is None:
        return statistics
    for at, place in enumerate(counts.places):
        new, old = (each.before.singles[place].coder for each in (counts, inherited))
        codes = new.surviving(old)
        earlier = inherited.statistics[inherited.starts[at] + codes]
        statistics[counts.starts[at] + codes] = earlier[:, None] if folds else earlier
    return statistics


def _sums(
    counts: Counts, rows: Rows, sample_weight: np.ndarray, folds: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each counted field: the slots that the rows have, and their [slots, folds, sums]."""
    each = zip(sample_weight.T.astype(np.float64), rows.metadata["targets"].T, strict=True)
    summed = [part for own, targets in each for part in (own, own * targets)]
    fold, parts = (0, 1) if folds is None else (folds, FOLDS + 1)

    def count(at: int) -> tuple[np.ndarray, np.ndarray]:
        cells = rows.encoded.codes[:, counts.places[at]]
        slots = np.arange(counts.starts[at], counts.starts[at + 1])
        if len(slots) * 4 > len(rows):  # Most of a large vocabulary is not in these rows.
            codes = pa.array(cells).dictionary_encode()
            slots, cells = slots[codes.dictionary.to_numpy()], codes.indices.to_numpy()
        cells = cells * np.int64(parts) + fold
        sums = [np.bincount(cells, part, len(slots) * parts) for part in summed]
        return slots, np.stack(sums, axis=1).reshape(len(slots), parts, -1)

    return mapped(count, range(len(counts.places)))


def _halved(rows: Rows) -> Rows:
    """The numbers in half precision, which halves the shards and costs no accuracy."""
    import torch

    halved = torch.from_numpy(rows.encoded.numbers).half().numpy()  # numpy's own is far slower.
    return replace(rows, encoded=replace(rows.encoded, numbers=halved))


class Folds:
    """Fits the `Counts` stage, without time decay."""

    def __init__(
        self,
        counts: Counts,
        inherited: Counts | None,
        process_group: ProcessGroup,
        ends: Sequence[float] | None,
    ) -> None:
        """`ends` are those of the folds, if the folds are to be spans of time."""
        self._ends = np.array(ends) if ends and len(ends) == FOLDS else None
        self._process_group = process_group
        self._statistics = _started(counts, inherited, FOLDS + 1)
        """For each fold, the counts of all the others. The last are those of all the rows."""
        self._counts = counts.with_statistics(self._statistics)

    def learn(self, shards: Shards, folder: Path, before: Change, remove: bool) -> Shards:
        """Count these rows, and give them with their features, worked out after `before`."""
        if not self._process_group.leads:
            self._statistics[:] = 0  # The all-reduce must count the earlier rows once.
        for rows in shards:
            weights = rows.metadata["sample_weight"]
            for slots, within in _sums(self._counts, rows, weights, self._folds(rows)):
                self._statistics[slots] += within.sum(axis=1, keepdims=True) - within
        self._process_group.add_up(self._statistics)

        def counted(rows: Rows) -> Rows:
            encoded = self._counts.apply(before(rows).encoded, self._folds(rows))
            return _halved(replace(rows, encoded=encoded))

        with self._process_group.together():
            return shards.rewritten(folder, counted, remove)

    def _folds(self, rows: Rows) -> np.ndarray:
        """Rows after the last span, as the held-out ones are, keep their random folds."""
        times, drawn = rows.metadata["time"], rows.metadata["fold"]
        if self._ends is None:
            return drawn
        return np.where(times > self._ends[-1], drawn, span_of(times, self._ends))

    def apply(self, rows: Rows) -> Rows:
        """For rows that have not been counted."""
        return replace(rows, encoded=self._counts.apply(rows.encoded, np.full(len(rows), FOLDS)))

    def fitted(self) -> Counts:
        return self._counts.with_statistics(self._statistics[:, FOLDS].copy())


class Timeline:
    """The same with time decay. The spec's `until` is the time to which the counts have decayed."""

    def __init__(
        self, counts: Counts, inherited: Counts | None, process_group: ProcessGroup
    ) -> None:
        self._process_group = process_group
        self._counts = counts.with_statistics(_started(counts, inherited))
        self._half_life, self._now = counts.spec["half_life"], counts.spec.get("until")

    def learn(self, shards: Shards, folder: Path, before: Change, remove: bool) -> Shards:
        process_group = self._process_group
        ends = span_ends(shards.shared_sample(process_group).metadata["time"], SPANS)
        # Each span has some rows of each new shard, so a shard stays a random sample of the log.
        spans = [Shards(folder / f"span-{at}", shards.pieces) for at in range(len(ends))]
        with process_group.together():
            for shard, rows in enumerate(shards.in_pieces(remove)):
                own = span_of(rows.metadata["time"], ends)
                for at in np.unique(own).tolist():
                    spans[at].append(shard, rows[np.flatnonzero(own == at)])

        length = max(np.ptp(ends), 1)
        halvings = min(RECENCY, length / self._half_life)
        # Dividing by the mean share leaves the rows' summed weight about as it was.
        mean = (1 - 0.5**halvings) / (halvings * math.log(2))

        def counted(rows: Rows) -> Rows:
            rows = _halved(self.apply(before(rows)))
            ages = ((ends[-1] - rows.metadata["time"]) / length).clip(0, 1)
            metadata = rows.metadata.copy()
            metadata["sample_weight"] *= (0.5 ** (halvings * ages) / mean)[:, None]
            return replace(rows, metadata=metadata)

        ready = Shards(folder, shards.pieces)
        for span, end in zip(spans, ends.tolist(), strict=True):
            with process_group.together():
                for shard, rows in zip(span.filled(), mapped(counted, span), strict=True):
                    ready.append(shard, rows)
            self._count(span, end, earliest=ends[0] - self._half_life)
            shutil.rmtree(span.folder, ignore_errors=True)
        return ready

    def _count(self, span: Shards, end: float, earliest: float) -> None:
        statistics, then = self._counts.statistics, end if self._now is None else self._now
        self._now = now = max(then, end)
        if now - then > max(FAR, 10 * self._half_life):
            warn(
                f"The event's time jumps ahead by {spelt(now - then)}, so the counts of all the "
                "rows before have decayed to zero. If the later dates are wrong, correct them."
            )
        # The all-reduce must count the earlier rows once.
        kept = 0.5 ** ((now - then) / self._half_life) if self._process_group.leads else 0
        statistics *= np.float32(kept)
        for rows in span.joined():
            times = rows.metadata["time"]
            ages = now - np.where(times, times, earliest).clip(max=now)
            weights = rows.metadata["sample_weight"] * 0.5 ** (ages[:, None] / self._half_life)
            for slots, sums in _sums(self._counts, rows, weights):
                statistics[slots] += sums[:, 0]
        self._process_group.add_up(statistics)

    def apply(self, rows: Rows) -> Rows:
        return replace(rows, encoded=self._counts.apply(rows.encoded))

    def fitted(self) -> Counts:
        spec = self._counts.spec | {"until": self._now}
        return Counts(spec, self._counts.before).with_statistics(self._counts.statistics)
