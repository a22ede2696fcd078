"""A history of ids, oldest first, that shares another column's vocabulary and embeddings."""

from typing import Annotated, Literal

import numpy as np
import pydantic

from deepcross.features.encoded import Field
from deepcross.features.graph import Value
from deepcross.features.kinds.base import ColumnSettings
from deepcross.features.kinds.tags import Listed
from deepcross.features.vocabulary import MISSING


class SequenceSettings(ColumnSettings):
    separators = "|,;^ "

    shares: str
    """The categorical column whose ids the history holds."""
    max_length: Annotated[int, pydantic.Field(ge=1, le=1000)] = 50
    """How many ids, the newest, are kept."""
    pooling: Literal["mean", "attention"] = "mean"
    """`attention` weighs each id against the shared column's value in the same row."""
    separator: Annotated[str, pydantic.Field(min_length=1)] = "|"
    """What stands between two ids. Without it, the cells show which of `|,;^` or a space."""


class Sequence(Listed):
    Settings = SequenceSettings
    settings: SequenceSettings

    def fields(self) -> list[Field]:
        pooling, length = self.settings.pooling, self.settings.max_length
        return [Field(self.name, self.coder, pooling=pooling, shares=self.owner, max_length=length)]

    def _codes(self, cells: Value) -> Value:
        """[N, max_length]: the codes of the ids that are kept, then the padding."""
        graph, length = cells.graph, self.settings.max_length
        codes = super()._codes(cells)
        absent = codes == MISSING
        present = graph.Not(absent).astype(np.int64)
        too_old = graph.Max(present.sum(1, keepdims=True) - length, 0)
        # Dropped ids are scattered to an extra first position, which is then sliced off.
        places = graph.Max(graph.CumSum(present, 1) - too_old, 0).unless(absent, 0)
        kept = graph.ScatterElements(
            graph.zeros(codes, 1 + length, np.int64), places, codes, axis=1
        )
        return graph.Slice(kept, [1], [1 + length], [1])
