"""What a kind of column must do: recognise, fit, encode and export."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import PositiveInt

from deepcross.data.ids import NORMALISERS, Unusual
from deepcross.features.encoded import Field, Number
from deepcross.features.forms import Form
from deepcross.features.graph import Graph, Value
from deepcross.features.profile import Guess, Profile
from deepcross.features.training_range import TrainingRange
from deepcross.features.traits import traits
from deepcross.features.vocabulary import Coder, Vocabulary
from deepcross.settings import Settings

Parts = tuple[list[Any], list[Any]]
"""The codes of each of a column's fields, and its numbers as arrays of [rows] or [rows, n]."""


Block = tuple[Value, Sequence[str]]
"""A matrix [N, n], and for each of its n places the name of the column that it belongs to."""


class Exported(NamedTuple):
    """What `Column.encode` gives, for all the columns of one kind."""

    codes: Sequence[Block] = ()
    """int64. A column's fields come in the order of `Column.fields`."""
    bags: Mapping[str, Value] = {}
    """Each pooled field's int64 codes, [N, any length], padded with MISSING."""
    numbers: Sequence[Block] = ()
    """float32."""


class ColumnSettings(Settings):
    separators: ClassVar[str] = ""
    """What `separator` may be, for a kind that has that setting and is left to find it."""

    kind: str
    """How the column is read. Without it, it is inferred."""
    serve_as: str | None = None
    """A constant that stands for the column when scoring, as for an ad's position."""


class EmbeddedSettings(ColumnSettings):
    embedding_dim: PositiveInt | None = None
    """The width of this column's embedding. Without it, the model's."""


class VocabularySettings(EmbeddedSettings):
    min_count: PositiveInt = 5
    """Values seen fewer times share the unknown row. `auto` raises this for a large log's ids."""
    max_values: PositiveInt = 1_000_000
    """How many values, the commonest, keep a row of their own."""

    @property
    def capacity(self) -> int:
        """How many values are counted. Those without a row still get counting features."""
        return max(2 * self.max_values, 100_000)


S = TypeVar("S", bound=ColumnSettings)


class Column(Generic[S]):
    """One column of the log. All that it has learned is in `state` (JSON) and in `coder`.

    A kind defines `Settings`, `form`, `recognise`, `fit`, `fields` or `numbers`, `encode` and
    `export`. The members after those are for a kind that has a vocabulary.
    """

    Settings: ClassVar[type[ColumnSettings]]

    def __init__(self, name: str, settings: S, state: Mapping[str, Any]) -> None:
        self.name, self.settings, self.state = name, settings, state
        self.owner: str = getattr(settings, "shares", name)
        """The column in whose vocabulary its tokens are counted."""
        self.normaliser = NORMALISERS[state.get("normaliser", "standard")]
        self.coder: Coder = Vocabulary.empty(self.token_type or pa.string())

    @cached_property
    def form(self) -> Form:
        """How its cells are read."""
        return Form(self.name, normaliser=self.normaliser)

    @classmethod
    def recognise(cls, profile: Profile) -> Guess | None:
        """Why the sampled column is of this kind, if it is. Kinds are asked in their order."""
        return None

    @classmethod
    def implied(cls, profile: Profile) -> dict[str, Any]:
        """The settings that the cells show, for a column whose kind is known."""
        return profile.separator(cls.Settings.separators)

    @classmethod
    def fit(cls, profile: Profile, settings: S, timezone: str) -> dict[str, Any]:
        """The state, from a sample that may still hold faulty cells."""
        return {"traits": traits(profile.sample, profile.name)}

    def doubt(self, profile: Profile) -> str | None:
        """A warning about a guess that `fit` has made."""
        return None

    @property
    def training_range(self) -> TrainingRange | None:
        """The range of its numbers in training, if it has one."""
        return None

    def measured(self, values: Any) -> np.ndarray:
        """For each row, the number that `usual` is the range of."""
        return np.asarray(values)

    def fields(self) -> list[Field]:
        """What is embedded of it."""
        return []

    def numbers(self) -> list[Number]:
        """What is stacked of it as it is."""
        return []

    def encode(self, values: Any) -> Parts:
        """Its fields' codes and its numbers, from what its form has read."""
        raise NotImplementedError

    def encode_few(self, cells: Sequence[Any]) -> tuple[Any, Parts]:
        """The twin of `form.read` and `encode` for a few Python values, which spares Arrow's cost.

        It gives any numbers that it read, and the parts, in which lists may stand for arrays. As
        `Form.shortcut` does, it raises `Unusual` for whatever it leaves to those two.
        """
        form = self.form
        if form.blank.dtype == object:
            raise Unusual
        values = np.array([form.shortcut(cell) for cell in cells], np.float64)
        return values, self.encode(values)

    @classmethod
    def export(cls, graph: Graph, columns: Sequence[Self], inputs: Sequence[Value]) -> Exported:
        """`encode` in ONNX, for all such columns at once, since each operator costs time."""
        raise NotImplementedError

    @property
    def token_type(self) -> pa.DataType | None:
        """The type of the values in its own vocabulary, if it has one."""
        return None

    def tokens(self, values: Any) -> pa.Array:
        """What the vocabulary counts: for each row, one value or a list of them."""
        return values

    def spelt(self, tokens: pa.Array) -> pa.Array:
        """Values of the vocabulary as text for the user."""
        return tokens.cast(pa.string())

    def examples(self) -> list[Any]:
        """Inputs on which to check an export, beside a missing one."""
        return [*self.coder.examples(), "never seen"]
