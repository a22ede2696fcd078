"""What a worker does for its store between requests."""

import asyncio
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic_core import from_json, to_json

from deepcross.serving.app import Service
from deepcross.serving.collect import size_of
from deepcross.serving.live.table import LiveTable
from deepcross.serving.records import DESCRIPTION, STORE_FORMAT, Description
from deepcross.serving.served import Served
from deepcross.serving.store import Store, StoreError
from deepcross.serving.store.breaker import READ, WRITE
from deepcross.storage.stores import is_url, shown_name

TICK_SECONDS = 0.5
RENEWAL_SECONDS = 600
"""How often the description is written again, so that it outlives the entries."""


class Upkeep:
    def __init__(self, service: Service, join: Mapping[str, str]) -> None:
        self._service, self._join = service, join
        self._described, self._renewal = "", 0.0

    async def run(self) -> None:
        while self._service.served.breaker:
            await asyncio.to_thread(self.tick)
            await asyncio.sleep(TICK_SECONDS)

    def tick(self) -> None:
        """Its reads and writes also probe a store that has failed."""
        served = self._service.served
        if not (breaker := served.breaker):
            return
        tables = [feed for feed in served.follower.feeds.values() if isinstance(feed, LiveTable)]
        with suppress(StoreError):
            with breaker(READ, probe=True) as store:
                saved = store.get(DESCRIPTION)
                served.follower.catch_up(store)
            for feed in served.follower.feeds.values():
                feed.flush()
            due = time.monotonic() > self._renewal or WRITE in breaker.failing or not saved
            with breaker(WRITE, probe=True):
                store.expire()
                if due or self._described != served.scorer.manifest.model_id:
                    self._describe(store, served, from_json(saved or b"{}"))
                for table in tables:
                    table.save(store)
        for table in tables:
            served.metrics.events_age.labels(table.name).set(table.age())

    def _describe(self, store: Store, served: Served, before: Description) -> None:
        recommender, feeds = served.scorer.recommender, served.follower.feeds.items()
        sizes = {n: {_whole(str(p)): size_of(str(p)) for p in feed.paths} for n, feed in feeds}
        about = Description(
            format=max(STORE_FORMAT, before.get("format", 0)),
            store_id=before.get("store_id") or secrets.token_hex(4),
            earlier=sizes | before.get("earlier", {}),
            retention=store.retention,
            settings=served.log.settings({key: _whole(data) for key, data in self._join.items()}),
            positives=recommender.log.reader.columns if recommender else [],
        )
        store.put(DESCRIPTION, to_json(about))
        self._described = served.scorer.manifest.model_id
        self._renewal = time.monotonic() + min(RENEWAL_SECONDS, store.retention / 4)


def _whole(place: str) -> str:
    """A table's name as it holds in any folder, and without a password."""
    return shown_name(place) if is_url(place) else str(Path(place).expanduser().absolute())
