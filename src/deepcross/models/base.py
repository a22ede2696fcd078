"""What every model is given: the layout of its input, and its settings."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from deepcross.recipe import Recipe
from deepcross.settings import Pairs, Settings


@dataclass(frozen=True)
class Layout:
    """The columns of a model's input `x`, of shape [B, dim], from left to right."""

    widths: tuple[int, ...]
    """The width of each embedded field."""
    crossed: int = 0
    """One learned weight for each outcome, for each crossed id that the settings list."""
    numbers: int = 0
    """Values that are stacked as they are: one-hot fields, numbers and counting features."""
    continuous: tuple[int, ...] = ()
    """The columns of `x` that hold a numeric column whose values are not also embedded as ids."""
    outcomes: int = 1
    """How many logits a row needs. With several, a model gives [B, outcomes]."""

    @property
    def embedded(self) -> int:
        return sum(self.widths)

    @property
    def dim(self) -> int:
        return self.embedded + self.crossed + self.numbers


class ModelSettings(Settings):
    """What all models share. The methods tell the embedding layer what a model wants of it."""

    name: str = "auto"
    """Which model to train."""
    counting: bool = True
    """Whether each id's count and click rate join the input."""
    smoothing: Annotated[list[PositiveFloat], Field(min_length=1)] = [20.0]  # noqa: RUF012
    """An id's click rate goes in once for each of these numbers of added, average rows."""
    matches: Pairs = None
    """Pairs of columns to compare by value, or `[]` for none. Without it, those that pay."""

    def recipe(self) -> Recipe:
        """What the name stands for in this release."""
        return Recipe(network=self.name)

    def width(self, rows: int, given: int | None, outcomes: int = 1) -> int | None:
        """The width of a field of `rows` values, or None to stack it one-hot.

        `given` is the column's own `embedding_dim`, if the user set one.
        """
        raise NotImplementedError

    def crossed_ids(self) -> list[list[str]]:
        """Groups of columns whose combination gets one weight."""
        return []

    def most_counted(self) -> int:
        """How many pairs and triples of columns may get counting features."""
        return 0


class EmbeddingSettings(ModelSettings):
    embedding_dim: PositiveInt | Literal["paper"] = 16
    """The width of each field's embedding. `paper` is DCN's rule, 6 * cardinality^(1/4)."""

    def width(self, rows: int, given: int | None, outcomes: int = 1) -> int | None:
        if given:
            return given
        return round(6 * rows**0.25) if self.embedding_dim == "paper" else self.embedding_dim
