"""The first pass over a log: its size, its labels, a sample, and which rows are the newest."""

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.labels import LabelCounter
from deepcross.data.spelling import plain
from deepcross.errors import DeepcrossError
from deepcross.prepare.chance import SAMPLE, Reservoir, chances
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
            if drawn := survey.draw(batch, chances(positions, seed, SAMPLE)):
                survey.shrink_to_fit(drawn)
    survey = log.team.merged(survey)
    if not survey.weight:
        found = "only rows of weight 0" if survey.rows else "no rows"
        raise DeepcrossError(f"{log.source.name} has {found}.\nGive data with labelled rows.")
    log.mean_weight = survey.weight / survey.rows
    return survey


class Survey(Reservoir):
    """What a scan has found, beside its sample of the rows."""

    def __init__(self, label: str, columns: int, seed: int) -> None:
        super().__init__(min(SAMPLE_ROWS, SAMPLE_CELLS // columns))
        self.rows, self.weight = 0, 0.0
        self.labels, self.newest = LabelCounter(label), Newest(seed)

    def shrink_to_fit(self, rows: Batch) -> None:
        # A few rows count as 100, so that one long row does not shrink the sample.
        size = sum(plain(cells).nbytes for cells in rows.columns.values()) / max(len(rows), 100)
        self.size = min(self.size, max(1000, int(SAMPLE_BYTES / max(size, 1))))

    def merge(self, other: "Survey") -> None:
        self.rows += other.rows
        self.weight += other.weight
        self.labels.merge(other.labels)
        self.newest.merge(other.newest)
        self.drawn += other.drawn
        self.size = min(self.size, other.size)
