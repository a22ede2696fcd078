"""A zone's offsets from UTC, by Python's `zoneinfo`.

Arrow knows only the zones of the system, and slim containers and Windows have none.
"""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

DAY = 86_400
_BLOCK = 512 * DAY
"""A zone's changes are worked out for this long at a time."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = -62_135_000_000, 253_402_000_000
"""Just within the years 1 to 9999, which are all that Python has."""


def offsets_at(seconds: np.ndarray, timezone: str) -> np.ndarray:
    """The UTC offset at each epoch time, in seconds."""
    changes, offsets = _near(seconds, timezone)
    return offsets[changes.searchsorted(seconds, "right")]


def instants(local: np.ndarray, timezone: str) -> np.ndarray:
    """Epoch seconds, from local times.

    An ambiguous time takes its first occurrence, and a nonexistent one that of the clock change.
    """
    changes, offsets = _near(local, timezone)
    period = (changes + offsets[:-1]).searchsorted(local, "right")
    return np.maximum(local - offsets[period], np.append(-np.inf, changes)[period])


def changes_between(first: int, last: int, timezone: str) -> tuple[np.ndarray, np.ndarray]:
    """The moments at which a zone's clocks change, and its offsets before, between and after."""
    changes, offsets = _near(np.arange(first, last, DAY), timezone)
    real = np.diff(offsets) != 0
    return changes[real], offsets[np.append(True, real)]


def _near(seconds: np.ndarray, timezone: str) -> tuple[np.ndarray, np.ndarray]:
    """The changes and offsets that hold within a day of any of these times."""
    if (fixed := ZoneInfo(timezone).utcoffset(None)) is not None:
        return np.zeros(0, np.int64), np.array([int(fixed.total_seconds())])
    days = np.unique(seconds[np.isfinite(seconds)].clip(_FIRST, _LAST) // DAY) * DAY
    blocks = np.union1d((days - DAY) // _BLOCK, (days + 2 * DAY) // _BLOCK).tolist() or [0]
    table = np.array([pair for block in blocks for pair in _block(timezone, int(block))])
    return table[1:, 0], table[:, 1]


@lru_cache(maxsize=1024)
def _block(timezone: str, block: int) -> list[tuple[int, int]]:
    """The block's start and each change in it, with the offset from then on."""
    zone, start = ZoneInfo(timezone), block * _BLOCK

    def offset(seconds: int) -> int:
        moment = _EPOCH + timedelta(seconds=min(max(seconds, _FIRST), _LAST))
        return int((moment.astimezone(zone).utcoffset() or timedelta()).total_seconds())

    found = [(start, offset(start))]
    for day in range(start, start + _BLOCK, DAY):
        if (new := offset(day + DAY)) != found[-1][1]:
            moments = range(day, day + DAY + 1)
            found.append((moments[bisect_left(moments, True, key=lambda s: offset(s) == new)], new))
    return found
