"""The routes that score rows: what each takes beside the rows, and what it answers.

All of them share the limits, the slices and the turns.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from deepcross.data.batch import IN_MEMORY, InputError
from deepcross.errors import DeepcrossError
from deepcross.scoring.objects import Cells
from deepcross.scoring.outcomes import is_plain
from deepcross.scoring.plan import Plan
from deepcross.scoring.predict import scored
from deepcross.scoring.rank import Ranker, Ranking
from deepcross.scoring.scorer import Scorer, Scores
from deepcross.serving.body import Refusal
from deepcross.serving.request import ORIGIN, Query

Answer: TypeAlias = dict[str, Any]


class Work(NamedTuple):
    """How one request is answered."""

    plan: Plan
    each: Callable[[Cells, np.ndarray], np.ndarray]
    """What is kept of a slice's predictions."""
    answer: Callable[[np.ndarray], Answer]
    """Turns all that into JSON."""


@dataclass(frozen=True)
class Route:
    options: tuple[str, ...]
    """The keys that a body may have beside `rows` and `context`."""
    begin: Callable[[Scorer, Query], Work]
    """Checks the options and the context before any row is scored."""


def _predict(scorer: Scorer, query: Query) -> Work:
    outcomes = scorer.manifest.outcomes

    def answer(each: np.ndarray) -> Answer:
        if is_plain(outcomes):
            return {"probabilities": each[:, 0].tolist()}
        return {
            "predictions": {o.name: own.tolist() for o, own in zip(outcomes, each.T, strict=True)}
        }

    return Work(Plan(scorer, query.context), lambda cells, predictions: predictions, answer)


def _rank(scorer: Scorer, query: Query) -> Work:
    ranking = Ranking.of(scorer, *map(query.options.get, RANKING))
    ranker = Ranker(scorer, ranking, query.context)

    def answer(scores: np.ndarray) -> Answer:
        order, best = ranking.best(scores.ravel())
        return {"order": order.tolist(), "scores": best.tolist()}

    return Work(ranker.plan, ranker.scores, answer)


RANKING = ("top", "weights", "times")
ROUTES = {"/predict": Route((), _predict), "/rank": Route(RANKING, _rank)}


def work(
    route: Route, scorer: Scorer, body: bytes
) -> Generator[None, None, tuple[Answer, Scores] | Refusal]:
    """Answer a request, with a pause after each slice but the last."""
    kept, unfamiliar, before = [], np.zeros_like(scorer.unfamiliar), 0
    parts = [np.empty((0, len(scorer.manifest.outcomes)), np.float32)]
    # A refusal is not raised across threads, where its traceback would keep the rows alive.
    try:
        query = Query.parse(body, scorer, route.options)
        job = route.begin(scorer, query)
        for before, rows in query.slices():
            if before:
                yield
            for cells, scores in scored(job.plan, rows):
                kept.append(job.each(cells, scores.predictions))
                parts.append(scores.predictions)
                unfamiliar += scores.unfamiliar
        answer = job.answer(np.concatenate(kept) if kept else parts[0])
        scores = Scores(np.concatenate(parts), unfamiliar)
        return answer | {"model_id": scorer.manifest.model_id}, scores
    except Refusal as refusal:
        return Refusal(str(refusal), refusal.status)
    except DeepcrossError as error:
        if isinstance(error, InputError) and error.origin == IN_MEMORY:
            return Refusal(error.reworded(ORIGIN, before))
        return Refusal(str(error))
