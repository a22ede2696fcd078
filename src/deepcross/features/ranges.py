"""Counting the rows that are out of their column's usual range, for all columns at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from deepcross.features.kinds.base import Column
from deepcross.features.usual import Usual


class Ranges:
    def __init__(self, columns: Mapping[str, Column[Any]]) -> None:
        usual = {name: found for name, column in columns.items() if (found := column.usual)}
        self._columns = [columns[name] for name in usual]
        self._places = np.array([name in usual for name in columns], bool)
        fields = [np.array(field)[:, None] for field in zip(*usual.values(), strict=True)]
        self._usual = Usual(*fields) if usual else None

    def added_to(self, counts: np.ndarray, values: Mapping[str, Any], rows: int) -> np.ndarray:
        """`counts` [columns, n] with these counts as one more, from the values as read."""
        self.mark(outside := np.zeros((len(counts), rows), bool), values)
        return np.column_stack([counts, outside.sum(axis=1)])

    def mark(self, outside: np.ndarray, values: Mapping[str, Any]) -> None:
        """Fill in [columns, rows]."""
        if self._usual:
            numbers = [column.measured(values[column.name]) for column in self._columns]
            outside[self._places] = self._usual.outside(np.array(numbers))
