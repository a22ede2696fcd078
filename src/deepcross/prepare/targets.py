"""Each row's training targets, sample weights and other metadata."""

from collections.abc import Sequence

import numpy as np

from deepcross.scoring.outcomes import Observed, Outcome


def new_metadata(rows: int, outcomes: int) -> np.ndarray:
    """What training knows of each row beside its columns.

    `time` is in epoch seconds, and `labels` are as they were observed. The network learns
    `targets`, each of which counts for its `sample_weight` in impressions. The rows of a list
    share a `list` number, which is 0 in a log without lists.
    """
    each = [(name, "f4", (outcomes,)) for name in ("labels", "targets", "sample_weight")]
    own = [("weight", "f4"), ("impressions", "f4"), ("fold", "i4"), ("list", "i8")]
    return np.zeros(rows, [("time", "f8"), *each, *own])


def metadata_of(outcomes: Sequence[Outcome], seen: Observed, weights: np.ndarray) -> np.ndarray:
    metadata = new_metadata(len(weights), len(outcomes))
    metadata["labels"], metadata["weight"] = seen.labels, weights
    metadata["impressions"] = 1 if seen.impressions is None else seen.impressions
    for at, outcome in enumerate(outcomes):
        label = seen.labels[:, at]
        trials = 1.0 if outcome.after is None else seen.labels[:, outcome.after]
        known = ~np.isnan(label) & (trials > 0)
        metadata["sample_weight"][:, at] = np.where(
            known, weights * metadata["impressions"] * trials, 0
        )
        np.divide(label, trials * outcome.unit, out=metadata["targets"][:, at], where=known)
    return metadata


def list_numbers(metadata: np.ndarray) -> np.ndarray:
    """Each row's list, counted from 0. In a log without lists, each row is its own."""
    lists = metadata["list"]
    return np.cumsum((np.diff(lists, prepend=0) != 0) | (lists == 0)) - 1


def as_bernoulli(metadata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rates and weights, [rows, outcomes], with Bernoulli variance, for significance tests.

    Amounts are capped, so that no one row decides, and scaled to lie between 0 and 1.
    """
    rates, weights = metadata["targets"].copy(), metadata["sample_weight"].copy()
    for rate, weight in zip(rates.T, weights.T, strict=True):
        if (
            np.isin(rate, (0, 1)).all() and (metadata["impressions"] == 1).all()
        ) or not weight @ rate:
            continue
        if (metadata["impressions"] == 1).all() or rate.max() > 1:
            rate[:] = (rate / np.quantile(rate[rate > 0], 0.95)).clip(max=1)
        mean = np.average(rate, weights=weight)
        spread = np.square(weight * (rate - mean), dtype=np.float64).sum()
        weight *= weight.sum() * mean * (1 - mean) / spread if spread else 0
    return rates, weights


def bernoulli_of(metadata: np.ndarray, outcome: int) -> tuple[np.ndarray, np.ndarray]:
    """`as_bernoulli` for the outcome at one place."""
    rates, weights = as_bernoulli(metadata)
    return rates[:, outcome].copy(), weights[:, outcome].copy()
