"""A bounded random sample of labelled rows, the same however the input is cut into files."""

from dataclasses import dataclass

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.groups import per_list
from deepcross.errors import DeepcrossError
from deepcross.features.stages.columns import Columns
from deepcross.prepare.sampling import Reservoir, row_uniforms
from deepcross.runtime.progress import tracked
from deepcross.scoring.labelled import Labelled
from deepcross.scoring.scorer import as_trained

SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 25_000_000


@dataclass(frozen=True)
class Sample:
    """The rows, or their lists, are in random order, so the first few are a sample too."""

    batch: Batch
    labels: np.ndarray
    """[rows, outcomes], NaN where not known."""
    weights: np.ndarray
    """Each row's sample weight times its impressions."""
    impressions: np.ndarray

    @classmethod
    def of(cls, rows: Labelled, batch: Batch) -> "Sample":
        labels, *given = rows.metadata(batch)
        weights, shown = (np.ones(len(batch)) if part is None else part for part in given)
        return cls(batch, labels, weights.astype(np.float64) * shown, shown)


def draw(rows: Labelled, columns: Columns, seed: int) -> Sample:
    reservoir = Reservoir(min(SAMPLE_ROWS, SAMPLE_CELLS // len(rows.columns)))
    start = counted = 0
    for batch in tracked(rows.batches(), "sampling", unit="rows", size=len):
        priorities = row_uniforms(np.arange(start, start + len(batch)), seed)
        start += len(batch)
        priorities[Sample.of(rows, batch).weights == 0] = 1  # Such a row is never drawn.
        if rows.scorer.group:  # A list is drawn whole.
            starts = rows.scorer.list_starts(batch)
            counts = per_list(np.minimum, priorities, starts) < 1
            firsts = per_list(np.minimum, np.arange(start - len(batch), start), starts)
            priorities = np.where(counts, row_uniforms(firsts, seed), 1)
        if drawn := reservoir.draw(batch, priorities):
            counted += len(drawn)
            with as_trained():
                columns.read(drawn)  # A bad cell raises here, while its file and row are known.
    if counted < 2:
        raise DeepcrossError(
            f"Explaining exchanges values between rows, but {rows.source.name} has "
            f"{counted} that count.\nGive more rows, some thousands if you can."
        )
    return Sample.of(rows, reservoir.sample())
