"""Match features: the similarity of two columns by value, so unseen words and ids match too."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from deepcross.features.comparisons import COMPARISONS, Comparison
from deepcross.features.encoded import Contents, Encoded, Field, InGraph, Number, Wanted
from deepcross.features.scaling import standardised
from deepcross.features.stages.base import Limits, Stage

CAPACITY = 2**18
"""How many tokens each vocabulary of a match keeps. The others count as never seen."""
MIN_COUNT = 5


class Matches(Stage):
    """Its spec has each match's two `columns`, and `by`, the key of its comparison.

    The comparison's numbers are standardised by the spec's `mean` and `scale`. One that is
    undefined, since a value is missing, is then 0.
    """

    key = "matches"

    def _limits(self) -> dict[str, Limits]:
        limits = {}
        for place, match in enumerate(self.spec):
            kind = COMPARISONS[match["by"]]
            for name in kind.counted:
                rows = CAPACITY if name in kind.bags.values() else 0
                limits[f"{place} {name}"] = Limits(pa.int64(), CAPACITY, MIN_COUNT, rows)
        return limits

    def _contents(self) -> Contents:
        self.comparisons: list[Comparison] = []
        fields, numbers = [], []
        for place, match in enumerate(self.spec):
            kind, columns = COMPARISONS[match["by"]], tuple(match["columns"])
            own = {name: self.vocabularies[f"{place} {name}"] for name in kind.counted}
            self.comparisons.append(kind([self.before.forms[name] for name in columns], own))
            numbers += [
                Number(columns, continuous=not kind.bags and at not in kind.flags)
                for at in range(len(match["mean"]))
            ]
            fields += [
                Field(f"{' ~ '.join(columns)} ({part})", own[name], pooling="mean", columns=columns)
                for part, name in kind.bags.items()
            ]
        return self.before.plus(fields, numbers)

    def tokens(self, rows: Encoded) -> Iterator[tuple[str, pa.Array]]:
        for place, comparison in enumerate(self.comparisons):
            yield from (
                (f"{place} {name}", found) for name, found in comparison.tokens(rows.values)
            )

    def apply(self, rows: Encoded) -> Encoded:
        if not self.spec:
            return rows
        numbers, bags = self._compared(rows.values)
        return replace(rows, bags=rows.bags + bags, numbers=np.hstack([rows.numbers, *numbers]))

    def export(self, rows: InGraph) -> InGraph:
        numbers, bags = self._compared(rows.values)
        return rows._replace(bags=rows.bags + bags, numbers=rows.numbers + numbers)

    def only(self, wanted: Wanted) -> Self:
        stage, each = super().only(wanted), zip(self.spec, self.comparisons, strict=True)
        stage.comparisons = [made for match, made in each if match in stage.spec]
        return stage

    def _compared(self, values: Any) -> tuple[list[Any], list[Any]]:
        numbers, bags = [], []
        for match, comparison in zip(self.spec, self.comparisons, strict=True):
            blocks, own = comparison.compare(values)
            raw = np.hstack([block.astype(blocks[0].dtype) for block in blocks])
            mean, scale = (np.array(match[key], raw.dtype) for key in ("mean", "scale"))
            numbers.append(standardised(raw, mean, scale).astype(np.float32))
            bags += own
        return numbers, bags
