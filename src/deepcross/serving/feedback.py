"""`POST /feedback`: add outcomes to an item of the served log. Each counts once."""

from http import HTTPStatus
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from deepcross.data.labels import class_of
from deepcross.data.names import respell
from deepcross.errors import suggest
from deepcross.scoring.manifest import Manifest
from deepcross.scoring.outcomes import Outcome
from deepcross.serving.body import Refusal, fields, shown_json
from deepcross.serving.records import Record, rows_in
from deepcross.serving.served import Served
from deepcross.serving.served_log import label_cell
from deepcross.serving.store import FEEDBACK
from deepcross.serving.store.breaker import READ, WRITE

FORM = 'Send {"request_id": "...", "position": 0, "outcomes": {"click": 1}}.'
KEYS = ("request_id", "position", "outcomes")
_LARGEST = float(np.finfo(np.float32).max)


def feedback(served: Served, body: bytes, key: str) -> dict[str, int]:
    breaker = served.store_for("/feedback")
    request_id, position, outcomes = map(fields(body, KEYS, FORM).get, KEYS)
    if not isinstance(request_id, str):
        raise Refusal(f"request_id is {shown_json(request_id)}, not a string.\n{FORM}")
    if not isinstance(outcomes, dict) or not outcomes:
        raise Refusal(f"outcomes is {shown_json(outcomes)}, but must name one or more.\n{FORM}")
    happened = _happened(served.scorer.manifest, outcomes)
    with breaker(READ) as store:
        found = store.find(request_id) if request_id.isalnum() else None
    if found is None:
        raise Refusal(
            f"No answer has the request_id {shown_json(request_id)}, or it has expired.\n"
            "Send the one that came with the ranking.",
            HTTPStatus.NOT_FOUND,
        )
    shown: Record = from_json(found)
    if type(position) is not int or not 0 <= position < rows_in(shown):
        raise Refusal(
            f"position is {shown_json(position)}, but that answer has {rows_in(shown):,} items.\n"
            "Give the item's place in the answer, counted from 0."
        )
    row, conflicts = {name: [cells[position]] for name, cells in shown["rows"].items()}, []
    for name, cell in happened.items():
        shared = shown["shared"] | {name: cell}
        record = shown | {"shared": shared, "rows": row, "position": position, "outcome": name}
        with breaker(WRITE) as store:
            earlier = store.append(FEEDBACK, to_json(record), f"{request_id}:{position}:{name}")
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
    return {"accepted": len(outcomes)}


def _happened(manifest: Manifest, given: dict[str, Any]) -> dict[str, Any]:
    """The cells of the outcomes that are not zero, and of the steps that must have led to them."""
    outcomes = manifest.outcomes
    if manifest.recommender:  # It has no labels: any outcome makes the item an event of the user's.
        amounts = [_number(n, int(v) if type(v) is bool else v, None) for n, v in given.items()]
        given = {outcomes[0].name: int(any(amounts))}
    known, cells = {outcome.name: outcome for outcome in outcomes}, dict[str, Any]()
    for name, value in zip(respell(list(given), known), given.values(), strict=True):
        if not (outcome := known.get(name)):
            raise Refusal(f"The model has no outcome {name!r:.60}. {suggest(name[:60], known)}")
        if number := _number(name, value, None if outcome.kind == "amount" else outcome):
            steps = {name: label_cell(outcome, number)}
            while outcome.after is not None:
                outcome = outcomes[outcome.after]
                steps = {outcome.name: label_cell(outcome, 1)} | steps
            cells |= steps
    return cells


def _number(name: str, value: Any, binary: Outcome | None) -> float:
    number, rule = value if type(value) in (int, float) else -1, "a number of 0 or more"
    if binary:
        classes = {"0": 0, "1": 1, class_of(binary.negative): 0, class_of(binary.positive): 1}
        number, rule = classes.get(class_of(str(value).removesuffix(".0")), -1), "1 or 0"
    if not 0 <= number <= _LARGEST:
        raise Refusal(f"The outcome {name!r:.60} is {shown_json(value)}, but must be {rule}.")
    return number
