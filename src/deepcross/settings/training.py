"""The `training` section."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from deepcross.settings.base import Settings, Share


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
    """The share of negative rows to train on, for speed. Scores are corrected for it."""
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
