"""List features: how each row's numbers stand among those of its list, and the list's length."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from deepcross.data.groups import ONE_LIST, per_list, sizes_of
from deepcross.features.encoded import Contents, Encoded, InGraph, Number
from deepcross.features.kinds.numeric import CLIP
from deepcross.features.stages.base import Stage

LEAST_VARIANCE = 0.01
"""Added to a list's variance, in units of the typical list's, so that a near tie stays one."""


def standings(numbers: Any, mean: Callable[[Any], Any]) -> list[Any]:
    """Each number less its list's mean, and the same over the list's standard deviation.

    Unlike a rank or a maximum, neither grows with the length of a list, and both are continuous.
    `mean` gives each row its list's mean. This runs on arrays and on a graph's values alike.
    """
    centred = numbers - mean(numbers)
    return [centred, centred / np.sqrt(mean(centred * centred) + LEAST_VARIANCE)]


def list_means(starts: np.ndarray, rows: int) -> Callable[[np.ndarray], np.ndarray]:
    if len(starts) == 1:  # As when ranking. One row then stands for all.
        shares = np.full((1, rows), 1 / rows)
        return lambda values: shares @ values
    sizes = sizes_of(starts, rows)
    lengths = sizes.repeat(sizes)[:, None]
    return lambda values: per_list(np.add, values, starts) / lengths


class ListFeatures(Stage):
    """The last stage, and the only one in which a row depends on others.

    Its spec is empty for a model without them. Otherwise it has the `group` column, the `places`
    of the numbers that get `standings`, and the `scales` of those: their spread in a typical list.
    The logarithm of a list's length goes in too, held within the training lists' `lengths`.
    """

    key = "lists"

    def _contents(self) -> Contents:
        self.places: list[int] = self.spec.get("places", [])
        self._scales = np.array(self.spec.get("scales", []))
        numbers = [Number(self.before.numbers[place].columns) for place in self.places]
        self.added = [*numbers, *numbers, Number(())] if self.spec else []
        return self.before.plus(numbers=self.added)

    def apply(self, rows: Encoded, starts: np.ndarray = ONE_LIST) -> Encoded:
        """`starts` has the first row of each list."""
        if not self.spec:
            return rows
        added = self.of(rows.numbers[:, self.places], starts)
        return replace(rows, numbers=np.hstack([rows.numbers, added], dtype=rows.numbers.dtype))

    def of(self, numbers: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """What is added, as float32, from the numbers at its `places`."""
        sizes = sizes_of(starts, len(numbers))
        lengths = sizes.astype(np.float64).repeat(sizes)[:, None]
        return self._features(numbers, lengths, list_means(starts, len(numbers)))

    def export(self, rows: InGraph) -> InGraph:
        if not self.spec:
            return rows
        graph = rows.codes.graph
        lists = graph.Unsqueeze(graph.numbered(rows.values[self.spec["group"]]), [1])

        def total(values: Any) -> Any:
            places = graph.Expand(lists, graph.Shape(values))
            sums = graph.ScatterElements(values * 0, places, values, reduction="add")
            return graph.GatherElements(sums, places)

        lengths = total(graph.zeros(lists, 1, np.float64) + 1)
        numbers = graph.joined(rows.numbers).take(self.places) if self.places else None
        added = self._features(numbers, lengths, lambda values: total(values) / lengths)
        return rows._replace(numbers=[*rows.numbers, added])

    def _features(self, numbers: Any, lengths: Any, mean: Callable[[Any], Any]) -> Any:
        # In float64, the sums do not depend on the order of the rows.
        blocks = standings(numbers.astype(np.float64) / self._scales, mean) if self.places else []
        shortest, longest = self.spec["lengths"]
        blocks.append(np.log(lengths.clip(shortest, longest) / (shortest * longest) ** 0.5))
        return np.hstack([block.astype(np.float32) for block in blocks]).clip(-CLIP, CLIP)
