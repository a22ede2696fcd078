"""A request's time: the one that it gives, or else the server's clock."""

import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.names import name_key
from deepcross.data.readers.records import from_objects
from deepcross.data.times import shown_time
from deepcross.errors import DeepcrossError
from deepcross.features.forms import DAY, YEAR_2000, Times
from deepcross.scoring.plan import CONTEXT
from deepcross.scoring.scorer import Scorer, as_trained

MAX_DAYS_BEFORE = 30
"""How long before the model's newest row a ranking's context may be."""
MAX_MINUTES_AHEAD = 60
"""Of the server's clock. It allows for clocks that differ, but not for a wrong zone or unit."""


class Clock:
    """`name` is the model's column of event times, if it has one."""

    def __init__(self, scorer: Scorer) -> None:
        manifest = scorer.manifest
        self.name, self._until = manifest.data.time, manifest.until
        name, self._key = str(self.name), name_key(self.name or "")
        pattern = manifest.settings["features"].get(name, {}).get("format")
        unused = Times(name, manifest.data.timezone, pattern)
        unused = manifest.events.time.form if manifest.events else unused
        form = scorer.by_name[name].form if name in scorer.by_name else unused
        self._form = form if isinstance(form, Times) else unused
        # Before the first event of training, a row would have no event features at all.
        starts = [table.start - DAY for table in manifest.events.tables] if manifest.events else []
        self._earliest = max(self._until - MAX_DAYS_BEFORE * DAY, min(starts, default=0))
        # A log may count from its own start, or the model may read the time as a plain number.
        self._is_wall_clock = form is self._form and not 0 < self._until < YEAR_2000

    def stamped(self, context: dict[str, Any], row_keys: Collection[str] = ()) -> dict[str, Any]:
        """The context, with the present time if neither it nor the rows have one."""
        if not (self.name and self._is_wall_clock) or self._key in map(name_key, row_keys):
            return context
        if any(cell not in (None, "") for cell in self._cells(context)):
            return context
        others = {name: value for name, value in context.items() if name_key(name) != self._key}
        return others | {self.name: self.spelt(time.time())}

    def spelt(self, seconds: float) -> str:
        """As the model reads it."""
        moment = datetime.fromtimestamp(seconds, ZoneInfo(self._form.timezone))
        return moment.strftime(self._form.format) if self._form.format else moment.isoformat()

    def latest(self) -> float:
        """No event can be later."""
        return max(time.time(), self._until) + MAX_MINUTES_AHEAD * 60

    def shown_at(self, cells: Sequence[Any]) -> np.ndarray:
        """When items were shown: now, if their time is missing or would spoil the training log."""
        times = self._seconds(cells) if self.name else np.full(len(cells), np.nan)
        wrong = ((times < self._earliest) | (times > self.latest())) & self._is_wall_clock
        return np.where(np.isnan(times) | wrong, time.time(), times)

    def check(self, context: Mapping[str, Any]) -> None:
        """Refuse a time such as 0, or a placeholder, for which any ranking would be wrong."""
        cells = self._cells(context) if self.name and self._until and self._is_wall_clock else []
        if cells and (given := self._seconds(cells)[0]) < self._earliest:
            raise DeepcrossError(
                f"The context's {self.name!r} is {shown_time(given)}, long "
                f"before the model's newest row, {shown_time(self._until)}.\n"
                "Send the present time, or leave it out to use the server's clock."
            )

    def _seconds(self, cells: Sequence[Any]) -> np.ndarray:
        """In epoch time, and NaN where missing."""
        if (found := self._form.shortcuts(cells)) is not None:
            return np.array(found, float)
        with as_trained(origin=CONTEXT):
            return self._form.read(Batch({self._form.name: from_objects(cells)}))

    def _cells(self, context: Mapping[str, Any]) -> list[Any]:
        return [cell for name, cell in context.items() if name_key(name) == self._key]
