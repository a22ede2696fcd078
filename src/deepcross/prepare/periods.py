"""A log cut into periods of equal length, whatever the order of its rows."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.readers.spool import Spool, spill
from deepcross.data.zones import DAY, offsets_at
from deepcross.errors import DeepcrossError, warn
from deepcross.prepare.log import Log
from deepcross.scoring.grouping import members_of
from deepcross.settings.durations import seconds_in

FIRST_MONDAY = 4 * DAY
"""Periods are counted from here, so that days begin at midnight and weeks on a Monday."""
MOST_PERIODS = 1000
UNDATED = -(2**62)
"""The number of the period before all others, which holds the rows without a time."""


def length_of(every: str) -> int:
    """The seconds in a period such as `6h`."""
    if not (seconds := seconds_in(str(every))):
        raise DeepcrossError(
            f"--every is {every!r}, but must be a whole number of minutes, hours, days or weeks.\n"
            "Write it as 30m, 6h, 1d or 2w."
        )
    return seconds


@dataclass(frozen=True)
class Periods:
    """Each period has a number, and its rows wait in a file of that name."""

    length: int
    first: list[int]
    """The periods that are only learned from: as near to half of the rows as can be."""
    later: list[int]
    folder: Path
    names: list[str]
    origin: str

    @classmethod
    def cut(cls, log: Log, time: str, length: int, folder: Path) -> Self:
        def numbered(batch: Batch) -> np.ndarray:
            seconds = log.times(batch, time)
            local = seconds + offsets_at(seconds, log.settings.timezone)
            return np.where(seconds, (local - FIRST_MONDAY) // length, UNDATED).astype(np.int64)

        names, rows = log.source.own.columns, Counter[int]()
        for batch, _, numbers in log.rows("cutting into periods", log.source.columns, numbered):
            own = replace(batch, columns={name: batch.columns[name] for name in names}, links={})
            for number, members in members_of(numbers):
                rows[number] += len(members)
                if len(rows) > MOST_PERIODS:
                    raise DeepcrossError(
                        f"A backtest takes at most {MOST_PERIODS:,} periods, but "
                        f"{log.source.name} has more.\nGive a longer --every."
                    )
                spill(own.take(members), folder / str(number))

        if len(rows.keys() - {UNDATED}) < 2:
            found = "all lie in one period" if rows.keys() - {UNDATED} else "have no times"
            raise DeepcrossError(
                f"A backtest needs two periods or more, but the rows of {log.source.name} {found}."
                "\nGive a longer log or a shorter --every, such as 1h."
            )
        if UNDATED in rows:
            warn(
                f"{rows[UNDATED]:,} rows have no time in {time!r}, or the time 0. "
                "They count as the oldest, so they are learned from and never scored."
            )
        order = sorted(rows)
        reached = np.cumsum([rows[number] for number in order])
        split = 1 + int(np.abs(reached[:-1] - reached[-1] / 2).argmin())
        return cls(length, order[:split], order[split:], folder, names, log.source.name)

    def rows(self, numbers: list[int]) -> Spool:
        return Spool(self.origin, self.names, [self.folder / str(number) for number in numbers])

    def start(self, number: int) -> str:
        """In ISO 8601, on the clocks of `data.timezone`. A period of whole days has only a date."""
        moment = np.datetime64(FIRST_MONDAY + number * self.length, "s")
        return str(np.datetime_as_string(moment, "s" if self.length % DAY else "D"))
