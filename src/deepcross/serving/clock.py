"""A request's time: the one that it gives, or else the server's clock."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.names import name_key
from deepcross.data.readers.records import from_objects
from deepcross.features.forms import DAY, YEAR_2000, Times, Unusual
from deepcross.scoring.plan import CONTEXT
from deepcross.scoring.scorer import Scorer, as_trained
from deepcross.serving.body import Refusal

MAX_DAYS_BEFORE = 30
"""How long before the model's newest row a ranking's context may be."""


class Clock:
    """`name` is the model's column of event times, if it has one."""

    def __init__(self, scorer: Scorer) -> None:
        manifest = scorer.manifest
        self.name, self._until = manifest.data.time, manifest.until
        name, self._key = str(self.name), self.name and name_key(self.name)
        pattern = manifest.settings["features"].get(name, {}).get("format")
        unused = Times(name, manifest.data.timezone, pattern)
        form = scorer.by_name[name].form if name in scorer.by_name else unused
        self._form = form if isinstance(form, Times) else unused
        # A log may count from its own start, or the model may read the time as a plain number.
        self._is_wall_clock = form is self._form and not 0 < self._until < YEAR_2000

    def stamped(self, context: dict[str, Any], row_keys: Collection[str] = ()) -> dict[str, Any]:
        """The context, with the present time if neither it nor the rows have one."""
        if not (self.name and self._is_wall_clock):
            return context
        key, pattern = self._key, self._form.format
        others = {name: value for name, value in context.items() if name_key(name) != key}
        given = [context[name] for name in context.keys() - others.keys()]
        if any(value not in (None, "") for value in given) or key in map(name_key, row_keys):
            return context
        now = datetime.now(ZoneInfo(self._form.timezone))
        return others | {self.name: now.strftime(pattern) if pattern else now.isoformat()}

    def seconds(self, cells: Sequence[Any], origin: str = CONTEXT) -> np.ndarray:
        """In epoch time, and NaN where missing."""
        with suppress(Unusual):
            return np.array([self._form.shortcut(cell) for cell in cells], float)
        with as_trained(origin=origin):
            return self._form.read(Batch({self._form.name: from_objects(cells)}))

    def check(self, context: Mapping[str, Any]) -> None:
        """Refuse a time such as 0, or a placeholder, for which any ranking would be wrong."""
        cells = [cell for name, cell in context.items() if name_key(name) == self._key]
        if cells and self._until and self._is_wall_clock:
            given = self.seconds(cells)[0]
            if given < self._until - MAX_DAYS_BEFORE * DAY:
                raise Refusal(
                    f"The context's {self.name!r} is {shown_time(given)}, over {MAX_DAYS_BEFORE} "
                    f"days before the model's newest row, {shown_time(self._until)}.\n"
                    "Send the present time, or leave it out to use the server's clock."
                )


def shown_time(seconds: float) -> str:
    return f"{np.datetime64(int(seconds), 's')}Z"
