"""What a worker does for its store between requests."""

import asyncio
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from deepcross.scoring.scorer import Scorer
from deepcross.serving.app import Service
from deepcross.serving.collect import size_of
from deepcross.serving.live.table import LiveTable
from deepcross.serving.records import (
    DESCRIPTION,
    LOG,
    MODEL_ID,
    POSITION,
    PROPENSITY,
    REQUEST_ID,
    Description,
)
from deepcross.serving.served import Served
from deepcross.serving.served_log import own_name, position_columns
from deepcross.serving.store import Store, StoreError
from deepcross.serving.store.breaker import READ, WRITE
from deepcross.settings.models import CUSTOM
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
        with suppress(StoreError):
            with breaker(READ, probe=True) as store:
                saved = store.get(DESCRIPTION)
                if served.follower:
                    served.follower.catch_up()
            due = time.monotonic() > self._renewal or WRITE in breaker.failing or not saved
            with breaker(WRITE, probe=True):
                store.expire()
                if due or self._described != served.scorer.manifest.model_id:
                    self._describe(store, served, saved)
                if served.follower:
                    served.follower.save()
        for name, table in served.feeds.items():
            if isinstance(table, LiveTable):
                served.metrics.events_age.labels(name).set(table.age())

    def _describe(self, store: Store, served: Served, saved: bytes | None) -> None:
        scorer, before = served.scorer, from_json(saved or b"{}")
        paths = served.follower.paths if served.follower else {}
        sizes = {name: {_whole(path): size_of(path) for path in paths[name]} for name in paths}
        about = Description(
            store_id=before.get("store_id") or secrets.token_hex(4),
            earlier=sizes | before.get("earlier", {}),
            retention=store.retention,
            settings=self._settings(scorer),
            positives=scorer.recommender.log.reader.columns if scorer.recommender else [],
        )
        store.put(DESCRIPTION, to_json(about))
        self._described = scorer.manifest.model_id
        self._renewal = time.monotonic() + min(RENEWAL_SECONDS, store.retention / 4)

    def _settings(self, scorer: Scorer) -> dict[str, Any]:
        """Those of the model, changed to suit the served log."""
        saved, ignored = (
            (scorer.manifest.recommender or dict(scorer.manifest))["settings"],
            {"kind": "ignore", "optional": True},
        )
        files = ("delimiter", "encoding", "columns")
        data = {key: value for key, value in saved["data"].items() if key not in files}
        data |= {"negatives_kept": 1.0, "time": data.get("time") or own_name(scorer, "time")}
        data |= {"join": {key: _whole(place) for key, place in self._join.items()} or None}
        if scorer.recommender:
            data |= {"time": scorer.recommender.spec.time, "events": {LOG: {}}}
            return saved | {"data": data}
        features = {
            name: given | ignored if given.get("kind") == "ignore" else given
            for name, given in saved["features"].items()
        }
        for name in (REQUEST_ID, MODEL_ID, PROPENSITY, POSITION):
            features.setdefault(own_name(scorer, name), ignored)
        if not position_columns(scorer):
            features[own_name(scorer, POSITION)] = {"kind": "categorical", "serve_as": "0"}
        for name in scorer.manifest.data.reserved:
            features.pop(name, None)
        model = {} if saved["model"]["name"] == CUSTOM else {"model": saved["model"]}
        return {"data": data, "features": features, **model}


def _whole(place: str) -> str:
    """A table's name as it holds in any folder, and without a password."""
    return shown_name(place) if is_url(place) else str(Path(place).expanduser().absolute())
