"""Counting the rows that are out of their column's usual range, for all columns at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from deepcross.features.kinds.base import Column
from deepcross.features.training_range import TrainingRange


class Ranges:
    def __init__(self, columns: Mapping[str, Column[Any]]) -> None:
        training_range = {
            name: found for name, column in columns.items() if (found := column.training_range)
        }
        self._columns = [columns[name] for name in training_range]
        self._places = np.array([name in training_range for name in columns], bool)
        fields = [np.array(field)[:, None] for field in zip(*training_range.values(), strict=True)]
        self._training_range = TrainingRange(*fields) if training_range else None

    def added_to(self, counts: np.ndarray, values: Mapping[str, Any], rows: int) -> np.ndarray:
        """`counts` [columns, n] with these counts as one more, from the values as read."""
        self.mark(outside := np.zeros((len(counts), rows), bool), values)
        return np.column_stack([counts, outside.sum(axis=1)])

    def mark(self, outside: np.ndarray, values: Mapping[str, Any]) -> None:
        """Fill in [columns, rows]."""
        if self._training_range:
            numbers = [column.measured(values[column.name]) for column in self._columns]
            outside[self._places] = self._training_range.outside(np.array(numbers))
