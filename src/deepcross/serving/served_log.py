"""The served log: each answer's items as rows to train on, and the feedback that labels them."""

import math
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from deepcross.data.labels import class_of
from deepcross.data.names import respell
from deepcross.errors import suggest
from deepcross.scoring.outcomes import Outcome
from deepcross.scoring.scorer import Scorer
from deepcross.serving.body import Refusal, fields, is_flat, shown_json
from deepcross.serving.records import (
    MODEL_ID,
    POSITION,
    PROPENSITY,
    REQUEST_ID,
    Columns,
    Feedback,
    Impressions,
)
from deepcross.serving.served import Served
from deepcross.serving.store import FEEDBACK, RANKING, StoreError
from deepcross.serving.store.breaker import READ, WRITE

FORM = 'Send {"request_id": "...", "position": 0, "outcomes": {"click": 1}}.'
_POSITION_NAME = re.compile(r"position|(^|_)(pos|rank|slot)($|_)", re.I)
_LARGEST = float(np.finfo(np.float32).max)


def record(
    served: Served, context: Mapping[str, Any], items: Columns, propensities: Sequence[float]
) -> dict[str, Any]:
    """Record an answer's items, in their order. Gives the keys that the answer gains.

    If the store fails, the ranking still stands, and its `request_id` is null.
    """
    if not served.breaker:
        return {}
    shown = _impressions(served, context, items, propensities)
    try:
        with served.breaker(WRITE) as store:
            store.append(RANKING, to_json(shown), shown["id"])
    except StoreError:
        served.metrics.unrecorded.inc()
        return {REQUEST_ID: None}
    return {REQUEST_ID: shown["id"]}


def _impressions(
    served: Served, context: Mapping[str, Any], items: Columns, propensities: Sequence[float]
) -> Impressions:
    scorer, count, now = served.scorer, len(propensities), time.time()
    manifest, data = scorer.manifest, scorer.manifest.data
    # Ids that begin with the time keep the store's index compact.
    request_id = f"{int(now * 1000):011x}{secrets.token_hex(10)}"
    clock = served.clock.name or own_name(scorer, "time")
    known = [*manifest.settings["features"], *scorer.keys, *data.reserved, clock]
    given = dict(zip(respell(list(context), known), context.values(), strict=True))
    rows = dict(zip(respell(list(items), known), items.values(), strict=True))
    rows = {name: [c if is_flat(c) else None for c in cells] for name, cells in rows.items()}

    times = np.full(count, np.nan)
    if served.clock.name and count:
        times[:] = served.clock.seconds(rows.get(clock) or [given.get(clock)])
    own: Columns = {
        clock: np.rint(np.where(np.isnan(times), now, times) * 1e6).astype(np.int64).tolist(),
        own_name(scorer, POSITION): list(range(count)),
        own_name(scorer, PROPENSITY): list(propensities),
    }
    own |= {name: [*range(at, at + count)] for name, at in position_columns(scorer).items()}
    fixed: dict[str, Any] = {
        own_name(scorer, REQUEST_ID): request_id,
        own_name(scorer, MODEL_ID): manifest.model_id,
    }
    fixed |= {outcome.name: _cell(outcome, 0) for outcome in manifest.outcomes}
    fixed |= {name: 1 for name in (data.impressions, data.weight) if name}
    fixed |= {data.group: request_id} if data.group else {}
    rows = {name: cells for name, cells in rows.items() if name not in fixed} | own
    shared = (
        scorer.ranking_constants
        | {n: value for n, value in given.items() if is_flat(value)}
        | fixed
    )
    shared = {name: value for name, value in shared.items() if name not in rows}
    return Impressions(id=request_id, shared=shared, rows=rows, time=clock)


def position_columns(scorer: Scorer) -> dict[str, int]:
    """The model's own columns for an item's position, and whether each counts from 0 or from 1."""
    each = scorer.ranking_constants.items()
    named = (
        (n, value) for n, value in each if n not in scorer.constants or _POSITION_NAME.search(n)
    )
    return {name: min(int(value), 1) for name, value in named if value.isdecimal()}


def own_name(scorer: Scorer, name: str) -> str:
    """The name of a column that the server adds, which must not replace one that clients send."""
    sent = name in (*scorer.inputs, *scorer.keys) and name not in scorer.ranking_constants
    return f"served_{name}" if sent else name


def feedback(served: Served, body: bytes, key: str | None) -> dict[str, int]:
    """`POST /feedback`. An outcome of an item counts once, so it needs no idempotency key."""
    breaker = served.store_for("/feedback")
    given = fields(body, (REQUEST_ID, POSITION, "outcomes"), FORM)
    request_id, position = given.get(REQUEST_ID), given.get(POSITION)
    if not isinstance(request_id, str):
        raise Refusal(f"request_id is {shown_json(request_id)}, not a string.\n{FORM}")
    manifest, outcomes = served.scorer.manifest, given.get("outcomes")
    if manifest.recommender and isinstance(outcomes, dict) and outcomes:
        # It has no labels: any outcome that happened makes the item one of the user's events.
        chosen = replace(manifest.outcomes[0], kind="amount")
        amounts = [
            _number(replace(chosen, name=name), int(value) if type(value) is bool else value)
            for name, value in outcomes.items()
        ]
        outcomes = {chosen.name: int(any(amounts))}
    happened = _happened(manifest.outcomes, outcomes)
    with breaker(READ) as store:
        found = store.find(request_id) if request_id.isalnum() else None
    if found is None:
        raise Refusal(
            f"No answer has the request_id {shown_json(request_id)}, or it has expired.\n"
            "Send the one that came with the ranking.",
            HTTPStatus.NOT_FOUND,
        )
    shown: Impressions = from_json(found)
    count = len(shown["rows"][shown["time"]])
    if type(position) is not int or not 0 <= position < count:
        raise Refusal(
            f"position is {shown_json(position)}, but that answer has {count:,} items.\n"
            "Give the item's place in the answer, counted from 0."
        )
    row, conflicts = {name: [cells[position]] for name, cells in shown["rows"].items()}, []
    for name, cell in happened.items():
        entry = Feedback(
            id=request_id,
            shared=shown["shared"] | {name: cell},
            rows=row,
            time=shown["time"],
            position=position,
            outcome=name,
        )
        with breaker(WRITE) as store:
            earlier = store.append(FEEDBACK, to_json(entry), f"{request_id}:{position}:{name}")
        if earlier is None:
            served.metrics.feedback.inc()
        elif from_json(earlier)["shared"][name] != cell:
            conflicts.append(name)
    if conflicts:
        raise Refusal(
            f"That item already has another value of {conflicts[0]!r}, which stands.\n"
            "Send each outcome of an item once, when its value is final.",
            HTTPStatus.CONFLICT,
        )
    return {"accepted": len(given["outcomes"])}


def _happened(outcomes: Sequence[Outcome], given: Any) -> dict[str, Any]:
    """The cells of the outcomes that are not zero, and of the steps that must have led to them."""
    if not isinstance(given, dict) or not given:
        raise Refusal(f"outcomes is {shown_json(given)}, but must name one or more.\n{FORM}")
    known, cells = {outcome.name: outcome for outcome in outcomes}, dict[str, Any]()
    for name, value in zip(respell(list(given), known), given.values(), strict=True):
        if name not in known:
            raise Refusal(f"The model has no outcome {name!r:.60}. {suggest(name[:60], known)}")
        outcome = known[name]
        if number := _number(outcome, value):
            steps = {name: _cell(outcome, number)}
            while outcome.after is not None:
                outcome = outcomes[outcome.after]
                steps = {outcome.name: _cell(outcome, 1)} | steps
            cells |= steps
    return cells


def _number(outcome: Outcome, value: Any) -> float:
    if outcome.kind == "amount":
        number, rule = value if type(value) in (int, float) else math.nan, "a number of 0 or more"
    else:
        classes = {"0": 0, "1": 1, class_of(outcome.negative): 0, class_of(outcome.positive): 1}
        number, rule = classes.get(class_of(str(value).removesuffix(".0")), math.nan), "1 or 0"
    if not 0 <= number <= _LARGEST:
        raise Refusal(f"The outcome {outcome.name!r} is {shown_json(value)}, but must be {rule}.")
    return number


def _cell(outcome: Outcome, number: float) -> Any:
    """As the training log spelt it."""
    if outcome.kind == "amount":
        return float(number)
    text = outcome.positive if number else outcome.negative
    return int(text) if text in ("-1", "0", "1") else text
