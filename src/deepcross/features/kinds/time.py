"""Timestamps, embedded as the hour of the day and the day of the week."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator

from deepcross.data.digits import Era, clock_seconds, fitting
from deepcross.data.times import PER_SECOND, UNIT_SIZES, era_of
from deepcross.data.values import looks_like_times
from deepcross.data.zones import DAY, changes_between
from deepcross.features.encoded import Field
from deepcross.features.forms import CYCLE, YEAR_2000, YEAR_2100, Times, hour_and_weekday
from deepcross.features.graph import Graph, Value, bin_of, looked_up
from deepcross.features.kinds.base import Column, EmbeddedSettings, Exported, Parts
from deepcross.features.profile import ID_NAME, Guess, Profile
from deepcross.features.vocabulary import MISSING, RESERVED, Numbered
from deepcross.settings.assignments import set_option

TIME_NAME = re.compile(
    r"(?i:time|date|epoch|when|created|updated|(^|[\W_])(ts|at|t)($|[\W_]))|[a-z](Ts|TS|At)$"
)
DATE_NAME = re.compile(r"hour|day|(^|[\W_])(dt|ds|ymd)($|[\W_])", re.I)
FEW_TIMES = 5
"""With fewer distinct numbers than this, all may be valid dates by chance."""


def _a_pattern(text: str | None) -> str | None:
    if text is not None and "%" not in text:
        raise ValueError("use a strptime pattern, such as %d/%m/%Y")
    return text


Pattern = Annotated[str | None, AfterValidator(_a_pattern)]


def _digits(profile: Profile, named: bool) -> str | None:
    """The pattern of digits such as 20240305. With a full year, any column name will do."""
    if not profile.head.share_matching(r"^\d{8,14}$"):
        return None
    numbers = profile.numbers
    if profile.textual or ID_NAME.search(profile.name) or not (patterns := fitting(numbers)):
        return None
    if named:
        return patterns[0]
    valid = not np.isnan(clock_seconds(numbers, patterns[0])).any()
    return (
        patterns[0] if valid and "%Y" in patterns[0] and len(profile.filled) >= FEW_TIMES else None
    )


def from_epoch_in_onnx(numbers: Value) -> Value:
    return numbers / looked_up(PER_SECOND, bin_of(np.abs(numbers), UNIT_SIZES))


class TimeSettings(EmbeddedSettings):
    format: Pattern = None
    """A strptime pattern, such as `%d/%m/%Y`, for times whose form is not evident."""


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
        if pattern := _digits(profile, bool(named or DATE_NAME.search(profile.name))):
            return Guess(f"times in digits, as {pattern}")
        if named and len(profile.numbers):
            for unit, per_second in (("seconds", 1), ("milliseconds", 1000)):
                seconds = profile.numbers / per_second
                if np.mean((seconds >= YEAR_2000) & (seconds < YEAR_2100)) > 0.95:
                    return Guess(f"epoch {unit}, by their size and the column's name")
        return None

    @classmethod
    def fit(cls, profile: Profile, settings: TimeSettings, timezone: str) -> dict[str, Any]:
        era = era_of(profile.sample, profile.name, timezone, settings.format)
        # Where no weekday comes twice, its out-of-fold rate only mirrors the row's own fold. The
        # network would learn that, and go far astray once an update has counted another day.
        brief = {"one_week": True} if era and era.last - era.first < 6 * DAY else {}
        return {"timezone": timezone, "era": era and list(era), **brief}

    def doubt(self, profile: Profile) -> str | None:
        digits, numbers = self.form.era and self.form.era.digits, np.unique(profile.numbers)
        if not digits:
            return None
        if len(fitting(numbers)) > 1:
            other = "times with years of two digits"
            remedy = f"give its form, such as {set_option(f'features.{self.name}.format', digits)}"
        elif len(numbers) < FEW_TIMES and YEAR_2000 <= numbers[0] < YEAR_2100:
            other, remedy = "epoch seconds", "write the times as 2024-03-05 14:00"
        else:
            return None
        return (
            f"Column {self.name!r} is read as {digits}, but {numbers[0]:.0f} and its other values "
            f"could as well be {other}. To settle it, {remedy}."
        )

    def fields(self) -> list[Field]:
        width, one_week = self.settings.embedding_dim, self.state.get("one_week", False)
        return [
            Field(f"{self.name} ({part})", Numbered(size), width, counted=counted)
            for part, size, counted in (("hour", 24, True), ("weekday", 7, not one_week))
        ]

    @cached_property
    def form(self) -> Times:
        era = self.state.get("era")
        return Times(self.name, self.state["timezone"], self.settings.format, era and Era(*era))

    def encode(self, values: np.ndarray) -> Parts:
        parts = RESERVED + self.form.clock(values)
        return list(np.where(np.isnan(parts), MISSING, parts).astype(np.int32)), []

    def encode_few(self, cells: Sequence[Any]) -> tuple[Any, Parts] | None:
        if self.form.timezone != "UTC":
            return super().encode_few(cells)
        if (times := self.form.shortcuts(cells)) is None:
            return None
        parts = zip(*map(hour_and_weekday, times), strict=True) if times else ((), ())
        return times, ([[MISSING if x != x else RESERVED + int(x) for x in p] for p in parts], [])

    @classmethod
    def export(cls, graph: Graph, columns: Sequence[Self], inputs: Sequence[Value]) -> Exported:
        given = graph.matrix(inputs)
        missing = np.isnan(given)
        seconds = graph.Floor(from_epoch_in_onnx(given)).unless(missing, 0).astype(np.int64)
        span = YEAR_2000 - CYCLE // 2, YEAR_2100 + CYCLE
        changes, shifts = changes_between(*span, columns[0].state["timezone"])
        if len(changes):
            within = seconds.unless(seconds >= YEAR_2100, YEAR_2100 + (seconds - YEAR_2100) % CYCLE)
            seconds = seconds + graph.Gather(shifts, bin_of(within, changes))
        else:
            seconds = seconds + shifts
        parts, names = hour_and_weekday(seconds), [column.name for column in columns]
        return Exported([((part + RESERVED).unless(missing, MISSING), names) for part in parts])

    def examples(self) -> list[float]:
        return list(range(YEAR_2000, YEAR_2100, (YEAR_2100 - YEAR_2000) // 61))
