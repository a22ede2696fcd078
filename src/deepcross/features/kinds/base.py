"""The base class of the column kinds: infer, fit, encode and export."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import PositiveInt

from deepcross.data.batch import Batch
from deepcross.data.ids import NORMALISERS
from deepcross.data.readers.records import from_objects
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
"""A matrix [N, n], and for each of its n positions the name of the source column."""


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
    """The candidates for `separator`, if the kind has that setting and it is not given."""

    kind: str
    """How the column is read. Without it, it is inferred."""
    serve_as: str | None = None
    """A constant that stands for the column when scoring, as for an ad's position."""
    rank_as: str | None = None
    """The same for `rank` alone. With `data.group`, a position column gets its top place."""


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
        """How many values are counted. Those without a row still get count features."""
        return max(2 * self.max_values, 100_000)


S = TypeVar("S", bound=ColumnSettings)


class Column(Generic[S]):
    """One column of the log. Its fitted state is `state` (JSON) and `coder`.

    A kind defines `Settings`, `form`, `recognise`, `fit`, `fields` or `numbers`, `encode` and
    `export`. The members after those are for kinds with a vocabulary.
    """

    Settings: ClassVar[type[ColumnSettings]]

    def __init__(self, name: str, settings: S, state: Mapping[str, Any]) -> None:
        self.name, self.settings, self.state = name, settings, state
        self.owner: str = getattr(settings, "shares", name)
        """The column whose vocabulary it uses: itself, unless it `shares` another's."""
        self.normaliser = NORMALISERS[state.get("normaliser", "standard")]
        self.coder: Coder = Vocabulary.empty(self.token_type or pa.string())

    @cached_property
    def form(self) -> Form:
        """How its raw cells are parsed."""
        return Form(self.name, normaliser=self.normaliser)

    @classmethod
    def recognise(cls, profile: Profile) -> Guess | None:
        """A guess if the sampled column looks like this kind, or None to try the next kind."""
        return None

    @classmethod
    def implied(cls, profile: Profile) -> dict[str, Any]:
        """Settings inferred from the cells, for a column whose kind is known."""
        return profile.separator(cls.Settings.separators)

    @classmethod
    def fit(cls, profile: Profile, settings: S, timezone: str) -> dict[str, Any]:
        """The fitted state, from a sample that may still hold invalid cells."""
        return {"traits": traits(profile.sample, profile.name)}

    def doubt(self, profile: Profile) -> str | None:
        """A warning about a guess that `fit` has made."""
        return None

    @property
    def training_range(self) -> TrainingRange | None:
        """The range of its numbers in training, if it has one."""
        return None

    def measured(self, values: Any) -> Any:
        """For each row, the number to check against `training_range`."""
        return values

    def fields(self) -> list[Field]:
        """Its embedded inputs."""
        return []

    def numbers(self) -> list[Number]:
        """Its dense inputs."""
        return []

    def parse(self, cells: Sequence[Any]) -> Any:
        """`form.read` for Python values."""
        return self.form.read(Batch({self.name: from_objects(cells)}))

    def encode(self, values: Any) -> Parts:
        """Its fields' codes and its numbers, from the output of `form.read`."""
        raise NotImplementedError

    def encode_few(self, cells: Sequence[Any]) -> tuple[Any, Parts] | None:
        """The fast path of `parse` and `encode`: a few Python values, without Arrow.

        It returns any parsed numbers, and the parts, which may be lists instead of arrays. Like
        `Form.shortcut`, it gives None if a cell needs the general path.
        """
        form = self.form
        if form.blank.dtype == object or (found := form.shortcuts(cells)) is None:
            return None
        values = np.array(found, np.float64)
        return values, self.encode(values)

    @classmethod
    def export(cls, graph: Graph, columns: Sequence[Self], inputs: Sequence[Value]) -> Exported:
        """`encode` in ONNX, for all such columns at once, since each operator adds latency."""
        raise NotImplementedError

    @property
    def token_type(self) -> pa.DataType | None:
        """The type of the values in its own vocabulary, if it has one."""
        return None

    def tokens(self, values: Any) -> pa.Array:
        """What the vocabulary counts: for each row, one value or a list of them."""
        return values

    def spelt(self, tokens: pa.Array) -> pa.Array:
        """Vocabulary values as text to show the user."""
        return tokens.cast(pa.string())

    def examples(self) -> list[Any]:
        """Test inputs for the export check, which adds a missing value itself."""
        return [*self.coder.examples(), "never seen"]
