"""What every model is given beside its settings: the layout of its input."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """The columns of a model's input `x`, of shape [B, dim], from left to right."""

    widths: tuple[int, ...]
    """The width of each embedded field."""
    crossed: int = 0
    """One learned weight for each outcome, for each crossed id that the settings list."""
    numbers: int = 0
    """Values that are stacked as they are: one-hot fields, numbers and count features."""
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
