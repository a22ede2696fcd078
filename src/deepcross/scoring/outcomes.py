"""What a model predicts. Each outcome reads its column, and turns a logit into a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepcross.data.labels import Labels

LOGIT_LIMIT = 15.0
"""Logits are clamped to this, since in float32 the sigmoid of 17 is exactly 1."""


@dataclass(frozen=True)
class Outcome(Labels):
    """A label column that the model predicts. Logits and predictions have one column for each."""

    calibration: tuple[float, float] = (1.0, 0.0)
    """The slope and the intercept that turn the network's logit into the model's."""


def calibrated(outcomes: Sequence[Outcome], logits: Any) -> Any:
    """The model's logits from the network's, as an array or a graph's value of [rows, outcomes]."""
    slopes, intercepts = np.array([outcome.calibration for outcome in outcomes], np.float32).T
    return (logits * slopes + intercepts).clip(-LOGIT_LIMIT, LOGIT_LIMIT)


def predicted(outcomes: Sequence[Outcome], logits: Any) -> Any:
    """The predictions, from the network's logits."""
    # ONNX Runtime's own Sigmoid is an approximation, which is coarse for small probabilities.
    return 1 / (np.exp(-calibrated(outcomes, logits)) + 1)
