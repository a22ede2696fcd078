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
        self._places = [name in usual for name in columns]
        fields = [np.array(field)[:, None] for field in zip(*usual.values(), strict=True)]
        self._usual = Usual(*fields) if usual else None

    def added_to(self, counts: np.ndarray, values: Mapping[str, Any]) -> np.ndarray:
        """`counts` [columns, n] with these counts as one more, from the values as read."""
        every = np.zeros((len(counts), counts.shape[1] + 1))
        every[:, :-1] = counts
        if self._usual:
            # A column that `serve_as` stands for may be absent.
            blank = np.full(len(next(iter(values.values()))), np.nan)
            numbers = [
                column.measured(values[column.name]) if column.name in values else blank
                for column in self._columns
            ]
            every[self._places, -1] = self._usual.outside(np.array(numbers)).sum(axis=1)
        return every
