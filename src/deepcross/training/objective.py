"""The loss that training minimises and that validation compares models by."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from deepcross.scoring.outcomes import Outcome, calibrated


class Supervision(NamedTuple):
    """What the loss reads of some rows. Each field is the one of that name in their metadata."""

    targets: Tensor
    sample_weight: Tensor

    @classmethod
    def of(cls, metadata: np.ndarray) -> Self:
        return cls(*(torch.from_numpy(metadata[name].copy()) for name in cls._fields))


class Objective:
    """The log loss of each outcome, weighted by the row's sample weight and the task's weight."""

    def __init__(self, outcomes: Sequence[Outcome], device: torch.device | str = "cpu") -> None:
        self._task_weights = torch.tensor([o.emphasis for o in outcomes], device=device)

    def __call__(self, logits: Tensor, rows: Supervision) -> Tensor:
        """Each row's part of the loss, as [rows, outcomes], in the precision of the logits."""
        losses = nn.functional.binary_cross_entropy_with_logits(
            logits, rows.targets.to(logits.dtype), reduction="none"
        )
        return losses * self.weights(rows)

    def weights(self, rows: Supervision) -> Tensor:
        return rows.sample_weight * self._task_weights


def excess_losses(
    outcomes: Sequence[Outcome], logits: np.ndarray, metadata: np.ndarray
) -> np.ndarray:
    """[rows, outcomes]: the loss after calibration, less that of predicting each target exactly."""
    objective, rows = Objective(outcomes), Supervision.of(metadata)
    exact = rows.targets.double().clamp(1e-15, 1 - 1e-15)
    losses = objective(torch.from_numpy(calibrated(outcomes, logits.astype(np.float64))), rows)
    return (losses - objective(exact.logit(), rows._replace(targets=exact))).numpy()
