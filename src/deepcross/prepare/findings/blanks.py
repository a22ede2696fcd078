"""What the blank cells of a further outcome mean, where `blank` does not say."""

from dataclasses import replace

import numpy as np

from deepcross.data.labels import blank_remedy, may_skip
from deepcross.errors import DeepcrossError
from deepcross.prepare.findings.sample import Sample
from deepcross.scoring.outcomes import Outcome

FEWEST, PARTS = 10, 5
"""Fewer blanks are not judged. A log is also judged in parts, whose writers may differ."""


def resolve_blanks(sample: Sample) -> list[Outcome]:
    """A blank is unknown if the log writes its zeros out. Otherwise it is refused as ambiguous."""
    order, (labels, shown), resolved = np.argsort(sample.places, kind="stable"), sample.seen, []
    weights = sample.log.weights(sample.rows) * (1 if shown is None else shown)
    labels, weights = labels[order], weights[order]
    for outcome, own in zip(sample.outcomes, labels.T, strict=True):
        rows, implied = np.arange(len(own)), outcome.implied_zeros
        if outcome.after is not None:
            before = labels[:, outcome.after]
            implied |= bool((before == 0).any() and np.isnan(own[before == 0]).all())
            rows = rows[before > 0]
        if sample.time and len(known := np.flatnonzero(~np.isnan(own[rows]))):
            # Blanks throughout the newest or the oldest rows are outcomes that were not recorded.
            rows = rows[known[0] : known[-1] + 1]
        if not sample.log.settings.labels[outcome.name].blank and _ambiguous(
            outcome, own[rows], labels[rows, 0], weights[rows]
        ):
            raise DeepcrossError(
                f"The label {outcome.name!r} is blank in {np.isnan(own[rows]).mean():.0%} of the "
                "rows, and it is not evident what a blank means.\n"
                f"Pass {blank_remedy(outcome.name)}."
            )
        resolved.append(replace(outcome, implied_zeros=implied))
    return resolved


def _ambiguous(outcome: Outcome, own: np.ndarray, first: np.ndarray, weights: np.ndarray) -> bool:
    """Whether blanks stand where zeros would. `first` is the first label of the same rows."""
    blank = np.isnan(own)
    if blank.sum() < FEWEST or blank.all():
        return False
    if (first == 0).sum() >= FEWEST and blank[first == 0].all():
        return True
    # A few zeros hardly move an amount's mean, but they may be all of a class.
    if outcome.kind == "amount" and may_skip(weights @ blank, weights.sum(), 0):
        return False
    return any(
        np.isnan(part).sum() >= FEWEST
        and np.sum(part == 0) < min(np.isnan(part).sum(), np.sum(part > 0)) / 4
        for part in (own, *np.array_split(own, PARTS))
    )
