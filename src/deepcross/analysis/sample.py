"""A bounded random sample of labelled rows, the same however the input is cut into files."""

from dataclasses import dataclass

import numpy as np

from deepcross.data.batch import Batch
from deepcross.errors import DeepcrossError
from deepcross.features.encoded import Encoded
from deepcross.features.stages.columns import Columns
from deepcross.prepare.chance import chances
from deepcross.scoring.evaluate import Labelled
from deepcross.scoring.predict import as_trained

SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class Sample:
    """The rows are in random order, so the first few are a sample too."""

    batch: Batch
    encoded: Encoded
    labels: np.ndarray
    weights: np.ndarray


def draw(rows: Labelled, columns: Columns, seed: int) -> Sample:
    kept: list[Batch] = []
    tickets, cutoff, start = np.empty(0), 1.0, 0
    for batch in rows.source.batches(rows.columns):
        drawn = chances(np.arange(start, start + len(batch)), seed)
        start += len(batch)
        _, weights = rows.facts(batch)
        chosen = np.flatnonzero((drawn < cutoff) & (weights is None or weights > 0))
        if not len(chosen):
            continue
        kept.append(batch.take(chosen))
        with as_trained(kept[-1]):
            columns.read(kept[-1])  # A fault is raised while its file and row are still known.
        tickets = np.append(tickets, drawn[chosen])
        if len(tickets) > 2 * SAMPLE_ROWS:
            lowest = tickets.argsort()[:SAMPLE_ROWS]
            kept, tickets = [Batch.concat(kept).take(lowest)], tickets[lowest]
            cutoff = tickets[-1]
    if len(tickets) < 2:
        raise DeepcrossError(
            f"Explaining exchanges values between rows, but {rows.source.name} has "
            f"{len(tickets)} that count.\nGive more rows, some thousands if you can."
        )
    batch = Batch.concat(kept).take(tickets.argsort()[:SAMPLE_ROWS])
    labels, weights = rows.facts(batch)
    weights = np.ones(len(batch)) if weights is None else weights.astype(np.float64)
    return Sample(batch, columns.apply(columns.read(batch)), labels, weights)
