"""All that stands between a raw row and the network, as a list of stages."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, cast

from deepcross.features import encoder
from deepcross.features.encoded import Contents
from deepcross.features.stages.base import Stage
from deepcross.features.stages.counts import Counts
from deepcross.features.stages.crosses import Crosses
from deepcross.features.stages.lists import ListFeatures

STAGES: tuple[type[Stage], ...] = (*encoder.STAGES, Crosses, Counts, ListFeatures)


class Pipeline:
    """One fitted stage of each of `STAGES`. Training, scoring and export all go through them."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.encoder = encoder.Encoder(stages[:-3])
        self.columns = self.encoder.columns
        self.crosses, self.counts = cast(Crosses, stages[-3]), cast(Counts, stages[-2])
        self.lists = cast(ListFeatures, stages[-1])
        self.contents = self.lists.contents
        self.priors: list[float] = self.counts.spec["priors"]
        """The base rate of each outcome."""

    @classmethod
    def loaded(cls, specs: Mapping[str, Any], read: Callable[[str], Any]) -> Self:
        stages: list[Stage] = []
        for stage in STAGES:
            before = stages[-1].contents if stages else Contents()
            stages.append(stage.loaded(specs[stage.key], before, read))
        return cls(stages)

    def specs(self) -> dict[str, Any]:
        return {stage.key: stage.spec for stage in self.stages}

    def saved(self) -> dict[str, Any]:
        return {name: part for stage in self.stages for name, part in stage.saved().items()}
