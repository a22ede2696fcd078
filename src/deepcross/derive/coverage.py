"""Whether an event table's files cover the times and the ids of the rows."""

import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from deepcross.data.times import shown_time
from deepcross.derive.spec import MICRO, TableSpec
from deepcross.errors import DeepcrossError, listed, warn
from deepcross.settings.assignments import set_option
from deepcross.settings.durations import seconds_in, spelt

LEAST_ROWS, LEAST_IDS = 500, 20
"""In so many rows, with so many different ids, a feature should find some event."""


@dataclass
class Coverage:
    spec: TableSpec
    first: float
    last: float
    """The times of its oldest and newest event, in microseconds."""
    warned: bool = False
    otherwise: str = ""
    """The second remedy for stale events, where `--set` is not open to the user."""
    ids_checked: bool = False

    def check(self, times: np.ndarray) -> None:
        """Refuse rows long after the newest event. Warn, once, of those with too short a past."""
        spec, earliest, latest = self.spec, times.min(), times.max()
        if self.first > self.last:
            raise DeepcrossError(f"The events {spec.name!r} have no rows.\nGive some.")
        if (age := (latest - self.last) / MICRO) > spec.max_age:
            setting = set_option(f"data.events.{spec.name}.max_age", spelt(2 * age))
            otherwise = self.otherwise or f"If nothing has happened since, pass {setting}."
            raise DeepcrossError(
                f"The events {spec.name!r} end at {_shown(self.last)}, {spelt(age)} before a row's "
                f"time, {_shown(latest)}. Their features would be stale, and the scores wrong.\n"
                f"Give the newer events too, with a further "
                f"--events {shlex.quote(spec.name)}=DATA. {otherwise}"
            )
        half_lives = [seconds_in(f.half_life) or 0 for f in spec.features if f.half_life]
        wanted = max(spec.start * MICRO, earliest - max(half_lives, default=0) * MICRO)
        if not self.warned and self.first > wanted + spec.max_age * MICRO / 4:
            self.warned = True
            warn(
                f"The events {spec.name!r} begin at {_shown(self.first)}, but a row of "
                f"{_shown(earliest)} counts earlier ones too, so its counts are too low. Give the "
                f"events from {_shown(wanted)} on."
            )

    def check_ids(self, keys: Mapping[str, np.ndarray], found: Mapping[str, np.ndarray]) -> None:
        """Warn if all the features of an id, or of a kind of event, are the same in every row.

        The events then spell it otherwise. Only the first large batch is looked at.
        """
        if self.ids_checked or max(map(len, found.values())) < LEAST_ROWS:
            return
        self.ids_checked, users, flat = True, defaultdict[object, set[str]](set), set[str]()
        for name, cells in found.items():
            feature = self.spec.columns[name]
            if all(len(np.unique(keys[part])) >= LEAST_IDS for part in feature.by):
                for part in filter(None, [*feature.by, feature.where and (feature.equals,)]):
                    users[part].add(name)
                if (cells == cells[0]).all() or (cells != cells).all():  # The second finds NaN.
                    flat.add(name)
        if lacking := sorted({name for names in users.values() if names <= flat for name in names}):
            warn(
                f"The rows find no events for {listed(lacking, 3)}. Check that the events "
                f"{self.spec.name!r} spell their ids and kinds as the rows and training do."
            )


def _shown(time: float) -> str:
    return shown_time(time / MICRO)
