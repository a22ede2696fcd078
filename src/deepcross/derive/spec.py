"""What a model remembers of its event tables. It holds none of their rows."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from deepcross.data.digits import Era
from deepcross.data.labels import Labels
from deepcross.data.zones import DAY, offsets_at
from deepcross.features.forms import HOUR, Times
from deepcross.settings.events import EventFeature

MICRO = 1e6
"""Times are kept in microseconds, as whole numbers, so that they compare exactly."""
UNITS = (DAY, HOUR, 60, 1)
"""The resolutions that times are written in."""


class Role(NamedTuple):
    """One way in which a column of the events is read."""

    form: Literal["hash", "text", "number"]
    column: str

    def __str__(self) -> str:
        return f"{self.form} {self.column}"


class TimeColumn(BaseModel, frozen=True):
    name: str
    timezone: str = "UTC"
    format: str | None = None
    era: Era | None = None

    @cached_property
    def form(self) -> Times:
        return Times(self.name, self.timezone, self.format, self.era)

    def on_the_clock(self, times: np.ndarray) -> np.ndarray:
        """Microseconds, as the zone's clocks show them."""
        return times + offsets_at(times / MICRO, self.timezone) * MICRO


class TableSpec(BaseModel, frozen=True):
    name: str
    time: TimeColumn
    delay: float = 0
    """In seconds, as the next three are."""
    period: float = 0
    """The resolution of coarse times. An event that is dated so has happened when it is over."""
    forget_after: float = np.inf
    max_age: float = np.inf
    start: float = 0
    """The time of its first event in training, in epoch seconds."""
    labels: dict[str, Labels | None] = {}
    """The labels that it holds, with their classes unless they are counts or amounts."""
    impressions: str | None = None
    priors: dict[str, float] = {}
    """The rate of each label, toward which a key's rate is smoothed."""
    numbers: list[str] = []
    """Those of its other columns that hold numbers."""
    history_length: int = 20
    """How many ids a history keeps."""
    half_lives_kept: int = 20
    """After so many half-lives of silence, a key's decayed sums are dropped."""
    features: list[EventFeature] = []

    def with_features(self, features: list[EventFeature], **changes: Any) -> "TableSpec":
        """A copy, without what was cached."""
        fields = {name: getattr(self, name) for name in TableSpec.model_fields}
        return TableSpec.model_validate(fields | changes | {"features": features})

    @cached_property
    def columns(self) -> dict[str, EventFeature]:
        """Its features, by the names of their columns."""
        return {feature.name(self.name): feature for feature in self.features}

    @cached_property
    def keys(self) -> list[str]:
        """The columns that it reads of a row."""
        return list(dict.fromkeys(name for feature in self.features for name in feature.by))

    def is_number(self, feature: EventFeature) -> bool:
        if feature.stat == "last":
            return feature.of in self.numbers or feature.of in self.labels
        return feature.stat != "history"

    @cached_property
    def roles(self) -> list[Role]:
        """All that it reads of an event, beside its time."""
        roles = [Role("hash", name) for name in self.keys]
        for feature in self.features:
            if feature.where:
                roles.append(Role("number" if feature.equals is None else "hash", feature.where))
            if feature.of and self.is_number(feature):
                roles.append(Role("number", feature.of))
            elif feature.of:
                roles += [Role("text", feature.of), Role("hash", feature.of)]
        roles += [Role("number", self.impressions)] if self.impressions else []
        return list(dict.fromkeys(roles))

    @cached_property
    def reads(self) -> list[str]:
        """The columns that its events must have."""
        return list(dict.fromkeys([self.time.name, *(role.column for role in self.roles)]))

    def available(self, times: np.ndarray) -> np.ndarray:
        """From when rows see the events of these times. This is the rule against leakage."""
        later = times + (self.delay * MICRO + 1)
        if not self.period:
            return later
        local, ends = self.time.on_the_clock(times), times + self.period * MICRO
        if self.period >= DAY:  # A day on which the clocks change is an hour shorter or longer.
            ends -= self.time.on_the_clock(ends) - local - self.period * MICRO
        coarse = local % (next(unit for unit in UNITS if unit <= self.period) * MICRO) == 0
        return np.where(coarse, np.maximum(later, ends), later)


class EventsSpec(BaseModel, frozen=True):
    time: TimeColumn
    """That of the rows."""
    tables: list[TableSpec]

    @cached_property
    def needs(self) -> list[str]:
        """The columns that it reads of a row: the time, and then the keys."""
        return list(dict.fromkeys([self.time.name, *(key for t in self.tables for key in t.keys)]))

    @cached_property
    def features(self) -> dict[str, EventFeature]:
        """By the names of their columns."""
        return {name: each for table in self.tables for name, each in table.columns.items()}

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        texts = {"last": pa.string(), "history": pa.list_(pa.string())}
        # Not float32, which is parsed through text: slowly, and unlike a context's Python floats.
        return {
            name: pa.float64() if table.is_number(feature) else texts[feature.stat]
            for table in self.tables
            for name, feature in table.columns.items()
        }

    def given(self, columns: Iterable[str]) -> list[str]:
        """What rows must supply in order to have these columns and all the features."""
        return list(dict.fromkeys([*(n for n in columns if n not in self.features), *self.needs]))
