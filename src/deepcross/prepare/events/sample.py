"""The training rows on which event features are tried."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.derive.hashes import combined, hash_column
from deepcross.derive.spec import MICRO, TimeColumn
from deepcross.features.inference import Decision
from deepcross.features.scaling import signed_log
from deepcross.features.stages.lists import standings
from deepcross.prepare.events.candidates import could_be_key, distinct
from deepcross.prepare.events.selection import Booster, binned
from deepcross.prepare.findings.sample import Sample
from deepcross.prepare.sampling import FOLD, SAMPLE, Reservoir, row_uniforms
from deepcross.prepare.scan import POSITION
from deepcross.prepare.split import Split
from deepcross.prepare.targets import as_bernoulli, metadata_of
from deepcross.scoring.outcomes import observed

MOST_ROWS, COMMON_ROWS, COMMON_PER_RARE = 30_000, 15_000, 3
"""Of the commoner class, so many rows are enough, or so many for each of the rarer class."""
LEAST_OF_A_LIST = 0.25
MOST_GROUPS = 40


def sampled(train: Sample, split: Split, anew: bool) -> tuple[Batch, np.ndarray]:
    """Training rows that have a time, with their metadata. The commoner class is down-sampled.

    They come from `train` or, with `anew`, from a pass over the log, which finds enough rows of a
    rare label.
    """
    log, outcomes, metadata, size = train.log, train.outcomes, train.metadata(), len(train.rows)
    rate = _positive(metadata).mean()
    rows = log.process_group.total(log.own_rows or 0) if anew else size
    share = max(COMMON_PER_RARE * min(rate, 1 - rate) / max(rate, 1 - rate), COMMON_ROWS / rows)
    share = max(share, LEAST_OF_A_LIST * bool(log.settings.group), bool(log.settings.impressions))

    def keys(firsts: np.ndarray, positions: np.ndarray, metadata: np.ndarray) -> np.ndarray:
        """The rows with the lowest are drawn, and none with 1."""
        kept = _positive(metadata) == (rate < 0.5)
        kept |= row_uniforms(positions, split.seed, FOLD) < share
        kept &= ~split.held(metadata["time"], firsts) & (metadata["time"] != 0)
        return np.where(kept, row_uniforms(firsts, split.seed, SAMPLE), 1)

    def read(batch: Batch) -> np.ndarray:
        seen, times = observed(outcomes, batch, log.settings), log.times(batch, train.time)
        seen.labels[split.incomplete(times, len(outcomes))] = np.nan
        metadata = metadata_of(outcomes, seen, np.ones(len(batch)))
        metadata["time"] = times
        return metadata

    def at_own_times(drawn: Batch, metadata: np.ndarray) -> tuple[Batch, np.ndarray]:
        """At its list's latest time, a row would see its own event."""
        own = log.time_form(str(train.time)).read(drawn)
        metadata["time"] = np.where(np.isnan(own), metadata["time"], own)
        return drawn, metadata

    if rows > size and share < 1:
        names = [name for name in train.rows.columns if name != POSITION]
        reservoir = Reservoir(min(MOST_ROWS, size))
        with log.process_group.together():
            for batch, positions, found in log.rows("sampling rows", names, read):
                firsts = log.by_list(np.minimum, positions, batch)
                placed = batch.with_columns({POSITION: pa.array(firsts)})
                reservoir.draw(placed, keys(firsts, positions, found))
        reservoir.drawn = [e for part in log.process_group.gather(reservoir.drawn) for e in part]
        if reservoir.drawn:
            return at_own_times(drawn := reservoir.sample(), read(drawn))
    own = keys(train.positions, np.arange(size), metadata)
    chosen = own.argsort(kind="stable")[: min(MOST_ROWS, np.count_nonzero(own < 1))]
    return at_own_times(train.rows.take(chosen), metadata[chosen])


def _positive(metadata: np.ndarray) -> np.ndarray:
    return metadata["targets"].max(axis=1) > 0


class Rows:
    """Sampled rows in time order, with their targets."""

    def __init__(
        self, sample: Batch, metadata: np.ndarray, decisions: Sequence[Decision], time: TimeColumn
    ) -> None:
        self.time, self.end = time, float(metadata["time"].max() * MICRO)
        self.span = self.end / MICRO - float(np.quantile(metadata["time"], 0.01))
        order = metadata["time"].argsort(kind="stable")
        self.batch, self.times = sample.take(order), np.rint(metadata["time"][order] * MICRO)
        # Rows of a list at different times are not compared: see `findings/lists.py`.
        moments = self.batch.columns[POSITION].to_numpy() + 1j * self.times
        self._lists = np.unique(moments, return_inverse=True)[1]
        self._sizes = np.bincount(self._lists)[self._lists]
        self.labels, self.weights = as_bernoulli(metadata[order])
        usable = [d for d in decisions if d.spare or d.column.settings.kind != "ignore"]
        self._used = [d.column for d in usable if not d.spare]
        usable = [d for d in usable if d.column.settings.serve_as is None]
        self.columns = {d.column.name: d.column for d in usable}
        self.keys = [d.column.name for d in usable if could_be_key(d.column, d.spare)]
        self._hashes: dict[str, np.ndarray] = {}

    def hashes(self, name: str) -> np.ndarray:
        if name not in self._hashes:
            _, valid, found = self.batch.valid(lambda rows: hash_column(rows, name))
            self._hashes[name] = np.full(len(self.batch), np.nan)
            self._hashes[name][valid] = found
        return self._hashes[name]

    def is_transient(self, name: str) -> bool:
        """Whether an id recurs, but only ever at one time."""
        ids = self.hashes(name)
        count = distinct(ids)
        return (
            count < 0.9 * np.isfinite(ids).sum() and distinct(combined([ids, self.times])) == count
        )

    def numbers(self, name: str) -> np.ndarray:
        return values.try_numbers(self.batch, name)[0]

    def standing(self, cells: np.ndarray) -> Iterator[np.ndarray]:
        """In a log of lists, the bins of a number's list feature."""

        def mean(numbers: np.ndarray) -> np.ndarray:
            return np.bincount(self._lists, numbers)[self._lists] / self._sizes

        if self._sizes.max() > 1:
            logs = signed_log(np.nan_to_num(cells))
            yield binned(standings(logs / (logs.std() or 1), mean)[1])

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """What the model knows without events: each id, and each other number's bin."""
        found = [binned(self._sizes)] if np.ptp(self._sizes) else []
        for column in self._used[:MOST_GROUPS]:
            found += [binned(self.numbers(column.name))] if column.state.get("edges") else []
            found += [np.fmax(self.hashes(column.name), -1)] if could_be_key(column, False) else []
        return found

    def booster(self, outcome: int) -> Booster | None:
        labels, weights = self.labels[:, outcome], self.weights[:, outcome].astype(np.float64)
        varies = weights.any() and np.ptp(labels[weights > 0]) > 0
        return Booster(self.groups, self.times, labels, weights) if varies else None
