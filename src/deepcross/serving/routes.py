"""The routes that score: what each takes, and what it answers.

They run in a thread. One that is a generator yields wherever other requests may have a turn.
"""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np
from pydantic_core import to_json

from deepcross.data.batch import Batch, InputError, shown
from deepcross.data.names import name_key, respell
from deepcross.data.readers.records import from_objects
from deepcross.errors import suggest
from deepcross.scoring.objects import Cells
from deepcross.scoring.outcomes import is_plain
from deepcross.scoring.plan import CONTEXT, Plan
from deepcross.scoring.predict import scored
from deepcross.scoring.rank import Ranker, Ranking
from deepcross.scoring.scorer import Scorer, as_trained
from deepcross.serving.body import Refusal, fields, shown_json
from deepcross.serving.explore import explored
from deepcross.serving.records import Columns
from deepcross.serving.request import MAX_ROWS, Query, check_flat
from deepcross.serving.served import Served
from deepcross.serving.store import RANKING, StoreError
from deepcross.serving.store.breaker import WRITE

Answer = dict[str, Any]
RANK_OPTIONS = ("top", "weights", "times")
RECOMMEND_FORM = 'Send {"context": {"user_id": "u1"}, "top": 10}.'


def predict(served: Served, body: bytes, key: str) -> Generator[None, None, Answer]:
    manifest = _for_rows(served).manifest
    query = Query(body, served.scorer, served.clock if manifest.events else None)
    served.catch_up()
    plan = Plan(served.scorer, query.context)
    runs = yield from _scored(served, query, plan, lambda cells, predictions: predictions)
    each = np.concatenate([np.empty((0, len(manifest.outcomes)), np.float32), *runs]).T.tolist()
    if is_plain(manifest.outcomes):
        return {"probabilities": each[0], "model_id": manifest.model_id}
    named = {outcome.name: own for outcome, own in zip(manifest.outcomes, each, strict=True)}
    return {"predictions": named, "model_id": manifest.model_id}


def rank(served: Served, body: bytes, key: str) -> Generator[None, None, Answer]:
    scorer = _for_rows(served)
    query = Query(body, scorer, served.clock, (*RANK_OPTIONS, "explore"))
    ranking = Ranking.of(scorer, *map(query.options.get, RANK_OPTIONS))
    # A score times a table's cell gives the cell away. A value in the context hides the table's.
    hidden = served.private.difference(map(name_key, served.times))
    if (times := ranking.times) and name_key(times) in hidden and times not in query.context:
        raise Refusal(
            f"times is {shown(times)}, which the server keeps to itself.\n"
            "Send it in the context, or list it in the server's --times."
        )
    served.clock.check(query.whole_context)
    served.catch_up()
    ranker = Ranker(scorer, ranking, query.context)
    runs = yield from _scored(served, query, ranker.plan, ranker.scores)
    scores = np.concatenate([np.empty(0, np.float32), *runs])
    best, best_scores = ranking.best(scores)
    scores[best] = best_scores
    order, chances = explored(best, len(scores), query.options.get("explore"))
    items = query.rows.picked(order.tolist()) if served.breaker else {}
    answer = {"order": order.tolist(), "scores": scores[order].tolist()}
    return answer | _recorded(served, query.options, query.whole_context, items, chances)


def recommend(served: Served, body: bytes, key: str) -> Answer:
    keys = ("context", "top", "exclude", "where", "repeats", "explore")
    scorer, given = served.scorer, fields(body, keys, RECOMMEND_FORM)
    if not (recommender := scorer.recommender):
        raise Refusal("The model is no recommender.\nSend it candidates, with POST /rank.")
    spec, context = recommender.spec, given.get("context")
    if not isinstance(context, dict):
        raise Refusal(f'"context" is {shown_json(context)}, not an object.\n{RECOMMEND_FORM}')
    names = [spec.user, *filter(None, [spec.time])]
    context = dict(zip(respell(list(context), names), context.values(), strict=True))
    if spec.user not in context:
        hint = suggest(spec.user, context) if context else "It is empty."
        raise Refusal(f"There is no {spec.user!r} in the context. {hint}\nSend null for a visitor.")
    for name in (names := [name for name in names if name in context]):
        check_flat(name, context[name], CONTEXT)
    where = given.get("where")
    lists = [given.get("exclude"), *(where.values() if isinstance(where, dict) else ())]
    if sum(len(each) for each in lists if isinstance(each, list)) > MAX_ROWS:
        raise Refusal(f"exclude and where may list at most {MAX_ROWS:,} values.", 413)
    served.clock.check(context)
    served.catch_up()
    for feed in served.follower.feeds.values():
        feed.flush()
    ask = recommender.ask(given.get("top"), given.get("repeats"), where)
    with as_trained(origin=CONTEXT):
        batch = Batch({name: from_objects([context[name]]) for name in names})
        queries = recommender.queries(batch, given.get("exclude"))
    ((found, scores),) = recommender.scored(queries, ask)
    served.metrics.scored(scorer, len(scores), np.zeros_like(scorer.anomaly_rates))
    best = np.argsort(-scores, kind="stable")[: ask.top]
    order, chances = explored(best, len(scores), given.get("explore"))
    items = recommender.log.items.spelt(found.item[order])
    answer = {"items": items, "scores": scores[order].tolist()}
    return answer | _recorded(served, given, context, {spec.item: items}, chances)


def _for_rows(served: Served) -> Scorer:
    if served.scorer.manifest.recommender:
        raise Refusal("The model is a recommender, and finds its own candidates.\nUse /recommend.")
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


def _recorded(
    served: Served, given: Answer, context: Answer, items: Columns, propensities: np.ndarray
) -> Answer:
    """The rest of a list's answer. If the store fails, the list stands, with no `request_id`."""
    answer: Answer = {} if given.get("explore") is None else {"propensities": propensities.tolist()}
    if served.breaker:
        record = served.log.impressions(context, items, propensities.tolist())
        try:
            with served.breaker(WRITE) as store:
                store.append(RANKING, to_json(record), record["id"])
            answer["request_id"] = record["id"]
        except StoreError:
            served.metrics.unrecorded.inc()
            answer["request_id"] = None
    return answer | {"model_id": served.scorer.manifest.model_id}
