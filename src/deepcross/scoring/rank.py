"""The best of some candidates, by a blend of the outcomes times a bid."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.names import name_key, respell
from deepcross.data.source import Data
from deepcross.errors import DeepcrossError, suggest
from deepcross.scoring.drift import Watch
from deepcross.scoring.objects import Cells
from deepcross.scoring.plan import CONTEXT, Plan, Used, used_context
from deepcross.scoring.predict import scored
from deepcross.scoring.scorer import Scorer, as_trained

TOP = 10
LIST_ROWS = 500
"""Up to this many candidates are judged for drift as one list, and not as a sample."""
LARGEST = 1e38
TIE = 1e-6
"""Scores within this relative distance are tied: matrix products round equal rows differently."""


@dataclass(frozen=True)
class Ranking:
    """How candidates are ordered, and how many are kept."""

    top: int
    weights: np.ndarray
    """One for each outcome."""
    times: str | None
    """The column that the blend is multiplied by."""

    @classmethod
    def of(cls, scorer: Scorer, top: Any, weights: Any, times: Any) -> Self:
        """From the user's arguments, of which any may be None."""
        top = checked_top(top)
        if times is not None and not (isinstance(times, str) and times.strip()):
            raise DeepcrossError(f"times is {times!r:.60}, but must be a column's name.")
        times = times and spelt_as(scorer, times)
        return cls(top, _weights([o.name for o in scorer.manifest.outcomes], weights), times)

    @property
    def also(self) -> list[str]:
        """The columns that it reads beside the model's."""
        return [self.times] if self.times else []

    def bids(self, batch: Batch, origin: str = "") -> np.ndarray:
        """The `times` column of some rows."""
        name = str(self.times)
        bids, _ = values.try_numbers(batch, name)
        with as_trained(origin=origin):
            batch.refuse(
                ~np.isfinite(bids), name, "multiplies the score", "Give every row a number"
            )
        return bids

    def blend(self, predictions: np.ndarray, bids: np.ndarray | float = 1.0) -> np.ndarray:
        """float32 [rows], from [rows, outcomes]."""
        with np.errstate(over="ignore", invalid="ignore"):
            scores = (np.einsum("ro,o->r", predictions, self.weights) * bids).astype(np.float32)
        if not np.isfinite(scores).all():
            raise DeepcrossError("A score is too large to hold.\nScale down the weights or times.")
        return scores

    def best(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the best, and their scores. Ties keep their order, and get one score."""
        order = np.arange(len(scores))
        if len(scores) > self.top:
            least = np.partition(scores, -self.top)[-self.top]
            order = (scores >= least - 2 * TIE * abs(least)).nonzero()[0]
        order = order[(-scores[order]).argsort(kind="stable")]
        best = scores[order].astype(np.float64)
        near = (best[:-1] - best[1:] <= TIE * np.abs(best[:-1])).nonzero()[0]
        if (best[near] != best[near + 1]).any():
            # Each takes the score of the tie's first, so a long run of near scores is not one tie.
            for at in near.tolist():
                if best[at] - best[at + 1] <= TIE * abs(best[at]):
                    best[at + 1] = best[at]
            order = order[np.lexsort((order, -best))]
        return order[: self.top], best[: self.top].astype(np.float32)


class Ranker:
    """One context, against which batches of candidates are scored. Its values are encoded once."""

    def __init__(self, scorer: Scorer, ranking: Ranking, context: Used) -> None:
        self._ranking = ranking
        self.plan = Plan(scorer, context, anywhere=ranking.also, ranking=True)
        self._bids: np.ndarray | float | None = None if ranking.times else 1.0
        """None if each candidate has its own."""
        if self.plan.context and ranking.times in self.plan.from_context:
            cells = self.plan.context.only(str(ranking.times))
            self._bids = ranking.bids(cells, "" if cells.links else CONTEXT)

    def scores(self, cells: Cells, predictions: np.ndarray) -> np.ndarray:
        ranking, bids = self._ranking, self._bids
        if bids is None:
            bids = ranking.bids(cells.only(str(ranking.times)))
        return ranking.blend(predictions, bids)


def rank(
    scorer: Scorer, candidates: Data, context: Mapping[str, Any], ranking: Ranking
) -> tuple[np.ndarray, np.ndarray]:
    ranker = Ranker(scorer, ranking, used_context(scorer, context, ranking.also))
    parts = [np.empty(0, np.float32)]
    watch = catalogue_watch(scorer, ranker.plan.from_context)
    for cells, scores in scored(ranker.plan, candidates):
        parts.append(ranker.scores(cells, scores.predictions))
        watch.add(cells, scores)
    watch.warn()
    return ranking.best(np.concatenate(parts))


def checked_top(top: Any, most: float = np.inf) -> int:
    """The user's `top`, or the default for None."""
    top = TOP if top is None else top
    if isinstance(top, bool) or not isinstance(top, Integral) or not 1 <= int(top) <= most:
        span = f" from 1 to {most:,}" if most < np.inf else ", 1 or more"
        raise DeepcrossError(f"top is {top!r:.60}, but must be a whole number{span}.")
    return int(top)


def spelt_as(scorer: Scorer, name: str) -> str:
    """A column's name as the model or a join spells it, if either has it."""
    known = [*scorer.inputs, *scorer.constants, *scorer.keys]
    return name if name in known else respell([name], known)[0]


def catalogue_watch(scorer: Scorer, shared: Set[str]) -> Watch:
    """It skips joined columns: a table has each item once, whereas a log repeats popular ones."""
    joined = {name for join in scorer.manifest.joins for name in (join.key, *join.columns)}
    return Watch(scorer, shared | joined if scorer.joins.tables else shared, LIST_ROWS)


def _weights(outcomes: list[str], given: Any) -> np.ndarray:
    if given is None:
        return np.array([1.0] + [0.0] * (len(outcomes) - 1))
    if not isinstance(given, Mapping) or not given:
        raise DeepcrossError(
            f"weights is {given!r:.60}, but must give a number for one outcome or more, as in "
            f'{{"{outcomes[0]}": 1}}.'
        )
    weights, places = np.zeros(len(outcomes)), {name_key(n): at for at, n in enumerate(outcomes)}
    seen = set()
    for name, weight in given.items():
        at = outcomes.index(name) if name in outcomes else places.get(name_key(str(name)))
        if at is None:
            hint = suggest(str(name)[:60], outcomes)
            raise DeepcrossError(f"The model has no outcome {name!r:.60} to weigh. {hint}")
        if at in seen:
            raise DeepcrossError(
                f"The outcome {outcomes[at]!r} is weighed twice.\nGive one weight."
            )
        number = isinstance(weight, int | float | np.integer | np.floating)
        if not number or isinstance(weight, bool) or not -LARGEST < weight < LARGEST:
            raise DeepcrossError(f"The weight of {name!r} is {weight!r:.60}, but must be a number.")
        weights[at] = weight
        seen.add(at)
    return weights
