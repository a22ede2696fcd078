"""Calibration: making predicted rates match observed ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from deepcross.scoring.outcomes import Outcome

SLOPE_PRIOR = 0.1
"""The standard deviation of the prior on the slope, around 1, so that few rows move it little."""
INTERCEPT_PRIOR = 0.03
"""The same for the intercept, unless the rows show a shift beyond noise."""
FEW_LISTS = 10
"""Fewer lists cannot show how much their totals vary."""


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def calibrate(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, lists: np.ndarray | None = None
) -> tuple[float, float]:
    """Platt scaling: the slope and intercept that fit the logits to the labels."""
    if np.ptp(labels) == 0 or not weights.any():
        return 1.0, 0.0
    # Centring the logits makes the slope and the intercept independent.
    spread = weights * sigmoid(logits) * sigmoid(-logits)
    centre = np.average(logits, weights=spread.astype(np.float64))
    inputs = np.stack([logits - centre, np.ones(len(logits))])
    noise = 1 / spread.sum(dtype=np.float64)
    shift = weights @ (labels - sigmoid(logits)) * noise
    design_effect = 1.0
    if lists is not None and lists[-1] >= FEW_LISTS:
        # Rows of a list are not independent: with one click in each, the level has little noise.
        misses = np.bincount(lists, weights * (labels - sigmoid(logits)) - shift * spread)
        design_effect = max(misses @ misses * noise, 1e-3)
    # With few rows chance alone gives a large shift, and those are rare, so it needs more evidence.
    doubt = noise * design_effect * min(3 + 60 * noise, 9)
    level = max(shift**2 - doubt, INTERCEPT_PRIOR**2) / design_effect
    change, prior = np.zeros(2), np.diag([1 / SLOPE_PRIOR**2, 1 / level])
    for _ in range(25):
        fitted = sigmoid(logits + change @ inputs)
        slope = inputs @ (weights * (labels - fitted)) - prior @ change
        step = np.linalg.solve(
            (inputs * (weights * fitted * (1 - fitted))) @ inputs.T + prior, slope
        )
        change += step / max(1.0, 2 * np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    return float(1 + change[0]), float(change[1] - change[0] * centre)


def shifted(outcomes: Sequence[Outcome], shifts: Iterable[float]) -> list[Outcome]:
    """With these amounts added to their calibrations' intercepts."""
    return [
        replace(outcome, calibration=(outcome.calibration[0], outcome.calibration[1] + shift))
        for outcome, shift in zip(outcomes, shifts, strict=True)
    ]


def with_same_total(
    calibration: tuple[float, float], before: np.ndarray, after: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The calibration under which the logits `after` predict as many positives as `before` did."""
    slope, intercept = calibration
    positives = weights @ sigmoid(slope * before.astype(np.float64) + intercept)
    for _ in range(25):
        fitted = sigmoid(slope * after.astype(np.float64) + intercept)
        spread = weights @ (fitted * (1 - fitted)) + 1e-12
        intercept += float(np.clip((positives - weights @ fitted) / spread, -0.5, 0.5))
    return slope, intercept
