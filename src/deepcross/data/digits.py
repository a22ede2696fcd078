"""Times that are written in digits alone, such as `2024042622`, and so look like epochs."""

from typing import NamedTuple

import numpy as np

PATTERNS = {
    "%Y%m%d": (19 * 10**6, 21 * 10**6, 10**6),
    "%Y%m%d%H": (19 * 10**8, 21 * 10**8, 10**4),
    "%Y%m%d%H%M": (19 * 10**10, 21 * 10**10, 10**2),
    "%Y%m%d%H%M%S": (19 * 10**12, 21 * 10**12, 1),
    "%y%m%d%H": (10**7, 5 * 10**7, 10**4),
    "%y%m%d%H%M": (10**9, 5 * 10**9, 10**2),
    "%y%m%d%H%M%S": (10**11, 5 * 10**11, 1),
}
"""The range of each form's numbers, and the factor that pads them to seconds."""
AMONG_EPOCHS = ("%y%m%d%H%M", "%y%m%d%H%M%S")
"""Their ranges overlap recent epochs, so they are inferred only from `MANY` distinct times."""
NEARLY_ALL, MANY = 0.95, 20


class Era(NamedTuple):
    """The range and notation of a time column in training, which settle ambiguous cells."""

    first: float
    last: float
    digits: str | None
    """The form of its numbers, if they were not epochs."""
    day_first: bool | None = None
    """The order of dates such as `14/03/2024`, if it had any that showed it."""

    @property
    def patterns(self) -> list[str]:
        """The forms that a number may have in scoring, with training's own last."""
        others = [pattern for pattern in PATTERNS if pattern not in (*AMONG_EPOCHS, self.digits)]
        return [*others, self.digits] if self.digits else others

    def may_be_digits(self, number: float) -> bool:
        return any(PATTERNS[form][0] <= number < PATTERNS[form][1] for form in self.patterns)

    def distance(self, seconds: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.abs(seconds - seconds.clip(self.first, self.last)), nan=np.inf)


def fitting(numbers: np.ndarray) -> list[str]:
    """The forms that the numbers have, the likeliest first. Others among them may be epochs.

    Of the epochs in a form's range, fewer than one in twenty are also a time of that form.
    """
    found = []
    for pattern, (low, high, factor) in PATTERNS.items():
        within = np.count_nonzero((numbers >= low) & (numbers < high))
        valid = np.count_nonzero(~np.isnan(clock_seconds(numbers, pattern)))
        if valid > max(NEARLY_ALL * within, 0.05 * np.count_nonzero(~np.isnan(numbers))) and (
            pattern not in AMONG_EPOCHS or _varied(numbers * factor)
        ):
            found.append(pattern)
    return found


def _varied(to_the_second: np.ndarray) -> bool:
    """The epochs of one minute may all be valid times, but they would share their hour."""
    hours = np.unique(to_the_second // 10**4)
    return len(np.unique(to_the_second)) >= MANY and len(hours[~np.isnan(hours)]) > 2


def clock_seconds(numbers: np.ndarray, pattern: str) -> np.ndarray:
    """Local times as seconds from 1970, and NaN for a number that is no time of that form."""
    low, high, factor = PATTERNS[pattern]
    seconds = np.full(len(numbers), np.nan)
    rows = np.flatnonzero((numbers >= low) & (numbers < high))
    if not len(rows):
        return seconds
    full = numbers[rows].astype(np.int64) * factor + (2 * 10**13 if "%y" in pattern else 0)
    month, day, hour, minute, second = (full // 10**place % 100 for place in (8, 6, 4, 2, 0))
    months = ((full // 10**10 - 1970) * 12 + month - 1).astype("datetime64[M]")
    start, end = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    valid &= (hour < 24) & (minute < 60) & (second < 60) & (numbers[rows] % 1 == 0)
    seconds[rows[valid]] = ((start + day - 1) * 86_400 + hour * 3600 + minute * 60 + second)[valid]
    return seconds
