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
    labels, resolved = sample.seen.labels[np.argsort(sample.places, kind="stable")], []
    for outcome, own in zip(sample.outcomes, labels.T, strict=True):
        first, implied = labels[:, 0], outcome.implied_zeros
        if outcome.after is not None:
            before = labels[:, outcome.after]
            implied |= bool((before == 0).any() and np.isnan(own[before == 0]).all())
            own, first = own[before > 0], first[before > 0]
        if sample.time and len(known := np.flatnonzero(~np.isnan(own))):
            # Blanks throughout the newest or the oldest rows are outcomes that were not recorded.
            own, first = (each[known[0] : known[-1] + 1] for each in (own, first))
        if not sample.log.settings.labels[outcome.name].blank and _ambiguous(own, first):
            raise DeepcrossError(
                f"The label {outcome.name!r} is blank in {np.isnan(own).mean():.0%} of the rows, "
                f"and it is not evident what a blank means.\nPass {blank_remedy(outcome.name)}."
            )
        resolved.append(replace(outcome, implied_zeros=implied))
    return resolved


def _ambiguous(own: np.ndarray, first: np.ndarray) -> bool:
    """Whether blanks stand where zeros would. `first` is the first label of the same rows."""
    blank = np.isnan(own)
    if blank.sum() < FEWEST or blank.all() or may_skip(blank.sum(), len(own)):
        return False
    if (first == 0).sum() >= FEWEST and blank[first == 0].all():
        return True
    return any(
        np.isnan(part).sum() >= FEWEST
        and np.sum(part == 0) < min(np.isnan(part).sum(), np.sum(part > 0)) / 4
        for part in (own, *np.array_split(own, PARTS))
    )
