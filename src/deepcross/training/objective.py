"""The loss that training minimises and that validation compares models by."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from deepcross.prepare.targets import list_numbers
from deepcross.scoring.outcomes import Outcome, calibrated

LISTWISE = 0.5
"""The listwise loss's share of the objective."""


class Supervision(NamedTuple):
    """What the loss reads of some rows, from their metadata."""

    targets: Tensor
    sample_weight: Tensor
    lengths: Tensor
    """Of the lists, whose rows are adjacent. It is empty in a log without lists."""

    @classmethod
    def of(cls, metadata: np.ndarray) -> Self:
        listed = metadata["list"].any()
        lengths = np.bincount(list_numbers(metadata)) if listed else np.empty(0, np.int64)
        parts = metadata["targets"].copy(), metadata["sample_weight"].copy(), lengths
        return cls(*map(torch.from_numpy, parts))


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

    def minimised(self, log_loss: Tensor, logits: Tensor, rows: Supervision) -> Tensor:
        """What a step descends: the summed `log_loss`, mixed with any lists' listwise loss."""
        if not len(rows.lengths):
            return log_loss
        return log_loss.lerp(self._listwise(logits, rows), LISTWISE)

    def _listwise(self, logits: Tensor, rows: Supervision) -> Tensor:
        """The cross entropy of which rows of each list have the outcome, summed over the lists.

        A row's share is its rate over the sum of its list's rates, and not a softmax of the logits.
        So the true rates minimise it, as they do the log loss (Bai et al., 2023).
        """
        weights = self.weights(rows)
        positives = weights * rows.targets
        sums = torch.stack([positives, weights * logits.sigmoid()], 1)
        observed, predicted = torch.segment_reduce(sums, "sum", lengths=rows.lengths).unbind(1)
        own = (positives * nn.functional.logsigmoid(logits)).sum()
        return (observed * (predicted + 1e-20).log()).sum() - own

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
