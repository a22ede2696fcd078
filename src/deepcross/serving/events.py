"""`POST /events`: check a batch, and append it to the store whole."""

import hashlib
from http import HTTPStatus
from typing import Any

from pydantic_core import from_json, to_json

from deepcross.data.batch import place
from deepcross.data.names import respell
from deepcross.data.readers.records import with_leaves
from deepcross.derive.spec import MICRO
from deepcross.errors import suggest
from deepcross.scoring.scorer import as_trained
from deepcross.serving.body import NESTED, Refusal, fields, is_flat, shown_json
from deepcross.serving.clock import now_micros
from deepcross.serving.live.feed import Feed
from deepcross.serving.records import Columns, Rows
from deepcross.serving.request import ORIGIN, as_columns, check_flat, shape_of
from deepcross.serving.served import Served
from deepcross.serving.store import EVENTS
from deepcross.serving.store.breaker import WRITE

FORM = 'Send {"table": "views", "rows": [{"column": value, ...}, ...]}.'
MAX_MINUTES_AHEAD = 60
"""Of the server's clock. It allows for clocks that differ, but not for a wrong zone or unit."""


def events(served: Served, body: bytes, key: str | None) -> dict[str, int]:
    breaker, given = served.store_for("/events"), fields(body, ("table", "rows"), FORM)
    name, feeds = given.get("table"), served.feeds
    rows: Any = given.get("rows")
    # A table that training made no feature of is still kept, for `collect`.
    known = list(dict.fromkeys([*feeds, *(served.scorer.manifest.data.events or ())]))
    if name not in known:
        hint = suggest(str(name)[:60], known) if known else "It was trained without --events."
        raise Refusal(f"The model has no event table {shown_json(name)}. {hint}\n{FORM}")
    wanted = [*feeds[name].reads, *served.scorer.keys] if name in feeds else []
    rows = with_leaves(rows, wanted) if isinstance(rows, list) else rows
    count, keys = shape_of(rows, {}, 0, FORM)
    if not count:
        return {"accepted": 0}
    columns = rows if isinstance(rows, dict) else as_columns(rows, keys)
    if name in feeds:
        columns = dict(zip(respell(list(columns), wanted), columns.values(), strict=True))
        _check(served, feeds[name], columns)
    for column, cells in columns.items():
        if not NESTED.isdisjoint(map(type, cells)):
            columns[column] = [cell if is_flat(cell) else None for cell in cells]
    entry = to_json(columns)
    # The digest keeps a client's text apart from the store's other keys, and short.
    key = key and f"{EVENTS}{name}:{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    with breaker(WRITE) as store:
        earlier = store.append(EVENTS + str(name), entry, key or None)
    if earlier is None:
        served.metrics.events.labels(name).inc(count)
    elif earlier != entry and from_json(earlier) != from_json(entry):
        raise Refusal(
            "That Idempotency-Key was used for other events, so these were not added.\n"
            "Give each batch a key of its own.",
            HTTPStatus.CONFLICT,
        )
    return {"accepted": count}


def _check(served: Served, feed: Feed, columns: Columns) -> None:
    for name in feed.sources(list(columns))[0]:
        if name not in columns:
            raise Refusal(
                f"There is no column {name!r} in the request. {suggest(name, columns)}\n"
                "Send null for a missing value."
            )
        if not NESTED.isdisjoint(map(type, columns[name])):
            for number, cell in enumerate(columns[name], 1):
                check_flat({name: cell}, [name], place(ORIGIN, number))
    (rows := Rows()).add(columns)
    with served.redacting(columns), as_trained():
        times = feed.times(batch := feed.batch(rows))
        latest = max(now_micros(), served.scorer.manifest.until * MICRO)
        rule = f"may be at most {MAX_MINUTES_AHEAD} minutes ahead of the server's clock"
        ahead = times > latest + MAX_MINUTES_AHEAD * 60 * MICRO
        batch.refuse(ahead, feed.reads[0], rule, "Check the sender's clock, time zone and unit")
