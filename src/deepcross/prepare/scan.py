"""The first pass over a log: its size, its labels, a sample, and which rows are the newest."""

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.labels import LabelCounter
from deepcross.data.spelling import plain
from deepcross.errors import DeepcrossError
from deepcross.prepare.chance import SAMPLE, chances
from deepcross.prepare.log import Log
from deepcross.prepare.split import Newest

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 4_000_000
SAMPLE_BYTES = 64 << 20
"""The sample stays within all three limits, so wide rows and long cells make it smaller."""


def scan(log: Log, columns: list[str], seed: int) -> "Survey":
    """What the whole team finds in the log. The sample has the named `columns`."""

    def read(batch: Batch) -> tuple[np.ndarray, np.ndarray, LabelCounter]:
        weights, times, labels = log.weights(batch), log.times(batch), LabelCounter(log.label)
        labels.add(batch)
        return weights, times, labels

    survey = Survey(log.label, len(columns) + 1, seed)
    with log.team.together():
        for batch, positions, (weights, times, labels) in log.rows("reading", columns, read):
            survey.rows += len(batch)
            survey.weight += float(weights.sum(dtype=np.float64))
            survey.labels.merge(labels)
            survey.newest.add(times, positions)
            survey.draw(batch, chances(positions, seed, SAMPLE))
    survey = log.team.merged(survey)
    if not survey.weight:
        found = "only rows of weight 0" if survey.rows else "no rows"
        raise DeepcrossError(f"{log.source.name} has {found}.\nGive data with labelled rows.")
    log.mean_weight = survey.weight / survey.rows
    return survey


class Survey:
    """What a scan has found. Each row has a random ticket, and the lowest ones make the sample."""

    def __init__(self, label: str, columns: int, seed: int) -> None:
        self.rows, self.weight = 0, 0.0
        self.labels, self.newest = LabelCounter(label), Newest(seed)
        self._size = min(SAMPLE_ROWS, SAMPLE_CELLS // columns)
        self._drawn: list[tuple[Batch, np.ndarray]] = []
        self._highest = 1.0
        """No ticket above this can be in the sample any more."""

    def draw(self, batch: Batch, tickets: np.ndarray) -> None:
        if len(lucky := np.flatnonzero(tickets < self._highest)):
            rows = batch.take(lucky)
            self._drawn.append((rows, tickets[lucky]))
            # The size of a few rows is taken as that of 100, lest one long row shrink the sample.
            size = sum(plain(cells).nbytes for cells in rows.columns.values()) / max(len(rows), 100)
            self._size = min(self._size, max(1000, int(SAMPLE_BYTES / max(size, 1))))
        if sum(len(rows) for rows, _ in self._drawn) > 1.5 * self._size:
            self.sample()

    def merge(self, other: "Survey") -> None:
        self.rows += other.rows
        self.weight += other.weight
        self.labels.merge(other.labels)
        self.newest.merge(other.newest)
        self._drawn += other._drawn
        self._size = min(self._size, other._size)

    def sample(self) -> Batch:
        """Rows drawn evenly from the whole log, in random order. Other drawn rows are let go."""
        batches, parts = zip(*self._drawn, strict=True)
        tickets = np.concatenate(parts)
        lowest = np.argsort(tickets)[: self._size]
        self._drawn = [(Batch.concat(batches).take(lowest), tickets[lowest])]
        if len(lowest) == self._size:
            self._highest = tickets[lowest[-1]]
        return self._drawn[0][0]
