"""What the checks share: a sampled column as integers, and the decision to leave one out."""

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


def codes_of(sample: Batch, name: str) -> np.ndarray:
    """One number for each distinct value, and -1 where it is missing or too long to read."""
    _, valid, cells = sample.only(name).valid(lambda rows: values.ids(rows, name))
    codes = np.full(len(sample), -1)
    codes[valid] = cells.indices.fill_null(-1).to_numpy()
    return codes


def groups_of(sample: Batch, column: Column[Any], bins: int) -> np.ndarray:
    """From 0: each row's value or, for a number with many values, its quantile bin."""
    codes = codes_of(sample, column.name) + 1
    if codes.max() <= bins or column.settings.kind != "numeric":
        return codes
    numbers = values.try_numbers(sample, column.name)[0]
    return np.searchsorted(np.sort(numbers), numbers) * bins // len(numbers)
