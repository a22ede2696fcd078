"""A history of ids, oldest first, that shares another column's vocabulary and embeddings."""

from typing import Annotated, Literal

import pydantic

from deepcross.features.encoded import Field
from deepcross.features.graph import Value
from deepcross.features.items import Padded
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
        graph, length, codes = cells.graph, self.settings.max_length, super()._codes(cells)
        ids = Padded(codes != MISSING)
        _, (kept,) = ids.kept(ids.left < length, codes)
        return graph.Slice(graph.Pad(kept, [0, 0, 0, length]), [0], [length], [1])
