"""The `data` section: which columns are labels, and how files are read."""

import io
import zoneinfo
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from deepcross.settings.base import Settings, Share
from deepcross.settings.events import EventSettings, is_event_feature


class OutcomeSettings(Settings):
    kind: Literal["binary", "amount"] = "binary"
    """An amount, such as revenue, is zero or more, and its prediction is its mean."""
    after: str | None = None
    """The binary outcome that this one can only follow, as a purchase follows a click."""
    positive: str | None = None
    """As `data.positive`, for a further binary outcome."""
    blank: Literal["zero", "unknown"] | None = None
    """What a blank cell means: nothing happened, or the outcome is not known yet."""

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return given or {}


class DataSettings(Settings):
    label: str | None = None
    """The column to predict, such as whether a row was clicked. It is the first outcome."""
    outcomes: dict[str, OutcomeSettings] | None = None
    """Further labels, each with its settings. The first label may be listed here too."""
    impressions: str | None = None
    """The column that says for how many impressions a row stands. Each label is then their sum."""
    positive: str | None = None
    """The label's positive value. Evident for 0/1, -1/1, true/false and yes/no."""
    time: str | None = None
    """The event's time. The latest rows are then the held-out ones. Without it, it is detected."""
    notice_time: bool | None = None
    """With `false`, no column is taken for `data.time`, and rows are held out at random."""
    timezone: str = "UTC"
    """The zone of times that name none, and of the hour and weekday that a time gives."""
    weight: str | None = None
    """A column of row weights, which count in the loss and in every metric."""
    group: str | None = None
    """Rows with one value in this column are one list, such as a page of results."""
    user: str | None = None
    """With `item` and no label, the log is of positive events, and the model is a recommender."""
    item: str | None = None
    """The column of what a `user` bought, read or played."""
    join: Annotated[dict[str, Any] | None, Field(exclude=True, repr=False)] = None
    """Tables to join to each row, by key: `{user_id: users.csv, "ad_id:id": ads.csv}`."""
    events: dict[str, EventSettings] | None = None
    """Tables of things that happened, by name, as in `{views: views.csv}`, or with settings."""
    delimiter: str | None = None
    """What stands between cells. Without it, the header line shows which it is."""
    encoding: str = "utf-8"
    """The encoding of text files: any name that Python's codecs know."""
    columns: list[str] | None = None
    """The names of the columns of a file that has no header."""
    bad_rows: Literal["error", "skip"] = "error"
    """Whether an invalid row stops training, or is skipped. At most 5% of a log may be skipped."""
    complete: bool | None = None
    """With `true`, a sudden fall in an outcome's rate is real, and not late or lost outcomes."""
    unlisted: Literal["infer", "ignore", "error"] = "infer"
    """What happens to a column that `features` does not list."""
    negatives_kept: Share = 1.0
    """The share of negative rows that the log kept, if it was down-sampled."""

    @property
    def labels(self) -> dict[str, OutcomeSettings]:
        """The settings of every outcome, in the model's order."""
        if self.label is None:
            return {}
        listed = self.outcomes or {}
        first = listed.get(self.label, OutcomeSettings())
        first = first.model_copy(update={"positive": self.positive or first.positive})
        return {self.label: first} | {n: each for n, each in listed.items() if n != self.label}

    @property
    def reserved(self) -> dict[str, str]:
        """The columns that can never be features, each with the setting that names it."""
        named = {key: getattr(self, key) for key in ("label", "impressions", "weight", "group")}
        listed = dict.fromkeys(self.outcomes or (), "outcomes")
        return listed | {name: key for key, name in named.items() if name}

    @property
    def event_data(self) -> dict[str, Any]:
        """The files or rows of those event tables that are given any."""
        tables = (self.events or {}).items()
        return {name: table.data for name, table in tables if table.data is not None}

    def is_event_feature(self, column: str) -> bool:
        return is_event_feature(column, self.events or ())

    @field_validator("events", "outcomes")
    @classmethod
    def _none_if_empty(cls, entries: dict[str, Any] | None) -> dict[str, Any] | None:
        return entries or None

    @field_validator("label", "impressions", "time", "weight", "group", "user", "item")
    @classmethod
    def _own_column(cls, name: str | None, info: ValidationInfo) -> str | None:
        if name is not None and not name.strip():
            raise ValueError("give a column's name")
        for key in ("label", "impressions", "time", "weight", "user"):
            if name is not None and info.data.get(key) == name:
                raise ValueError(f"that column is data.{key}, so name another")
        if name in (info.data.get("outcomes") or ()):
            raise ValueError("that column is among data.outcomes, so name another")
        return name

    @field_validator("join")
    @classmethod
    def _keys_and_tables(cls, join: dict[str, Any] | None) -> dict[str, Any] | None:
        for key, table in (join or {}).items():
            if not key.strip() or table is None or (isinstance(table, str) and not table):
                raise ValueError("give a key and a table for each, as in {user_id: users.csv}")
        return join

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            # `localtime` is the machine's own zone, which a model must not depend on.
            zoneinfo.ZoneInfo("" if name == "localtime" else name)
        except (KeyError, ValueError, OSError):
            raise ValueError("use a zone's name, such as UTC or Europe/Paris") from None
        return name

    @field_validator("encoding")
    @classmethod
    def _known_codec(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except (LookupError, ValueError):
            raise ValueError("use a codec's name, such as utf-8, cp1252 or utf-16") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, text: str | None) -> str | None:
        text = "\t" if text in ("\\t", "tab") else text
        if text is not None and (not text or not text.isascii() or set(text) & set('"\r\n')):
            raise ValueError("use ASCII characters other than a quote, or 'tab'")
        return text
