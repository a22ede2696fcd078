"""A log's time cut into spans that hold about as many rows each."""

import numpy as np

SPANS = 32
"""The resolution of time decay: a row reads the counts of the spans before its own."""
FAR = 30 * 86_400
"""A shorter gap between times is never suspect."""


def span_ends(times: np.ndarray, count: int) -> np.ndarray:
    """Where spans of about equal rows end, by a sample's times. Equal times stay together.

    The last ends a little before the latest time, and no time counts that lies far beyond the
    rest, so that a few wrong dates cannot decay all counts to zero.
    """
    dated = times[times != 0] if times.any() else times
    early, late = np.quantile(dated, [0.1, 0.9], method="lower")
    dated = dated[dated <= late + max(FAR, 10 * (late - early))]
    shares = np.arange(1, count + 1) / count
    return np.unique(np.quantile(dated, shares.clip(max=0.998), method="higher"))


def span_of(times: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The last span also takes the times after its end."""
    return np.searchsorted(ends[:-1], times)
