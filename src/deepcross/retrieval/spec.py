"""What a recommender's training decided from its log. It is saved in the manifest."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from deepcross.settings import DataSettings


class Signal(BaseModel):
    """A further column of the log, such as a kind or a quantity, that weights its events."""

    name: str
    values: list[str] = []
    """The levels of a column of kinds."""
    edges: list[float] = []
    """The cuts between the levels of a column of numbers."""
    weights: list[float] = []
    """One for each level. A missing or unknown value weighs 1."""


class Spec(BaseModel):
    settings: dict[str, Any]
    """The user's settings. The manifest's own are the ranker's."""
    columns: list[dict[str, Any]]
    """How the log's time and its `signals` are read, as `spec_of` gives it."""
    time: str | None
    order: Literal["time", "rows", "user"] = "time"
    """What orders the events. With `user`, the rows are in order only within each user."""
    half_life: float = 1.0
    """Of a trend: in seconds, or in rows for a log with no time."""
    signals: list[Signal] = []
    attributes: list[dict[str, Any]] = []
    """The columns of the item table by which items are alike."""
    repeats: bool = False
    """Whether a user's own items are recommended, by default."""
    events: int = 0
    """How many it has learned from."""

    @cached_property
    def data(self) -> DataSettings:
        return DataSettings.parse(self.settings["data"], "data")

    @property
    def user(self) -> str:
        return str(self.data.user)

    @property
    def item(self) -> str:
        return str(self.data.item)

    @property
    def half_lives(self) -> np.ndarray:
        """Those of the counts that are kept of each item."""
        return self.half_life * np.array([1 / 8, 1, 8, 64, np.inf])

    @property
    def longest_gap(self) -> float:
        """A longer silence in the log counts as this long, so that trends outlast it."""
        return 0.0 if self.order == "user" else max(86_400.0, self.half_life)
