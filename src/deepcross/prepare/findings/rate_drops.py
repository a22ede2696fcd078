"""Change points: where an outcome's rate falls too far and too suddenly for a drift."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

EVIDENCE, MARGIN = 13.0, 2.0
"""The deviance by which a drop must beat a trend, and a drop that a real drift could cause."""
TOLL = 4.0
"""The most that a trend adds to the deviance. Without it, it would take over part of a delay."""
LAGGING = 4.0
"""The head start in deviance of a delay, for an outcome that often has one: its prior odds."""
COMPLETE = 0.95
"""Rows count as complete once this share of their outcomes is in."""
MOST_GAPS = 3
"""A lull that comes back more often is a pattern."""


class Bins(NamedTuple):
    """One outcome, in bins from old to new. Hits vary about as Poisson counts do."""

    rows: np.ndarray
    trials: np.ndarray
    hits: np.ndarray


def drops(bins: Bins, lags: bool = False) -> Iterator[tuple[int, int, int]]:
    """The first bin of each incomplete stretch, the first of its worst part, and its end.

    An outcome `lags` if it is of a kind that often comes late, as a conversion is.
    """
    end = len(bins.hits)
    if end < 3 or bins.hits.sum() < 20:
        return
    if late := _late(bins, LAGGING * lags):
        yield *late, end
        end = late[0]
    places, gaps = np.arange(end), list[tuple[int, int, bool]]()
    while len(gaps) <= MOST_GAPS and (gap := _gap(bins.trials[places], bins.hits[places])):
        start, stop, evident = gap
        gaps.append((int(places[start]), int(places[stop - 1]) + 1, evident))
        places = np.delete(places, slice(start, stop))
    if len(gaps) <= MOST_GAPS:
        yield from ((start, start, stop) for start, stop, evident in gaps if evident)


def _deviance(hits: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return 2 * (hits * np.log((hits + 1e-9) / (expected + 1e-9)) - hits + expected)


def _late(bins: Bins, head_start: float) -> tuple[int, int] | None:
    """Fit the rate as a trend times the share of outcomes that are in, by the rows' age.

    That share is a step, a ramp or an exponential delay. The newest rows are incomplete if it
    falls lower than a real change would, and further than in any earlier stretch.
    """
    rows, trials, hits = bins
    ages = 1 - (rows.cumsum() - rows / 2) / rows.sum()
    spans = np.geomspace(0.002, 0.7, 40)[:, None]
    # A step is also tried where the hits end, and where they fall most below their mean.
    ends = np.flatnonzero(hits)[-1], (hits - trials * hits.sum() / trials.sum()).cumsum().argmax()
    steps = ages >= np.append(spans, ages[list(ends)])[:, None]
    ramps = np.vstack([(ages / spans).clip(max=1), 1 - np.exp(-3 * ages / spans)])
    slow = ramps[: len(spans)][spans[:, 0] > 0.3]

    def best(*falls: tuple[np.ndarray, float]) -> tuple[float, np.ndarray, np.ndarray]:
        """The deviance, the likely shares and the complete hits, for shapes and their floors."""
        shares = np.vstack([floor + (1 - floor) * shapes for shapes, floor in falls])
        slopes = np.zeros(len(shares))
        for _ in range(4):
            fitted = shares * trials * np.exp(slopes[:, None] * ages)
            fitted *= hits.sum() / fitted.sum(axis=1, keepdims=True)
            centred = ages - (fitted @ ages)[:, None] / hits.sum()
            slopes += (centred @ hits / ((fitted * centred**2).sum(axis=1) + 1e-9)).clip(-2, 2)
        deviances = _deviance(hits, fitted).sum(axis=1) + np.minimum((slopes / 0.1) ** 2, TOLL)
        at, odds = deviances.argmin(), np.exp((deviances.min() - deviances) / 2)
        return deviances[at], odds @ shares / odds.sum(), fitted[at] / shares[at]

    smooth, _, trend = best((steps[:1], 1))
    # Most logs end here, since their newest rows have no lack of hits.
    got, due = (each[::-1].cumsum() for each in (hits, trend))
    if not (_deviance(got, due)[got < 0.7 * due] > 2 * MARGIN).any():
        return None
    low, shares, whole = best(
        (steps, 0.001), (steps, 0.08), (steps, 0.2), (ramps, 0.001), (ramps, 0.1)
    )
    sudden, gradual = best((steps, 0.4), (steps, 0.6), (ramps, 0.5))[0], best((slow, 0.25))[0]
    start, worst = (int(np.sum(shares >= share)) for share in (COMPLETE, 0.5))
    if not 1 < start <= worst < len(hits):
        return None
    noise = max(1, np.mean((hits - whole)[:start] ** 2 / whole[:start]))
    low -= head_start
    if min((smooth - low) / EVIDENCE, (gradual - low) / MARGIN, sudden - low) < noise:
        return None
    got, due = (np.append(0, each[:start].cumsum()) for each in (hits, whole))
    stops = np.searchsorted(due, due + whole[worst:].sum()).clip(max=start)
    got, due = got[stops] - got, due[stops] - due
    lull = _deviance(got, due)[got < due].max(initial=0)
    got, due = (each[start:][::-1].cumsum() for each in (hits, whole))
    if _deviance(got, due)[got < due].max(initial=0) + head_start < 2 * lull:
        return None
    return start, worst


def _gap(trials: np.ndarray, hits: np.ndarray) -> tuple[int, int, bool] | None:
    """The stretch whose rate lies furthest below that on both its sides, and if beyond doubt."""
    count = len(hits)
    trials, hits = np.append(0, trials.cumsum()), np.append(0, hits.cumsum())
    starts, stops = np.triu_indices(count - count // 50, 1)  # The newest bins are `_late`'s.

    def rate(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """One standard error is taken off, so that a few lucky hits set no standard."""
        found = hits[stop] - hits[start]
        return (found - np.sqrt(found)).clip(0) / (trials[stop] - trials[start] + 1e-30)

    width = np.maximum(stops - starts, count // 20)
    size, own = trials[stops] - trials[starts], hits[stops] - hits[starts]
    before = rate((starts - width).clip(0), starts) * size
    after = rate(stops, (stops + width).clip(max=count)) * size
    # Before tracking began there is nothing at all, and a low rate there may be a slow start.
    usual = np.where(starts, np.minimum(before, after), after * (own < after / 50))
    deviances = _deviance(own, usual) * (own < usual / 4) * (size < trials[-1] / 2)
    if deviances.max(initial=0) < 1.25 * EVIDENCE:
        return None
    at = deviances.argmax()
    evident = deviances[at] > 2.5 * EVIDENCE and _deviance(own[at], usual[at] / 2.5) > 4 * MARGIN
    return int(starts[at]), int(stops[at]), bool(evident)
