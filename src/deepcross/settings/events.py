"""`data.events`: the event tables, and the features that are made from them."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from deepcross.settings.base import Settings
from deepcross.settings.durations import seconds_in, spelt


def _length(text: str | None) -> str | None:
    if text is not None and seconds_in(text) is None:
        raise ValueError("use a length of time, such as 30s, 10m, 6h or 7d")
    return text


def _length_or_zero(text: str | None) -> str | None:
    return "0s" if text is not None and text.strip().rstrip("smhdw") == "0" else _length(text)


Length = Annotated[str | None, AfterValidator(_length)]
Stat = Literal["count", "rate", "mean", "since_first", "since_last", "last", "history"]
LOG = "log"
"""The table of a log's own past, which a server's rankings feed, and a recommender reads."""
DECAYED = ("count", "rate", "mean")
OF_A_COLUMN = ("rate", "mean", "last", "history")


class EventFeature(Settings):
    stat: Stat
    """What is worked out from the events that share the row's key."""
    by: list[str] = Field(default_factory=list)
    """The key: columns that the rows and the events both have. Without it, all events count."""
    of: str | None = None
    """The label of a `rate`, the number of a `mean`, or the column of `last` or `history`."""
    half_life: Length = None
    """After so long an event counts half, in a `count`, `rate` or `mean`."""
    where: str | None = None
    """Only some events count: those in which this label happened, or this column `equals`."""
    equals: str | None = None
    """The value of `where` that marks a kind of event."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key, stats in (("half_life", DECAYED), ("of", OF_A_COLUMN)):
            if (getattr(self, key) is None) == (self.stat in stats):
                raise ValueError(f"give {key} for {', '.join(stats)}, and for no other stat")
        if self.equals is not None and self.where is None:
            raise ValueError("equals needs where")
        return self

    def name(self, table: str) -> str:
        """Its column's name, such as `count(views by user_id where kind is cart, 3h)`."""
        words = [f"{table}.{self.of}" if self.of else table]
        words += [f"by {' and '.join(self.by)}"] if self.by else []
        words += [f"where {self.where}"] if self.where else []
        words += [f"is {self.equals}"] if self.equals is not None else []
        return f"{self.stat}({', '.join(filter(None, [' '.join(words), self.half_life]))})"


class EventSettings(Settings):
    data: Annotated[Any, Field(exclude=True, repr=False)] = None
    """Its files or rows, in any order. A saved model does not keep them."""
    time: str | None = None
    """The column of the events' time. Without it, it is inferred."""
    format: str | None = None
    """A strptime pattern, for times whose form is not evident."""
    delay: Annotated[str | None, AfterValidator(_length_or_zero)] = None
    """An event counts once this has passed. Without it, 1m if the table holds a label, else 0s."""
    max_age: Length = None
    """A row so long after the table's newest event is refused. Without it, it follows the log."""
    forget_after: Length = None
    """A key that is silent for so long is dropped. Without it, the time that training covers."""
    features: list[EventFeature] | None = None
    """The features to make. Without it, those that pay on held-out rows."""

    def seconds(self, key: str, inferred: float) -> float:
        """The length of time that is set under `key`, or else the inferred one, rounded."""
        return seconds_in(getattr(self, key) or spelt(inferred)) or 0

    @model_validator(mode="before")
    @classmethod
    def _settings_or_data(cls, given: Any) -> Any:
        values = as_event_settings(given)
        # In a list, a path is not parsed as YAML, as the text of other settings is.
        data = values.get("data")
        return values | {"data": [data] if isinstance(data, str | os.PathLike) else data}


def as_event_settings(given: Any) -> dict[str, Any]:
    """A table is given as its settings, or as its data alone."""
    if isinstance(given, EventSettings):
        return given.model_dump(exclude_none=True) | {"data": given.data}
    # A dict of columns is data, even if one of them is called `time`.
    if isinstance(given, Mapping) and (
        given.keys() <= {"data", "features"} or any(map(_is_scalar, given.values()))
    ):
        return dict(given)
    return {"data": given}


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")


def is_event_feature(column: str, tables: Iterable[str]) -> bool:
    """Whether a name has the form of a feature of one of these tables."""
    stats, names = "|".join(get_args(Stat)), "|".join(map(re.escape, tables))
    return bool(names and re.fullmatch(rf"({stats})\(({names})([. ,].*)?\)", column, re.DOTALL))
