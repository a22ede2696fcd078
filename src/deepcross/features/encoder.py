"""The stages that need a row's raw values. Training's shards store their output."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, cast

import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.features.counter import Counter
from deepcross.features.encoded import Contents, Encoded
from deepcross.features.stages.base import Stage
from deepcross.features.stages.columns import Columns
from deepcross.features.stages.matches import Matches
from deepcross.features.stages.words import Words

STAGES: tuple[type[Stage], ...] = (Columns, Words, Matches)

Key = tuple[int, str]
"""A stage's index, and the name of one of its vocabularies."""


class Encoder:
    """One of each of `STAGES`. They are fitted together, in one pass over a log."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages, self.contents = stages, stages[-1].contents
        self.columns = cast(Columns, stages[0])

    @classmethod
    def unfitted(cls, specs: Mapping[str, Any]) -> Self:
        stages: list[Stage] = []
        for stage in STAGES:
            stages.append(stage(specs[stage.key], stages[-1].contents if stages else Contents()))
        return cls(stages)

    def __call__(self, batch: Batch) -> Encoded:
        rows = self.columns.apply(self.columns.read(batch), batch)
        for stage in self.stages[1:]:
            rows = stage.apply(rows)
        return rows.row_major()

    def tokens(self, batch: Batch) -> Iterator[tuple[Key, pa.Array]]:
        rows = self.columns.read(batch)
        for place, stage in enumerate(self.stages):
            yield from (((place, name), tokens) for name, tokens in stage.tokens(rows))

    def counters(self) -> dict[Key, Counter]:
        stages = enumerate(self.stages)
        return {(at, name): c for at, stage in stages for name, c in stage.counters().items()}

    def grown(self, counters: Mapping[Key, Counter], generation: int, admit: bool = True) -> Self:
        stages: list[Stage] = []
        for place, stage in enumerate(self.stages):
            own = {name: counters[place, name] for name in stage.limits}
            stage = stage.after(stages[-1].contents) if stages else stage
            stages.append(stage.grown(own, generation, admit))
        return type(self)(stages)
