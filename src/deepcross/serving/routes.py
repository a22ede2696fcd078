"""The POST routes: what each takes, and what it answers.

A route is a generator that runs in a thread, and yields wherever other requests may have a turn.
"""

from collections.abc import Callable, Generator
from http import HTTPStatus
from typing import Any, TypeAlias

import numpy as np

from deepcross.data.batch import IN_MEMORY, InputError
from deepcross.errors import DeepcrossError
from deepcross.scoring.objects import Cells
from deepcross.scoring.outcomes import is_plain
from deepcross.scoring.plan import Plan
from deepcross.scoring.predict import scored
from deepcross.scoring.rank import Ranker, Ranking
from deepcross.scoring.scorer import Scorer
from deepcross.serving.body import Refusal
from deepcross.serving.events import events
from deepcross.serving.explore import checked_share, explored
from deepcross.serving.recommend import recommend
from deepcross.serving.request import ORIGIN, Query
from deepcross.serving.served import Served
from deepcross.serving.served_log import feedback, record
from deepcross.serving.store import StoreError

Answer: TypeAlias = dict[str, Any]
Route: TypeAlias = Callable[[Served, bytes, str | None], Generator[None, None, Answer]]
"""It takes the body and the `Idempotency-Key` header."""
RANKING = ("top", "weights", "times")


def _predict(served: Served, body: bytes, key: str | None) -> Generator[None, None, Answer]:
    manifest = _for_rows(served).manifest
    query = Query.parse(body, served, (), stamp=bool(manifest.events))
    with served.scoring(query.columns):
        plan = Plan(served.scorer, query.context)
        runs = yield from _scored(served, query, plan, lambda cells, predictions: predictions)
    each = np.concatenate([np.empty((0, len(manifest.outcomes)), np.float32), *runs]).T.tolist()
    if is_plain(manifest.outcomes):
        return {"probabilities": each[0], "model_id": manifest.model_id}
    named = {outcome.name: own for outcome, own in zip(manifest.outcomes, each, strict=True)}
    return {"predictions": named, "model_id": manifest.model_id}


def _rank(served: Served, body: bytes, key: str | None) -> Generator[None, None, Answer]:
    scorer, query = _for_rows(served), Query.parse(body, served, (*RANKING, "explore"), stamp=True)
    ranking = Ranking.of(scorer, *map(query.options.get, RANKING))
    share = checked_share(explore := query.options.get("explore"))
    if ranking.times:
        served.check_times(ranking.times, query.columns)
    with served.scoring(query.columns):
        served.clock.check(query.whole_context)
        ranker = Ranker(scorer, ranking, query.context)
        runs = yield from _scored(served, query, ranker.plan, ranker.scores)
    scores = np.concatenate([np.empty(0, np.float32), *runs])
    best, best_scores = ranking.best(scores)
    scores[best] = best_scores
    order, propensities = explored(best, len(scores), share)
    answer: Answer = {"order": order.tolist(), "scores": scores[order].tolist()}
    answer |= {} if explore is None else {"propensities": propensities.tolist()}
    if served.breaker:
        items = query.picked(answer["order"])
        answer |= record(served, query.whole_context, items, propensities.tolist())
    return answer | {"model_id": scorer.manifest.model_id}


def _for_rows(served: Served) -> Scorer:
    if served.scorer.manifest.recommender:
        raise Refusal(
            "The model is a recommender, which finds its own candidates.\nUse /recommend."
        )
    return served.scorer


def _scored(
    served: Served, query: Query, plan: Plan, keep: Callable[[Cells, np.ndarray], np.ndarray]
) -> Generator[None, None, list[np.ndarray]]:
    """What `keep` gives for each slice of the rows, with a pause between slices."""
    kept, anomalies = [], np.zeros_like(served.scorer.anomaly_rates)
    for before, rows in query.slices():
        if before:
            yield
        try:
            for cells, scores in scored(plan, rows):
                kept.append(keep(cells, scores.predictions))
                anomalies += scores.anomalies
        except InputError as error:
            error.row = error.row and error.row + before
            raise
    served.metrics.scored(served.scorer, sum(map(len, kept)), anomalies)
    return kept


def in_one_step(answer: Callable[[Served, bytes, str | None], Answer]) -> Route:
    def route(served: Served, body: bytes, key: str | None) -> Generator[None, None, Answer]:
        yield from ()
        return answer(served, body, key)

    return route


ROUTES: dict[str, Route] = {
    "/predict": _predict,
    "/rank": _rank,
    "/recommend": in_one_step(recommend),
    "/events": in_one_step(events),
    "/feedback": in_one_step(feedback),
}


def work(
    route: Route, served: Served, body: bytes, key: str | None
) -> Generator[None, None, Answer | Refusal]:
    """A refusal is returned, since across threads its traceback would keep the rows alive."""
    try:
        return (yield from route(served, body, key))
    except Refusal as refusal:
        return Refusal(str(refusal), refusal.status)
    except StoreError:  # Its message is for the server's log.
        message = "The store is down or full.\nSend the request again, with the same key."
        return Refusal(message, HTTPStatus.SERVICE_UNAVAILABLE)
    except DeepcrossError as error:
        if isinstance(error, InputError) and error.origin == IN_MEMORY:
            return Refusal(error.reworded(ORIGIN))
        return Refusal(str(error))
