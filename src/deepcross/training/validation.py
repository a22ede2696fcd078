"""Validation metrics and warnings, from a network's logits."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deepcross.prepare.targets import list_numbers
from deepcross.scoring.outcomes import Outcome, is_plain, predicted
from deepcross.settings import flat
from deepcross.training.calibration import calibrate
from deepcross.training.objective import excess_losses

EVIDENCE, LEAST_GAIN = 1.5, 0.0005
"""To have learned, a model beats a constant by so many standard errors, and this share of loss."""
LARGE_GAIN = 0.05
"""If so large a share is within noise, the validation rows are too few to tell."""


def recalibrated(
    outcomes: Sequence[Outcome], logits: np.ndarray, metadata: np.ndarray, offset: float = 0.0
) -> list[Outcome]:
    """With calibrations that fit these rows. The logits are known to be too low by `offset`."""
    fitted, lists = [], list_numbers(metadata) if metadata["list"].any() else None
    for at, outcome in enumerate(outcomes):
        sample_weight = metadata["sample_weight"][:, at] / outcome.dispersion
        slope, intercept = calibrate(
            logits[:, at] + offset, metadata["targets"][:, at], sample_weight, lists
        )
        fitted.append(replace(outcome, calibration=(slope, intercept + slope * offset)))
    return fitted


def metrics_of(
    outcomes: Sequence[Outcome], logits: np.ndarray, metadata: np.ndarray
) -> dict[str, Any]:
    """The first outcome's metrics. Any but a lone binary label add `outcomes`, and their `loss`."""
    predictions, each = predicted(outcomes, logits.astype(np.float64)), {}
    for at, outcome in enumerate(outcomes):
        known, board = ~np.isnan(metadata["labels"][:, at]), outcome.scoreboard()
        rows = metadata[known]
        shown = None if (rows["impressions"] == 1).all() else rows["impressions"]
        lists = list_numbers(rows) if metadata["list"].any() else None
        labels = rows["labels"][:, at]
        board.add(labels, predictions[known, at], rows["weight"], lists, impressions=shown)
        each[outcome.name] = board.metrics()
    first = each[outcomes[0].name]
    if is_plain(outcomes):
        return first
    total = float(metadata["weight"].astype(np.float64) @ metadata["impressions"])
    loss = float(excess_losses(outcomes, logits, metadata).sum()) / (total or 1)
    return first | {"loss": loss, "outcomes": each}


def loss_in(metrics: Mapping[str, Any]) -> float:
    """The one metric by which models are compared."""
    return metrics["loss"] if "loss" in metrics else metrics["log_loss"]


def for_trackers(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Flat, with only numbers as values, and only the characters that MLflow allows in a key."""
    return {
        re.sub(r"[^\w. -]", "_", key): math.nan if value is None else value
        for key, value in flat(metrics)
    }


def standard_errors(gains: np.ndarray) -> float:
    """The z-score of the sum of the rows' `gains`."""
    return float(gains.sum() / (gains.std() * len(gains) ** 0.5 + 1e-30))


def unchecked(outcomes: Sequence[Outcome], metadata: np.ndarray) -> list[str]:
    """A warning for each outcome that no validation row has."""
    happened = (metadata["sample_weight"] * metadata["targets"]).any(axis=0)
    return [
        f"{outcome.name!r} is not known to have happened in any of the {len(metadata):,} "
        "validation rows, so its predictions are neither checked nor calibrated. Give --valid "
        "rows that have it."
        for outcome, some in zip(outcomes, happened, strict=True)
        if not some
    ]


def unlearned(
    outcomes: Sequence[Outcome], priors: np.ndarray, logits: np.ndarray, metadata: np.ndarray
) -> list[str]:
    """A warning for each outcome that is predicted no better than by its logit in `priors`."""
    constant = np.broadcast_to(priors, logits.shape)
    average = excess_losses(recalibrated(outcomes, constant, metadata), constant, metadata)
    gains = average - excess_losses(outcomes, logits, metadata)
    return [
        f"The {len(metadata):,} validation rows are too few to show what was learned of "
        f"{outcome.name!r}: the model beats its average, but that may be noise. Give more rows."
        if gain.sum() > LARGE_GAIN * loss.sum()
        else f"Nothing was learned of {outcome.name!r}: on the {len(metadata):,} validation rows, "
        "the model is no better than its average, beyond noise. The likely causes are too few "
        "rows, columns that say nothing of it or are misread (see `deepcross inspect`), labels "
        "that were joined to the wrong rows, and validation rows whose ids training never saw."
        for outcome, gain, loss in zip(outcomes, gains.T, average.T, strict=True)
        if loss.any() and (standard_errors(gain) < EVIDENCE or gain.sum() < LEAST_GAIN * loss.sum())
    ]
