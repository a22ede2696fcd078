"""Each outcome's unit and dispersion, and from those its task weight (`emphasis`) in the loss."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.scoring.outcomes import Outcome

HEADROOM, RAREST = 4.0, 1e-4
"""An amount is divided by `HEADROOM` times its maximum, but its mean stays above `RAREST`."""
BALANCE = 0.5
"""An exponent. At 0, each task is weighted by its Fisher information. At 1, all weigh the same."""


class Moments:
    """The mean, the variance and the maximum of each outcome's targets."""

    def __init__(self, outcomes: int) -> None:
        self._sums, self._maximum = np.zeros((5, outcomes)), np.zeros(outcomes)

    def add(self, metadata: np.ndarray) -> None:
        targets, weights = (metadata[n].astype(np.float64) for n in ("targets", "sample_weight"))
        # A row of n impressions varies n times less than one does.
        squared = weights**2 / np.where(metadata["weight"], metadata["weight"], 1)[:, None]
        terms = weights, weights * targets, squared, squared * targets, squared * targets**2
        self._sums += np.sum(terms, axis=1)
        self._maximum = np.maximum(self._maximum, np.where(weights, targets, 0).max(axis=0))

    def merge(self, other: "Moments") -> None:
        self._sums += other._sums
        self._maximum = np.maximum(self._maximum, other._maximum)

    def scaled(self, outcomes: Sequence[Outcome], counted: bool) -> list[Outcome]:
        """The outcomes with their units, dispersions and emphases."""
        sample_weight, total, *squares = self._sums
        for outcome, some in zip(outcomes, total, strict=True):
            if not some and (counted or outcome.kind == "amount" or outcome.after is not None):
                raise DeepcrossError(
                    f"The label {outcome.name!r} is 0 or blank in every valid row.\n"
                    "Training needs rows in which it is more."
                )
        amounts = np.array([outcome.kind == "amount" for outcome in outcomes])
        means = total / sample_weight.clip(1e-30)
        units = np.where(amounts, np.minimum(HEADROOM * self._maximum, means / RAREST), 1)
        rates = (means / units).clip(1e-9, 1 - 1e-9)
        variances = (squares[2] - 2 * means * squares[1] + means**2 * squares[0]) / units**2
        dispersions = variances / (sample_weight * rates * (1 - rates)).clip(1e-30)
        # A constant amount has no variance, and counts are taken to be at least binomial.
        dispersions = np.where(
            amounts | counted, dispersions.clip(np.where(amounts, rates / 1e3, 1)), 1
        )
        information = (sample_weight * rates * (1 - rates) / dispersions).clip(1e-30)
        emphases = (information.max() / information) ** BALANCE / dispersions
        return [
            replace(outcome, unit=unit, dispersion=dispersion, emphasis=emphasis)
            for outcome, (unit, dispersion, emphasis) in zip(
                outcomes, np.transpose([units, dispersions, emphases]).tolist(), strict=True
            )
        ]
