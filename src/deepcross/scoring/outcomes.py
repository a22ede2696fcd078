"""What a model predicts. Each outcome reads its column, and turns a logit into a prediction.

An outcome is one task of a multi-task model. Each is learned as a rate between 0 and 1 with the log
loss, whose optimum is the mean. An amount (a regression target) is divided by its `unit` for that.
An outcome that comes `after` another is a conditional rate, as conversions are of clicks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.labels import SKIP, Labels, refuse_blanks, sums
from deepcross.metrics import AmountScoreboard, Scoreboard
from deepcross.metrics.groups import TOP
from deepcross.settings import DataSettings

LOGIT_LIMIT = 15.0
"""Logits are clamped to this, since in float32 the sigmoid of 17 is exactly 1."""
PROBABILITY = "probability"


@dataclass(frozen=True)
class Outcome(Labels):
    """A label column that the model predicts. Logits and predictions have one column for each."""

    calibration: tuple[float, float] = (1.0, 0.0)
    """The slope and the intercept that turn the network's logit into the model's."""
    kind: str = "binary"
    after: int | None = None
    """The index of the previous funnel step, without which this outcome cannot happen."""
    unit: float = 1.0
    """The amount that a rate of 1 stands for. No prediction exceeds it."""
    dispersion: float = 1.0
    """Overdispersion: the variance of a row's rate, relative to a binomial's."""
    emphasis: float = 1.0
    """Its task weight in the training loss."""
    implied_zeros: bool = False
    """Whether the log leaves it blank, for 0, in the rows without the outcome that it follows."""

    def scoreboard(self, top: int = TOP) -> Scoreboard:
        return (Scoreboard if self.kind == "binary" else AmountScoreboard)(top)


def is_plain(outcomes: Sequence[Outcome]) -> bool:
    """Whether there is just one binary label."""
    return len(outcomes) == 1 and outcomes[0].kind == "binary"


def output_names(outcomes: Sequence[Outcome]) -> list[str]:
    """What the predictions are called in a file of scores, and in the ONNX file."""
    return [PROBABILITY] if is_plain(outcomes) else [f"predicted_{o.name}" for o in outcomes]


class Observed(NamedTuple):
    labels: np.ndarray
    """[rows, outcomes], for one impression: an aggregated row's rate or mean. NaN is unknown."""
    impressions: np.ndarray | None
    """Each row's number of impressions, if the log is aggregated."""


def observed(outcomes: Sequence[Outcome], batch: Batch, settings: DataSettings) -> Observed:
    """Read the labels. A further outcome whose column the batch lacks is not known."""
    names, shown = [str(settings.label), *(outcome.name for outcome in outcomes[1:])], None
    if (column := settings.impressions) and column in batch.columns:
        shown = sums(batch, column, "counts the impressions")
        batch.refuse(shown % 1 > 0, column, "counts whole impressions", "Correct the row", SKIP)
    labels = np.full((len(batch), len(outcomes)), np.nan)
    for at, (name, outcome) in enumerate(zip(names, outcomes, strict=True)):
        if name not in batch.columns:
            continue
        if outcome.kind == "amount":
            labels[:, at] = sums(batch, name, "is an amount", blanks=True, counts=False)
        elif shown is None:
            labels[:, at] = replace(outcome, name=name).read(batch, blanks=True)
        else:
            labels[:, at] = sums(batch, name, "counts successes", blanks=True)
            rule = f"cannot exceed the row's {column!r}"
            batch.refuse(labels[:, at] > shown, name, rule, "Correct the row", SKIP)
        given, blanks = (settings.outcomes or {}).get(outcome.name), np.isnan(labels[:, at])
        if given and given.blank == "zero":
            labels[blanks, at] = 0
        elif at == 0 and not (given and given.blank):
            refuse_blanks(batch, name, blanks)
    for at, outcome in enumerate(outcomes):
        if outcome.after is not None:
            own, before = labels[:, at], labels[:, outcome.after]
            if outcome.implied_zeros and names[at] in batch.columns:
                own[np.isnan(own) & (before == 0)] = 0
            invalid = own > before if outcome.kind == "binary" else (own > 0) & (before == 0)
            rule = f"can only follow {names[outcome.after]!r}, of which the row has too few"
            batch.refuse(invalid, names[at], rule, "Correct the row", SKIP)
    return Observed(labels if shown is None else labels / np.maximum(shown, 1)[:, None], shown)


def calibrated(outcomes: Sequence[Outcome], logits: Any) -> Any:
    """The model's logits from the network's, as an array or a graph's value of [rows, outcomes]."""
    slopes, intercepts = np.array([outcome.calibration for outcome in outcomes], np.float32).T
    return (logits * slopes + intercepts).clip(-LOGIT_LIMIT, LOGIT_LIMIT)


def predicted(outcomes: Sequence[Outcome], logits: Any) -> Any:
    """The predictions for one impression, from the network's logits."""
    # ONNX Runtime's own Sigmoid is an approximation, which is coarse for small probabilities.
    predictions = rates = 1 / (np.exp(-calibrated(outcomes, logits)) + 1)
    steps = [outcome.after for outcome in outcomes]
    while any(step is not None for step in steps):
        # Each outcome is multiplied by the rate of the step before it, or else by 1.
        first = np.array([step is None for step in steps], np.float32)
        before = rates.take([step or 0 for step in steps], 1)
        predictions = predictions * (before * (1 - first) + first)
        steps = [None if step is None else outcomes[step].after for step in steps]
    units = np.array([outcome.unit for outcome in outcomes], np.float32)
    return predictions if (units == 1).all() else predictions * units
