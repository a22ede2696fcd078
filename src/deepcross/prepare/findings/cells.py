"""What the checks share: a sampled column as numbers, simple statistics, and leaving one out."""

from typing import Any

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.features.inference import Decision
from deepcross.features.kinds import KINDS
from deepcross.features.kinds.base import Column


def left_out(name: str, reason: str, warning: str | None = None) -> Decision:
    ignored = KINDS["ignore"]
    return Decision(ignored(name, ignored.Settings(kind="ignore"), {}), reason, warning)


def holds_one_id(column: Column[Any]) -> bool:
    return bool(column.token_type) and not column.fields()[0].pooling


def codes_of(sample: Batch, name: str) -> np.ndarray:
    """One number for each distinct value, and -1 where it is missing or too long to read."""
    _, valid, cells = sample.only(name).valid(lambda rows: values.ids(rows, name))
    codes = np.full(len(sample), -1)
    codes[valid] = cells.indices.fill_null(-1).to_numpy()
    return codes


def times_of(sample: Batch, column: Column[Any]) -> np.ndarray:
    """Epoch seconds, with NaN for an invalid cell, which a later pass reports."""
    _, valid, found = sample.valid(column.form.read)
    times = np.full(len(sample), np.nan)
    times[valid] = found
    return times


def quantile_bins(numbers: np.ndarray, bins: int) -> np.ndarray:
    return np.searchsorted(np.sort(numbers), numbers) * bins // len(numbers)


def repeats(codes: np.ndarray) -> np.ndarray:
    """[2, pairs]: for each row whose value has come before, the last such row and itself."""
    order = np.argsort(codes, kind="stable")
    again = np.flatnonzero((np.diff(codes[order]) == 0) & (codes[order][1:] >= 0))
    return order[np.stack([again, again + 1])]


def pearson(one: np.ndarray, other: np.ndarray) -> float:
    """Their correlation, or 0 if either is constant."""
    one, other = one - one.mean(), other - other.mean()
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))


def spearman(one: np.ndarray, other: np.ndarray) -> float:
    """That of their ranks, which equal values share."""
    found = (np.unique(each, return_inverse=True, return_counts=True) for each in (one, other))
    return pearson(*((counts.cumsum() - counts / 2)[places] for _, places, counts in found))


def only_among(among: np.ndarray, elsewhere: np.ndarray) -> bool:
    """Whether something is true in some rows of one class, and 50 times rarer in the other."""
    return bool(
        among.sum() >= 10 and among.mean() * len(elsewhere) >= max(20, 50 * elsewhere.sum())
    )
