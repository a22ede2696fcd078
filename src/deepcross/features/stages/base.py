"""What every stage of the pipeline does: fit, apply, save and export itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from deepcross.features.counter import Counter
from deepcross.features.encoded import Contents, Encoded, InGraph, Wanted
from deepcross.features.vocabulary import Vocabulary
from deepcross.runtime.threads import mapped


class Limits(NamedTuple):
    """The size limits of one vocabulary."""

    type: pa.DataType
    capacity: int
    """How many values are counted."""
    min_count: int
    max_values: int
    """How many values get an embedding row."""


class Stage(ABC):
    """One step of the feature pipeline. It is immutable: fitting returns a new one.

    `spec` is its entry in the manifest, and `before` is the previous stage's output schema. The
    rest of its fitted state is in its vocabularies, which start empty.
    """

    key: ClassVar[str]
    """The name of its spec in the manifest, and by default of its vocabularies' folder."""
    contents: Contents
    """Its output schema."""

    def __init__(
        self, spec: Any, before: Contents, vocabularies: Mapping[str, Vocabulary] | None = None
    ) -> None:
        self.spec, self.before = spec, before
        self.limits = self._limits()
        empty = {name: Vocabulary.empty(limits.type) for name, limits in self.limits.items()}
        self.vocabularies = dict(vocabularies or empty)
        self.contents = self._contents()

    def _limits(self) -> dict[str, Limits]:
        """Its vocabularies, by name."""
        return {}

    @abstractmethod
    def _contents(self) -> Contents: ...

    @abstractmethod
    def apply(self, rows: Encoded) -> Encoded: ...

    @abstractmethod
    def export(self, rows: InGraph) -> InGraph:
        """`apply` in ONNX."""

    def only(self, wanted: Wanted) -> Self:
        """A stage whose `apply` adds only what is `wanted`, in the same order.

        This default suits a spec that is a list, with one entry for each feature that it adds.
        """
        stage = copy(self)
        stage.spec = [entry for entry in self.spec if wanted(self.made_from(entry))]
        stage.contents = self.contents.only(wanted)
        return stage

    def made_from(self, entry: Any) -> tuple[str, ...]:
        """The columns that one entry of its spec needs."""
        return tuple(entry["columns"])

    def tokens(self, rows: Encoded) -> Iterator[tuple[str, pa.Array]]:
        """What the rows add to each named vocabulary: for each row, a value or a list of them."""
        return iter(())

    def counters(self) -> dict[str, Counter]:
        return {name: Counter(limits.capacity) for name, limits in self.limits.items()}

    def after(self, before: Contents) -> Self:
        """The same stage on a new input schema, as when earlier vocabularies have grown."""
        return type(self)(self.spec, before, self.vocabularies)

    def grown(self, counters: Mapping[str, Counter], generation: int, admit: bool = True) -> Self:
        """A copy with the counted values added. With `admit`, frequent ones get embeddings."""

        def one(name: str) -> tuple[str, Vocabulary]:
            _, _, min_count, max_values = self.limits[name]
            grown = self.vocabularies[name].grown(counters[name], generation)
            return name, grown.admitting(min_count, max_values) if admit else grown

        return type(self)(self.spec, self.before, dict(mapped(one, self.limits)))

    def saved(self) -> Mapping[str, Vocabulary | np.ndarray]:
        """Its state to save in a model's folder, by name."""
        return {self._file(place): v for place, v in enumerate(self.vocabularies.values())}

    @classmethod
    def loaded(cls, spec: Any, before: Contents, read: Callable[[str], Any]) -> Self:
        """`read` gives back what `saved` gave under a name."""
        names = cls(spec, before).vocabularies
        return cls(spec, before, {name: read(cls._file(at)) for at, name in enumerate(names)})

    @classmethod
    def _file(cls, place: int) -> str:
        return f"{cls.key}/{place}.parquet"
