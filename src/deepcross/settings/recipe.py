"""The network and the constants that a model's name resolved to when its training began.

A name such as `auto` may mean more in a later release. So it is resolved once, to a recipe, which
is saved with the model. Loading and updating follow that.
"""

from typing import Any

from pydantic import BaseModel

FORMAT = 3
"""The version of what is saved: folders, ONNX files and checkpoints."""


class Recipe(BaseModel, frozen=True):
    network: str
    """Its key in `models.registry.NETWORKS`."""
    options: dict[str, Any] = {}
    """The keywords that the network takes beside the user's settings."""
    muon: bool = False
    """Whether the hidden layers train by Muon, and not by Adam."""
    likens_means: bool = False
    """Whether a mean-pooled history also gives its similarity to the row's own id."""
    summed_rate: float | None = None
    """A cap on the sum of the fields' learning rates: each field's step adds noise to the logit."""
    rows_per_count: int | None = None
    """Sets the default `min_count`: one occurrence for this many rows of the log, within limits."""
    least_batch: int = 128
    """The smallest default batch size."""
    clearly_worse: float | None = None
    """Early stopping waits less once the validation loss is this share above its best."""
    second_try: bool = False
    """Whether training that stalls without overfitting continues with less weight decay."""
    small_smoothing: list[float] | None = None
    """The default `model.smoothing` of a small log, whose raw counts are too noisy."""
    small_shrink: float = 0
    """In a small log each step lowers the inputs' scales, by this share of the learning rate."""
    cross_smoothing: list[float] = [2.0, 16.0]
    count_scale: float = 0.2
    """See the `Counts` stage for these two."""

    def min_count(self, rows: int) -> int | None:
        """How often an id must occur to be embedded. A rarer one would only be memorised."""
        return self.rows_per_count and min(max(rows // self.rows_per_count, 5), 60)
