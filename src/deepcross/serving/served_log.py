"""The served log: each answer's items as rows to train on, and the settings that train on them."""

import re
import secrets
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from deepcross.data.names import respell
from deepcross.scoring.outcomes import Outcome
from deepcross.scoring.scorer import Scorer
from deepcross.serving.body import is_flat
from deepcross.serving.clock import Clock
from deepcross.serving.records import Columns, Record
from deepcross.settings.models import CUSTOM

_POSITION_NAME = re.compile(r"position|(^|_)(pos|rank|slot)($|_)", re.I)
_IGNORED = {"kind": "ignore", "optional": True}


class ServedLog:
    """The columns of one model's served log."""

    def __init__(self, scorer: Scorer, clock: Clock) -> None:
        self._manifest, self._clock, data = scorer.manifest, clock, scorer.manifest.data
        self._constants, sent = scorer.ranking_constants, {*scorer.inputs, *scorer.keys}
        # A column that the server adds must not replace one that clients send.
        self._time, self._request, self._model, self._position, self._propensity = (
            f"served_{name}" if name in sent - self._constants.keys() else name
            for name in ("time", "request_id", "model_id", "position", "propensity")
        )
        self._time = clock.name or self._time
        self._known = [*scorer.manifest.settings["features"], *sent, *data.reserved, self._time]
        self._positions = {
            name: min(int(value), 1)
            for name, value in self._constants.items()
            if value.isdecimal() and (name not in scorer.constants or _POSITION_NAME.search(name))
        }
        """The model's own columns for an item's position, and whether each counts from 0 or 1."""
        self._fixed = {outcome.name: label_cell(outcome, 0) for outcome in self._manifest.outcomes}
        self._fixed |= {name: 1 for name in (data.impressions, data.weight) if name}
        self._fixed[self._model] = self._manifest.model_id

    def impressions(
        self, context: Mapping[str, Any], items: Columns, propensities: list[float]
    ) -> Record:
        """An answer's items, in their order."""
        # Ids that begin with the time keep the store's index compact.
        request_id = f"{int(time.time() * 1000):011x}{secrets.token_hex(10)}"
        given, rows = (
            dict(zip(respell(list(each), self._known), each.values(), strict=True))
            for each in (context, items)
        )
        count = len(propensities)
        times = self._clock.shown_at(rows.get(self._time) or [given.get(self._time)])
        ids = filter(None, [self._request, self._manifest.data.group])
        fixed = self._fixed | dict.fromkeys(ids, request_id)
        rows = {name: cells for name, cells in rows.items() if name not in fixed}
        rows[self._time] = np.resize(np.rint(times * 1e6).astype(np.int64), count).tolist()
        for name, first in ({self._position: 0} | self._positions).items():
            rows[name] = list(range(first, first + count))
        rows[self._propensity] = propensities
        shared = self._constants | {n: cell for n, cell in given.items() if is_flat(cell)} | fixed
        shared = {name: cell for name, cell in shared.items() if name not in rows}
        return Record(id=request_id, shared=shared, rows=rows, time=self._time)

    def settings(self, join: Mapping[str, str]) -> dict[str, Any]:
        """Those of the model, changed to suit this log."""
        recommender = self._manifest.recommender
        saved = recommender["settings"] if recommender else self._manifest.settings
        files = ("delimiter", "encoding", "columns")
        data = {key: value for key, value in saved["data"].items() if key not in files}
        data |= {"negatives_kept": 1.0, "join": join or None, "time": self._time}
        if recommender:
            events = data.get("events") or self._manifest.settings["data"]["events"]
            return saved | {"data": data | {"time": recommender["time"], "events": events}}
        features = {
            name: given | _IGNORED if given.get("kind") == "ignore" else given
            for name, given in saved["features"].items()
        }
        for name in (self._request, self._model, self._propensity, self._position):
            features.setdefault(name, _IGNORED)
        if not self._positions:
            features[self._position] = {"kind": "categorical", "serve_as": "0"}
        for name in self._manifest.data.reserved:
            features.pop(name, None)
        model = {} if saved["model"]["name"] == CUSTOM else {"model": saved["model"]}
        return {"data": data, "features": features, **model}


def label_cell(outcome: Outcome, number: float) -> Any:
    """As the training log spelt it."""
    if outcome.kind == "amount":
        return float(number)
    text = outcome.positive if number else outcome.negative
    return int(text) if text in ("-1", "0", "1") else text
