"""The first pass over a log: its size, its labels and a sample."""

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.labels import LabelCounter
from deepcross.data.spelling import plain
from deepcross.errors import DeepcrossError
from deepcross.prepare.log import Log
from deepcross.prepare.sampling import SAMPLE, Reservoir, row_uniforms
from deepcross.settings import DataSettings

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 4_000_000
SAMPLE_BYTES = 64 << 20
"""The sample stays within all three limits, so wide rows and long cells make it smaller."""
VALID_ROWS = 2000
"""The sample of the validation rows only has to show where their numbers lie."""
POSITION = " position"
"""The sample's column of rows' places in the log, or their lists'. Names have no leading space."""


def scan(log: Log, columns: list[str], seed: int, most: int | None = None) -> "Survey":
    """What all the processes find in the log. The sample has the named `columns`."""

    def read(batch: Batch) -> tuple[np.ndarray, np.ndarray, list[LabelCounter]]:
        weights, shown, labels = log.weights(batch), log.impressions(batch), _counters(log.settings)
        log.times(batch, log.settings.time)  # An invalid time is reported with its row here.
        for counter in labels:
            counter.add(batch)
        return weights, shown, labels

    survey = Survey(_counters(log.settings), len(columns) + 1, seed)
    survey.size = min(survey.size, most or survey.size)
    with log.process_group.together():
        for batch, positions, (weights, shown, labels) in log.rows("reading", columns, read):
            survey.rows += len(batch)
            survey.impressions += int(shown.sum())
            survey.weight += float(weights @ shown)
            survey.count(labels)
            firsts = log.by_list(np.minimum, positions, batch)
            placed = batch.with_columns({POSITION: pa.array(firsts)})
            if drawn := survey.draw(placed, row_uniforms(firsts, seed, SAMPLE)):
                survey.shrink_to_fit(drawn)
    log.check_skipped()
    survey = log.process_group.merged(survey)
    survey.log = log
    if not survey.weight:
        found = "only rows of weight 0" if survey.impressions else "no impressions"
        found = found if survey.rows else "no rows"
        raise DeepcrossError(f"{log.source.name} has {found}.\nGive data with labelled rows.")
    return survey


def _counters(data: DataSettings) -> list[LabelCounter]:
    """One for each label that has two values."""
    return [
        LabelCounter(name, further=name != data.label, blank=outcome.blank)
        for name, outcome in data.labels.items()
        if outcome.kind == "binary" and not data.impressions
    ]


class Survey(Reservoir):
    """What a scan has found, beside its sample of the rows."""

    log: Log

    def __init__(self, labels: list[LabelCounter], columns: int, seed: int) -> None:
        super().__init__(min(SAMPLE_ROWS, SAMPLE_CELLS // columns))
        self.rows, self.impressions, self.weight = 0, 0, 0.0
        self.labels, self.seed = labels, seed

    def count(self, labels: list[LabelCounter]) -> None:
        for own, other in zip(self.labels, labels, strict=True):
            own.merge(other)

    def shrink_to_fit(self, rows: Batch) -> None:
        # A few rows count as 100, so that one long row does not shrink the sample.
        size = sum(
            plain(cells).nbytes for name, cells in rows.columns.items() if name != POSITION
        ) / max(len(rows), 100)
        self.size = min(self.size, max(1000, int(SAMPLE_BYTES / max(size, 1))))

    def merge(self, other: "Survey") -> None:
        self.rows += other.rows
        self.weight += other.weight
        self.impressions += other.impressions
        self.count(other.labels)
        self.drawn += other.drawn
        self.size = min(self.size, other.size)
