"""The range of a column's numbers in training, to detect drift such as a change of unit."""

import re
from typing import Any, NamedTuple, Self

import numpy as np

TAIL = 0.005
"""The share of outliers at each end that the range leaves out."""
SLACK = 0.1
MANY_VALUES = 1000
NAMED_ID = re.compile(r"((^|[\W_])(?i:u?id|user|customer|session|item|sku)|[a-z]I[dD])$")


class TrainingRange(NamedTuple):
    """Each field is a number, or for several columns at once an array [columns, 1]."""

    low: Any
    high: Any
    least: Any
    """The smallest magnitude above zero. Milliseconds that become seconds may stay above `low`."""
    typical: Any
    """The median magnitude above zero."""
    thousands: Any
    """Whether it reaches 1,000 and never has three decimals, so that `1.234` would be odd."""

    @classmethod
    def of(cls, numbers: np.ndarray) -> Self:
        sizes = np.abs(numbers[numbers != 0]) if numbers.any() else np.zeros(1)
        low = float(np.quantile(numbers, TAIL, method="lower"))
        high = float(np.quantile(numbers, 1 - TAIL, method="higher"))
        least, typical = np.quantile(sizes, [TAIL, 0.5], method="lower").tolist()
        return cls(low, high, least, typical, bool(high >= 1000 and pointed(numbers).mean() < TAIL))

    def outside(self, numbers: np.ndarray) -> np.ndarray:
        """Which numbers are well out of the range. A missing one is not."""
        slack, sizes = SLACK * self.high - SLACK * self.low, np.abs(numbers)
        outside = (numbers < self.low - slack) | (numbers > self.high + slack)
        outside |= (sizes > 0) & (sizes < self.least / 1.5)
        suspect = self.thousands & (numbers > np.floor(numbers))
        if suspect.any():
            outside[suspect] |= pointed(numbers[suspect])
        return outside


def are_ids(name: str, count: float, low: float, median: float, high: float) -> bool:
    """Whether a column of `count` distinct whole numbers holds ids rather than quantities."""
    # Durations and prices have many values too, but crowd at the low end of their range.
    spread = count > MANY_VALUES and median - low > (high - low) / 3
    return bool(NAMED_ID.search(name) or spread)


def pointed(numbers: np.ndarray) -> np.ndarray:
    """Which numbers look like `1.234`, where the point may be a thousands separator."""
    thousandths = np.abs(numbers).clip(0, 1000) * 1000
    whole = np.rint(thousandths)
    return (whole > 1000) & (whole % 10 != 0) & (np.abs(thousandths - whole) < 1e-6)
