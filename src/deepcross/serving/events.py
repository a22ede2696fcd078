"""`POST /events`: check a batch, and append it to the store whole."""

import hashlib
from http import HTTPStatus

from pydantic_core import from_json, to_json

from deepcross.derive.events import suggest_table
from deepcross.derive.spec import MICRO
from deepcross.errors import suggest
from deepcross.scoring.scorer import as_trained
from deepcross.serving.body import Refusal, fields, shown_json
from deepcross.serving.clock import MAX_MINUTES_AHEAD
from deepcross.serving.live.feed import Feed
from deepcross.serving.records import Record, Rows
from deepcross.serving.request import SentRows
from deepcross.serving.served import Served
from deepcross.serving.store import EVENTS
from deepcross.serving.store.breaker import WRITE

FORM = 'Send {"table": "views", "rows": [{"column": value, ...}, ...]}.'


def events(served: Served, body: bytes, key: str) -> dict[str, int]:
    breaker, given = served.store_for("/events"), fields(body, ("table", "rows"), FORM)
    # A table that training made no feature of is still kept, for `collect`.
    name, known = given.get("table"), list(served.scorer.manifest.data.events or ())
    if name not in known:
        hint = suggest_table(str(name)[:60], known)
        raise Refusal(f"The model has no event table {shown_json(name)}. {hint}\n{FORM}")
    feed = served.follower.feeds.get(name)
    rows = SentRows(given.get("rows"), [*feed.reads, *served.scorer.keys] if feed else [], FORM)
    if not rows.count:
        return {"accepted": 0}
    record = Record(rows=rows.picked(range(rows.count)))
    if feed:
        _check(feed, record, served.clock.latest())
    # The digest keeps a client's text apart from the store's other keys, and short.
    key = key and f"{EVENTS}{name}:{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    with breaker(WRITE) as store:
        earlier = store.append(EVENTS + name, entry := to_json(record), key)
    if earlier is None:
        served.metrics.events.labels(name).inc(rows.count)
    elif earlier != entry and from_json(earlier) != record:
        raise Refusal(
            "That Idempotency-Key was used for other events, so these were not added.\n"
            "Give each batch a key of its own.",
            HTTPStatus.CONFLICT,
        )
    return {"accepted": rows.count}


def _check(feed: Feed, record: Record, latest: float) -> None:
    sent = list(record["rows"])
    for name in (name for name in feed.sources(sent)[0] if name not in sent):
        raise Refusal(
            f"There is no column {name!r} in the request. {suggest(name, sent)}\n"
            "Send null for a missing value."
        )
    (rows := Rows()).add(record)
    with as_trained():
        ahead = feed.times(batch := feed.batch(rows)) > latest * MICRO
        rule = f"may be at most {MAX_MINUTES_AHEAD} minutes ahead of the server's clock"
        batch.refuse(ahead, feed.reads[0], rule, "Check the sender's clock, time zone and unit")
