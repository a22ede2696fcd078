"""How numbers are scaled for the network. Each function takes arrays or a graph's values."""

from typing import Any

import numpy as np

CLIP = 5.0
"""Standardised numbers are clipped at this many standard deviations."""


def signed_log(values: Any) -> Any:
    return np.sign(values) * np.log1p(np.abs(values))


def standardised(values: Any, mean: Any, scale: Any) -> Any:
    """The clipped z-score, and 0 for NaN."""
    return np.where(np.isnan(values), 0, ((values - mean) / scale).clip(-CLIP, CLIP))
