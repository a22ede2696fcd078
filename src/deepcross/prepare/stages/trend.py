"""Where each outcome's rate is heading, beyond what the columns explain."""

from collections.abc import Collection

import numpy as np

from deepcross.features.stages.counts import smoothed
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.regression import SMOOTHING, as_inputs, logistic, out_of_fold
from deepcross.prepare.shards import Rows
from deepcross.prepare.targets import bernoulli_of

STRETCHES = 8
"""Into how many stretches of equal length the log's time is cut."""


def trend(log: EncodedLog, train: Rows, valid: Rows, masked: Collection[int]) -> np.ndarray:
    """How far each outcome's logit will move from the validation rows to as long a time after.

    It is the mean move between stretches, less what the columns explain, and is taken only
    as far as the moves agree.
    """
    sample, shifts = Rows.concat([train, valid]), np.zeros(len(log.plan.outcomes))
    times, later = sample.metadata["time"], valid.metadata["time"]
    dated = times[times != 0]
    if not len(dated) or not later.any():
        return shifts
    first, last = np.quantile(dated, [0.002, 0.998])
    if first == last:
        return shifts
    stretches = ((times - first) / (last - first) * STRETCHES).astype(int).clip(0, STRETCHES - 1)
    ahead = np.ptp(np.quantile(later[later != 0], [0.002, 0.998])) / (last - first) * STRETCHES
    for at in range(len(shifts)):
        labels, weights = bernoulli_of(sample.metadata, at)
        weights *= times != 0
        classes = (np.bincount(stretches, weights * y, STRETCHES) for y in (labels, 1 - labels))
        if min(map(min, classes)) < 10:
            continue
        prior = float(np.average(labels, weights=weights))
        # The columns are asked only about a trend that the plain rates show.
        if not _move(stretches, labels, weights, np.full(len(labels), prior)):
            continue
        places = [place for place in log.largest_counted() if place not in masked]
        codes = (sample.encoded.codes[:, place].copy() for place in places)
        rates = [smoothed(*out_of_fold(c, labels, weights), prior, SMOOTHING) for c in codes]
        fitted = logistic(as_inputs(rates, prior, len(labels)).astype(np.float32), labels, weights)
        shifts[at] = ahead * _move(stretches, labels, weights, fitted)
    return shifts


def _move(
    stretches: np.ndarray, labels: np.ndarray, weights: np.ndarray, fitted: np.ndarray
) -> float:
    """The mean move of the logit from one stretch to the next, or 0 if the moves disagree."""
    misses, spread = weights * (labels - fitted), weights * fitted * (1 - fitted)
    moves = np.diff(np.bincount(stretches, misses) / np.bincount(stretches, spread))
    doubt = moves.var(ddof=1) / len(moves)
    return float(moves.mean() * max(0, 1 - 2 * doubt / (moves.mean() ** 2 + 1e-30)))
