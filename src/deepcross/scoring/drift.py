"""Warning when the rows that are scored do not look like those of training."""

from collections.abc import Container, Iterator

import numpy as np

from deepcross.data.batch import Batch
from deepcross.errors import warn
from deepcross.scoring.predict import Stream
from deepcross.scoring.scorer import Scorer

STATES = ("missing", "unseen or rare")
DRIFT_ROWS = 20
"""Fewer rows than this say nothing about drift."""


def watched(stream: Stream) -> Iterator[tuple[Batch, np.ndarray]]:
    """Each batch with its predictions, and after the last, any warning."""
    rows, unfamiliar = 0, np.zeros((len(stream.scorer.columns), 2))
    for batch, scores in stream:
        rows, unfamiliar = rows + len(batch), unfamiliar + scores.unfamiliar
        yield batch, scores.predictions
    warn_of_drift(stream.scorer, unfamiliar, rows, stream.constants)


def warn_of_drift(
    scorer: Scorer, unfamiliar: np.ndarray, rows: int, constants: Container[str]
) -> None:
    if rows < DRIFT_ROWS:
        return
    for name, shares in zip(scorer.columns, unfamiliar / rows, strict=True):
        for state, now, before in zip(
            STATES, shares, scorer.manifest.unfamiliar[name], strict=True
        ):
            if now > 0.5 and now - before > 0.3 and name not in constants:
                warn(
                    f"Column {name!r} is {state} in {now:.0%} of the rows, against "
                    f"{before:.0%} in training. Check how it is filled, or update the model "
                    "with newer rows."
                )
