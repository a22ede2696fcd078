"""`POST /recommend`: the best items of the whole catalogue for one user."""

from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.names import respell
from deepcross.data.readers.records import from_objects
from deepcross.errors import suggest
from deepcross.scoring.plan import CONTEXT
from deepcross.scoring.scorer import as_trained
from deepcross.serving.body import Refusal, fields, shown_json
from deepcross.serving.explore import checked_share, explored
from deepcross.serving.request import MAX_ROWS, check_flat
from deepcross.serving.served import Served
from deepcross.serving.served_log import record

FORM = 'Send {"context": {"user_id": "u1"}, "top": 10}.'
KEYS = ("context", "top", "exclude", "where", "repeats", "explore")


def recommend(served: Served, body: bytes, key: str | None) -> dict[str, Any]:
    scorer, given = served.scorer, fields(body, KEYS, FORM)
    if not (recommender := scorer.recommender):
        raise Refusal("The model is no recommender.\nSend it candidates, with POST /rank.")
    spec, context = recommender.spec, given.get("context")
    if not isinstance(context, dict):
        raise Refusal(f'"context" is {shown_json(context)}, not an object.\n{FORM}')
    names = [spec.user, *filter(None, [spec.time])]
    context = dict(zip(respell(list(context), names), context.values(), strict=True))
    if spec.user not in context:
        hint = suggest(spec.user, context) if context else "It is empty."
        raise Refusal(f"There is no {spec.user!r} in the context. {hint}\nSend null for a visitor.")
    check_flat(context, names, CONTEXT)
    where = given.get("where")
    lists = [given.get("exclude"), *(where.values() if isinstance(where, dict) else ())]
    if sum(len(each) for each in lists if isinstance(each, list)) > MAX_ROWS:
        raise Refusal(f"exclude and where may list at most {MAX_ROWS:,} values.", 413)
    share = checked_share(explore := given.get("explore"))
    served.clock.check(context)
    with served.scoring(context):
        for feed in served.feeds.values():
            feed.flush()
        ask = recommender.ask(given.get("top"), given.get("repeats"), where)
        batch = Batch({name: from_objects([context[name]]) for name in names if name in context})
        with as_trained(origin=CONTEXT):
            queries = recommender.queries(batch, given.get("exclude"))
        ((found, scores),) = recommender.scored(queries, ask)
    served.metrics.scored(scorer, len(scores), np.zeros_like(scorer.anomaly_rates))
    best = np.argsort(-scores, kind="stable")[: ask.top]
    order, propensities = explored(best, len(scores), share)
    items = recommender.log.items.spelt(found.item[order])
    answer = {"items": items, "scores": scores[order].tolist()}
    answer |= {} if explore is None else {"propensities": propensities.tolist()}
    answer |= record(served, context, {spec.item: items}, propensities.tolist())
    return answer | {"model_id": scorer.manifest.model_id}
