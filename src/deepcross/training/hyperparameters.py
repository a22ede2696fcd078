"""One model's hyperparameters: the training settings, with the defaults that depend on the data."""

import math
from dataclasses import dataclass
from typing import Self

from deepcross.settings import TrainingSettings
from deepcross.settings.config import Config
from deepcross.trained.scorer import TorchScorer

MOST_ROWS = {"cpu": 1024, "cuda": 8192}
"""The largest default batch. A GPU spends as long on launching a small step as a large one."""
MANY_STEPS, LARGE_BATCH = 250, 4096
"""A log with more steps than this in an epoch takes larger batches, which threads share better."""
COMPILED_IDS = 300_000
"""With fewer ids in an epoch, the kernels would save less time than they take to start."""
EMBEDDING_RATE = 0.06
MUON_PERIOD, FEW_STEPS = 4, 40
"""Momentum turns slowly, so Muon takes so many steps as one, unless an epoch has only a few."""
PATIENCE = 6
UPDATE_PATIENCE = 2
"""An update starts near its best, so it soon knows when it has passed it."""
UPDATE_GAIN = 2.0
"""An update's `least_gain`. A day's few validation rows would favour overfitting by chance."""
UPDATE_RATE = 0.25
"""An update's share of the dense learning rate. At the full rate, the network forgets the past."""


@dataclass(frozen=True)
class Hyperparameters:
    """The rates and sizes by which one model trains."""

    settings: TrainingSettings
    batch_size: int
    dense_rate: float
    embedding_rate: float
    decay: float
    """One step's share of the L2 penalty."""
    muon: bool
    patience: int
    """How many validations without a better loss end training."""
    compiled: bool = True
    """Whether the CPU's work on ids is done by numba's kernels, and not by torch and Arrow."""
    clearly_worse: float = math.inf
    """With a loss this share above the best, half of the patience is enough."""
    second_try: bool = False
    least_gain: float = 0.0
    """By how much a validation must lower the summed loss to count as better."""
    shrink: float = 0.0
    """The recipe's `small_shrink`, where it applies."""
    muon_period: int = 1

    @classmethod
    def of(
        cls,
        config: Config,
        rows: int,
        fields: int,
        parent: TorchScorer | None,
        *,
        device: str = "cpu",
        ids: float = math.inf,
        small: bool = False,
    ) -> Self:
        """`ids` is how many an epoch looks up."""
        settings, recipe = config.training, config.recipe
        # An epoch of a tiny log still needs some steps.
        least = min(recipe.least_batch, max(128, rows / 12))
        most = max(MOST_ROWS[device], min(LARGE_BATCH, rows / MANY_STEPS))
        batch_size = settings.batch_size or int(min(most, max(least, rows / 100)))
        # Decay stands for one prior over all the data, so a step applies only its rows' share.
        share = min(batch_size, rows) / (rows + (parent.manifest.rows if parent else 0))
        capped = (recipe.summed_rate or math.inf) / max(fields, 1)
        return cls(
            settings,
            batch_size=batch_size,
            dense_rate=settings.learning_rate * (UPDATE_RATE if parent else 1),
            embedding_rate=settings.embedding_learning_rate or min(EMBEDDING_RATE, capped),
            decay=settings.embedding_l2 * share,
            muon=recipe.muon,
            patience=UPDATE_PATIENCE if parent else PATIENCE,
            compiled=ids >= COMPILED_IDS,
            clearly_worse=recipe.clearly_worse or math.inf,
            second_try=recipe.second_try and not parent,
            least_gain=UPDATE_GAIN if parent else 0.0,
            shrink=recipe.small_shrink if small else 0.0,
            muon_period=MUON_PERIOD if rows / batch_size >= FEW_STEPS else 1,
        )
