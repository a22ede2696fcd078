"""A moment, which goes in as its hour and its weekday."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator

from deepcross.data.times import from_epoch
from deepcross.data.values import looks_like_times
from deepcross.features.encoded import Field
from deepcross.features.forms import CYCLE, DAY, HOUR, YEAR_2000, YEAR_2100, Times
from deepcross.features.kinds.base import Column, EmbeddedSettings, Exported, Parts
from deepcross.features.profile import Guess, Profile
from deepcross.features.vocabulary import MISSING, RESERVED, Numbered
from deepcross.graph import Graph, Value

TIME_NAME = re.compile(
    r"(?i:time|date|epoch|when|created|updated|(^|[\W_])(ts|at|t)($|[\W_]))|[a-z](Ts|TS|At)$"
)
ID_NAME = re.compile(r"id$", re.I)


def offsets(timezone: str) -> tuple[np.ndarray, np.ndarray]:
    """The moments at which a zone's clocks change, and its offsets before, between and after."""

    def offset(seconds: np.ndarray) -> np.ndarray:
        local = pc.local_timestamp(pa.array(seconds, pa.timestamp("s", timezone)))
        return local.cast(pa.int64()).to_numpy() - seconds

    days = np.arange(YEAR_2000 - CYCLE // 2, YEAR_2100 + CYCLE, DAY)
    changes = np.flatnonzero(np.diff(offset(days)))
    before, after = days[changes], days[changes + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        early = offset(middle) == offset(before)
        before, after = np.where(early, middle, before), np.where(early, after, middle)
    return after, offset(np.append(days[0], after))


def _a_pattern(text: str | None) -> str | None:
    if text is not None and "%" not in text:
        raise ValueError("use a strptime pattern, such as %d/%m/%Y")
    return text


Pattern = Annotated[str | None, AfterValidator(_a_pattern)]


class TimeSettings(EmbeddedSettings):
    format: Pattern = None
    """A strptime pattern, such as `%d/%m/%Y`, for times that are neither ISO 8601 nor epochs."""


class Time(Column[TimeSettings]):
    Settings = TimeSettings

    @classmethod
    def recognise(cls, profile: Profile) -> Guess | None:
        if profile.is_list:
            return None
        if looks_like_times(profile.sample, profile.name):
            return Guess("dates or times")
        # Ids fall in the same range as epochs, so the name has to agree.
        named = TIME_NAME.search(profile.name) and not ID_NAME.search(profile.name)
        if named and len(profile.numbers):
            for unit, per_second in (("seconds", 1), ("milliseconds", 1000)):
                seconds = profile.numbers / per_second
                if np.mean((seconds >= YEAR_2000) & (seconds < YEAR_2100)) > 0.95:
                    return Guess(f"epoch {unit}, by their size and the column's name")
        return None

    @classmethod
    def fit(cls, profile: Profile, settings: TimeSettings, timezone: str) -> dict[str, Any]:
        return {"timezone": timezone}

    def fields(self) -> list[Field]:
        width = self.settings.embedding_dim
        return [
            Field(f"{self.name} ({part})", Numbered(size), width, counted=True)
            for part, size in (("hour", 24), ("weekday", 7))
        ]

    @property
    def form(self) -> Times:
        return Times(self.name, self.state["timezone"], self.settings.format)

    def encode(self, values: np.ndarray) -> Parts:
        parts = self.form.clock(values)
        return [RESERVED + part.fill_null(MISSING - RESERVED).to_numpy() for part in parts], []

    @classmethod
    def export(cls, graph: Graph, columns: Sequence[Self], inputs: Sequence[Value]) -> Exported:
        given = graph.matrix(inputs)
        missing = np.isnan(given)
        seconds = graph.Floor(from_epoch(given)).unless(missing, 0).astype(np.int64)
        changes, shifts = offsets(columns[0].state["timezone"])
        if len(changes):
            seconds = seconds + graph.Gather(shifts, seconds.rank_among(changes))
        else:
            seconds = seconds + shifts
        of_week = (seconds + 3 * DAY) % (7 * DAY)  # The epoch fell on a Thursday.
        parts = [of_week % DAY / HOUR, of_week / DAY]
        names = [column.name for column in columns]
        return Exported([((part + RESERVED).unless(missing, MISSING), names) for part in parts])

    def examples(self) -> list[float]:
        return list(range(YEAR_2000, YEAR_2100, (YEAR_2100 - YEAR_2000) // 61))
