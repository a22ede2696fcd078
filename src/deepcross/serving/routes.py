"""The routes that score rows: what each takes beside the rows, and what it answers.

All of them share the limits, the slices and the turns.
"""

import re
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from deepcross.data.batch import IN_MEMORY, place
from deepcross.errors import DeepcrossError
from deepcross.scoring.outcomes import is_plain
from deepcross.scoring.predict import predict
from deepcross.scoring.scorer import Scorer, Scores
from deepcross.serving.body import Refusal
from deepcross.serving.request import ORIGIN, Query

Answer: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Route:
    options: tuple[str, ...]
    """The keys that a body may have beside `rows` and `context`."""
    plan: Callable[[Scorer, Query], Callable[[np.ndarray], Answer]]
    """Checks the options before any row is scored. What it gives turns predictions into JSON."""


def _predict(scorer: Scorer, query: Query) -> Callable[[np.ndarray], Answer]:
    if is_plain(scorer.manifest.outcomes):
        return lambda predictions: {"probabilities": predictions[:, 0].tolist()}
    names = [outcome.name for outcome in scorer.manifest.outcomes]
    return lambda each: {"predictions": dict(zip(names, each.T.tolist(), strict=True))}


ROUTES = {"/predict": Route((), _predict)}


def work(
    route: Route, scorer: Scorer, body: bytes
) -> Generator[None, None, tuple[Answer, Scores] | Refusal]:
    """Answer a request, with a pause after each slice but the last."""
    parts: list[Scores] = []
    before = 0
    # A refusal is not raised across threads, where its traceback would keep the rows alive.
    try:
        query = Query.parse(body, scorer, route.options)
        finish = route.plan(scorer, query)
        for before, rows in query.slices():
            if before:
                yield
            parts.append(predict(scorer, rows, query.context))
        predictions, unfamiliar = zip(*parts, strict=True)
        scores, before = Scores(np.concatenate(predictions), np.sum(unfamiliar, axis=0)), 0
        return finish(scores.predictions) | {"model_id": scorer.manifest.model_id}, scores
    except Refusal as refusal:
        return Refusal(str(refusal), refusal.status)
    except DeepcrossError as error:
        return Refusal(_of_the_request(str(error), before))


def _of_the_request(fault: str, before: int) -> str:
    """A slice's fault, with its row counted from the request's first."""
    if row := re.match(rf"{IN_MEMORY}, row ([\d,]*\d)", fault):
        return place(ORIGIN, before + int(row[1].replace(",", ""))) + fault[row.end() :]
    return fault.replace(IN_MEMORY, ORIGIN, 1)
