"""What a model's name stood for when its training began.

A name such as `auto` may mean more in a later release. So it is resolved once, to a recipe, which
is saved with the model and with its checkpoints. Loading, updating and resuming follow that.
"""

from typing import Any

from pydantic import BaseModel

FORMAT = 2
"""The version of what is saved: folders, ONNX files and checkpoints."""


class Recipe(BaseModel, frozen=True):
    network: str
    """Its key in `models.registry.NETWORKS`."""
    options: dict[str, Any] = {}
    """The keywords that the network takes beside the user's settings."""
    muon: bool = False
    """Whether the hidden layers train by Muon, and not by Adam."""
    likens_means: bool = False
    """Whether the mean of a history also says how like the row's own id it is."""
    summed_rate: float | None = None
    """A cap on the fields' learning rates together, as each one's step adds noise to the logit."""
    rows_per_count: int | None = None
    """An id needs to be seen once in this many rows to earn an embedding row, within limits."""
    least_batch: int = 128
    """The fewest rows in a step, where the settings name no size."""
    clearly_worse: float | None = None
    """Training gives up sooner once the validation loss is this share above its best."""
    second_try: bool = False
    """Whether training that stalls without overfitting goes on for a while with less decay."""
    small_smoothing: list[float] | None = None
    """What a small log takes for `model.smoothing`. Its counts are too noisy to go in raw."""
    small_shrink: float = 0
    """In a small log each step lowers the inputs' scales, by this share of the learning rate."""
    cross_smoothing: list[float] = [2.0, 16.0]
    count_scale: float = 0.2
    """The `Counts` stage says what these two mean."""
    rules: int = FORMAT
    """The format by whose rules the log is prepared. A run that resumes must prepare it alike.

    With 1, there are no matches, no words, no noticed time, and nothing that follows from one.
    """

    def min_count(self, rows: int) -> int | None:
        """How often an id must occur to be embedded. A rarer one would only be memorised."""
        return self.rows_per_count and min(max(rows // self.rows_per_count, 5), 60)
