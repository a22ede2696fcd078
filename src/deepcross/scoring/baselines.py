"""What a model is compared with: another model, or a column of scores."""

from collections.abc import Sequence

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.derive.events import Events
from deepcross.errors import DeepcrossError, warn
from deepcross.scoring.scorer import Scorer


class Baseline:
    """No baseline. Calling a subclass gives its scores, as [rows, the model's outcomes]."""

    columns: Sequence[str] = ()
    """The columns that the rows must have."""
    outcomes: Sequence[str] = ()
    """The model's outcomes that it has a score for."""
    group: str | None = None
    """The column that names its lists."""
    ranking_only = False
    """Whether any score so far was not a probability."""

    def __call__(self, batch: Batch) -> np.ndarray | None:
        return None


class OtherModel(Baseline):
    """Outcomes are paired by name and kind."""

    def __init__(self, scorer: Scorer, other: Scorer) -> None:
        ours, theirs = ([(o.name, o.kind) for o in m.manifest.outcomes] for m in (scorer, other))
        places = {outcome: theirs.index(outcome) for outcome in ours if outcome in theirs}
        if not places and ours[0][1] != theirs[0][1]:
            raise DeepcrossError(
                f"The baseline predicts {theirs[0][0]!r} and the model {ours[0][0]!r}, of which "
                "only one is an amount.\nCompare with a model that has one of the same outcomes."
            )
        if not places:
            places = {ours[0]: 0}
            warn(
                f"The baseline predicts {theirs[0][0]!r}, but both models are measured against "
                f"{(scorer.reading or scorer.manifest.data).label!r}."
            )
        if scorer.group and other.group and scorer.group != other.group:
            raise DeepcrossError(
                f"The model takes its lists from {scorer.group!r}, and the baseline from "
                f"{other.group!r}.\nWrite the baseline's scores with `deepcross predict --keep`, "
                "and compare with --baseline-column."
            )
        self.group = other.group
        self.columns, self.outcomes = other.columns, [name for name, _ in places]
        self._events = other.events
        if spec := other.manifest.events:
            if not (other.events and other.events.states):  # It takes the model's tables.
                self._events = Events.read_from(spec, scorer.reading, scorer.joins)
                self._events.check_given()
            self.columns = spec.given(other.columns)
        self._other, self._places = other, [places.get(outcome, 0) for outcome in ours]

    def __call__(self, batch: Batch) -> np.ndarray:
        if self._events:
            (batch,) = self._events.added([batch])
        return self._other.score(batch).predictions[:, self._places]


class ScoreColumn(Baseline):
    """Scores for the first outcome, whatever made them. For an amount they are amounts."""

    def __init__(self, scorer: Scorer, name: str) -> None:
        outcomes = scorer.manifest.outcomes
        self.columns, self.outcomes, self._width = [name], [outcomes[0].name], len(outcomes)
        self._binary = outcomes[0].kind == "binary"

    def __call__(self, batch: Batch) -> np.ndarray:
        scores, _ = values.try_numbers(batch, self.columns[0])
        remedy = "Give every row a finite score, or leave out the rows that have none"
        batch.refuse(~np.isfinite(scores), self.columns[0], "is the baseline's score", remedy)
        self.ranking_only |= self._binary and bool(((scores < 0) | (scores > 1)).any())
        # In float32, a model's own predictions, read back from text, tie with it exactly.
        with np.errstate(over="ignore"):
            return np.tile(scores.astype(np.float32)[:, None], self._width)


def baseline_of(scorer: Scorer, other: Scorer | None, column: str | None) -> Baseline:
    if other and column:
        raise DeepcrossError(
            "There is both a baseline model and a baseline column.\nCompare with one at a time."
        )
    if other:
        return OtherModel(scorer, other)
    return ScoreColumn(scorer, column) if column else Baseline()
