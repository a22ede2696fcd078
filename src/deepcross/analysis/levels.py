"""The conditions by which effects are described, such as `site=news` or `age 18 to 25`."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import Batch
from deepcross.features.kinds.base import Column
from deepcross.features.training_range import are_ids
from deepcross.features.vocabulary import Vocabulary

COMMONEST = 24
RANGES = 5


class Condition(NamedTuple):
    subject: str
    value: str = ""
    is_range: bool = False
    low: float | None = None
    """Of a quantity: the least number that meets it."""

    def __str__(self) -> str:
        return self.subject + self.value


Levels = dict[Condition, np.ndarray]
"""Each condition, with the mask of the rows that meet it. They may overlap."""


def levels(column: Column, batch: Batch, is_key: bool) -> Levels:
    """Ids get no ranges, and the key of a joined table is an id."""
    ranged = not (is_key or _holds_ids(column))
    facets = (_levels(name, values, ranged) for name, values in column.form.facets(batch).items())
    return {condition: mask for found in facets for condition, mask in found.items()}


def _holds_ids(column: Column) -> bool:
    """Whether whole numbers that are embedded by value are ids rather than quantities."""
    if not (column.state.get("by_value") and isinstance(column.coder, Vocabulary)):
        return False
    values = column.coder.values.to_numpy()
    return bool(len(values)) and are_ids(
        column.name, len(values), *np.quantile(values, [0.01, 0.5, 0.99])
    )


def _levels(name: str, values: pa.Array, ranged: bool) -> Levels:
    ranged &= pa.types.is_floating(values.type)
    found = {}
    if pa.types.is_list(values.type):
        owners = pc.list_parent_indices(values).to_numpy()
        for item, mask in _commonest(pc.list_flatten(values)).items():
            found[Condition(f"{name} has ", item)] = np.isin(np.arange(len(values)), owners[mask])
    else:
        for value, mask in _commonest(values).items():
            found[Condition(f"{name}=", _spelt(value), low=value if ranged else None)] = mask
    if ranged:
        found |= _ranges(name, values.to_numpy(zero_copy_only=False))
    return found | {Condition(f"{name} is missing"): np.asarray(values.is_null())}


def _commonest(values: pa.Array) -> dict[Any, np.ndarray]:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    coded = values.dictionary_encode()
    codes = coded.indices.fill_null(-1).to_numpy()
    commonest = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:COMMONEST]
    return {coded.dictionary[code].as_py(): codes == code for code in commonest}


def _ranges(name: str, numbers: np.ndarray) -> Levels:
    present = numbers[~np.isnan(numbers)]
    if len(np.unique(present)) <= 2 * RANGES:
        return {}
    cuts = np.quantile(present, np.arange(1, RANGES) / RANGES, method="lower")
    parts, found = np.searchsorted(cuts, present), {}
    for part in np.unique(parts):
        # A range of two values says less than they do apart.
        if len(inside := np.unique(present[parts == part])) > 2:
            low, high = inside[0], inside[-1]
            decimals = max(0, int(4 - np.log10(min(high - low, 1e4)) - 1e-9))
            # An end that is not zero keeps a digit, since zero may be a level of its own.
            shown = (round(float(end), decimals) or float(f"{end:.1g}") for end in (low, high))
            ends = " to ".join(map(_spelt, shown))
            found[Condition(f"{name} ", ends, True, low)] = (numbers >= low) & (numbers <= high)
    return found


def _spelt(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e16 else f"{value:.7g}"
