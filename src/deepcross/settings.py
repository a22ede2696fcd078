"""Typed, strict settings. Models and kinds of column subclass `Settings` for their own."""

import io
import json
import os
import zoneinfo
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from deepcross.errors import DeepcrossError, suggest

Share = Annotated[float, Field(gt=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]


class _TextLoader(yaml.SafeLoader):
    """Leaves `yes`, `007` and `12:30` as text: each setting converts to its own type."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would keep the last of two equal keys, and silently lose the first."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
            seen.add(str(key.value))
        return node


def read_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        where = f" on line {mark.line + 1}" if mark else ""
        raise DeepcrossError(f"{origin} is not valid YAML{where}: {problem}.") from None


def write_yaml(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(
        values, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )


def flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings by their dotted keys, as they would come back from JSON."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", json.loads(json.dumps(value))


def first_difference(one: Mapping[str, Any], other: Mapping[str, Any]) -> str | None:
    return next((key for key in [*one, *other] if one.get(key) != other.get(key)), None)


class Settings(BaseModel):
    """A section of the settings file. The docstring under each key is its documentation."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """`--set` gives text: a text setting keeps it as typed, and any other reads it as YAML."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if annotation in (str, str | None):
            return str(value) if isinstance(value, int | float) else value
        if not isinstance(value, str) or value in get_args(annotation):
            return value
        is_list = list in map(get_origin, (annotation, *get_args(annotation)))
        if is_list and not value.startswith("[") and value != "null":
            value = f"[{value}]"
        return read_yaml(value, "This")

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str) -> Self:
        """Check `values`, which the user knows as `section`, and report the first fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
        key = ".".join(filter(None, [section, *map(str, fault["loc"][:1])]))
        if fault["type"] == "extra_forbidden":
            hint = suggest(str(fault["loc"][0]), cls.model_fields)
            raise DeepcrossError(f"There is no setting {key}. {hint}")
        if fault["type"] == "missing":
            raise DeepcrossError(f"The setting {key} is needed, and is not given.")
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        shown = f" is {values.get(str(fault['loc'][0]))!r:.80}" if fault["loc"] else ""
        raise DeepcrossError(f"The setting {key}{shown}: {reason[0].lower()}{reason[1:]}.")


class OutcomeSettings(Settings):
    kind: Literal["binary", "amount"] = "binary"
    """An amount, such as revenue, is zero or more, and its prediction is its mean."""
    after: str | None = None
    """The binary outcome that this one can only follow, as a purchase follows a click."""
    positive: str | None = None
    """As `data.positive`, for a further binary outcome."""


class DataSettings(Settings):
    label: str | None = None
    """The column that says whether a row was clicked. It is the model's first outcome."""
    outcomes: dict[str, OutcomeSettings] | None = None
    """Further labels, each with its settings. The first label may be listed here too."""
    impressions: str | None = None
    """The column that says for how many impressions a row stands. Each label is then their sum."""
    positive: str | None = None
    """The label's value for a click. Evident for 0/1, -1/1, true/false and yes/no."""
    time: str | None = None
    """The event's time. The latest rows are then the held-out ones. Without it, it is noticed."""
    notice_time: bool | None = None
    """With `false`, no column is taken for `data.time`, and rows are held out at random."""
    timezone: str = "UTC"
    """The zone of times that name none, and of the hour and weekday that a time gives."""
    weight: str | None = None
    """A column of row weights, which count in the loss and in every metric."""
    join: Annotated[dict[str, Any] | None, Field(exclude=True, repr=False)] = None
    """Tables whose columns are added to each row, by key, as in `{user_id: users.csv}`."""
    delimiter: str | None = None
    """The character between cells. Without it, the header line shows which it is."""
    encoding: str = "utf-8"
    """The encoding of text files: any name that Python's codecs know."""
    columns: list[str] | None = None
    """The names of the columns of a file that has no header."""
    bad_rows: Literal["error", "skip"] = "error"
    """Whether a faulty row stops training, or is passed over and counted."""
    unlisted: Literal["infer", "ignore", "error"] = "infer"
    """What happens to a column that `features` does not list."""
    negatives_kept: Share = 1.0
    """The share of unclicked rows that the log kept, if it was down-sampled."""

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
        named = {key: getattr(self, key) for key in ("label", "impressions", "weight")}
        listed = dict.fromkeys(self.outcomes or (), "outcomes")
        return listed | {name: key for key, name in named.items() if name}

    @field_validator("outcomes", mode="before")
    @classmethod
    def _each_outcome(cls, given: Any) -> Any:
        given = read_yaml(given, "data.outcomes") if isinstance(given, str) else given
        if not isinstance(given, Mapping):
            return given
        return {
            str(name): OutcomeSettings.parse(values or {}, f"data.outcomes.{name}")
            for name, values in given.items()
        } or None

    @field_validator("label", "impressions", "time", "weight")
    @classmethod
    def _own_column(cls, name: str | None, info: ValidationInfo) -> str | None:
        if name is not None and not name.strip():
            raise ValueError("give a column's name")
        for key in ("label", "impressions", "time"):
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
    def _one_character(cls, text: str | None) -> str | None:
        text = "\t" if text in ("\\t", "tab") else text
        if text is not None and (len(text) != 1 or not text.isascii() or text in '"\r\n'):
            raise ValueError("use one ASCII character, or 'tab'")
        return text


class TrainingSettings(Settings):
    epochs: PositiveInt | None = None
    """The exact number of passes. Without it, validation decides."""
    batch_size: PositiveInt | None = None
    """Rows in a step. Without it, it follows the number of rows."""
    learning_rate: PositiveFloat = 0.002
    """The step size of the dense layers. An update takes a quarter of it."""
    embedding_learning_rate: PositiveFloat | None = None
    """Row-wise Adagrad's step size, for the tables. Without it, 0.06 or, with many fields, less."""
    embedding_l2: NonNegativeFloat = 60.0
    """The L2 penalty on the embedding tables, against the log loss summed over all rows."""
    clip_norm: PositiveFloat | None = None
    """The largest norm of a step's gradient."""
    keep_negatives: Share = 1.0
    """The share of unclicked rows to train on, for speed. Scores are corrected for it."""
    learn_valid: bool | None = None
    """Whether to end with a pass over the `--valid` rows, as is done for held-out rows."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The precision of matrix products in training. `auto` is bfloat16 where hardware has it."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The same seed, data and thread count give the same model."""
    threads: PositiveInt | None = None
    """Threads for every pool. Without it, the CPUs that the process is granted."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train. `auto` is cuda where there is a GPU."""
    scratch: str | None = None
    """Where encoded rows wait during training. Without it, the system's temporary folder."""
