"""The half-life of the count statistics, if any. It is chosen on the first outcome."""

import numpy as np

from deepcross.features.stages.counts import smoothed
from deepcross.prepare.encoding import EncodedLog
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.regression import SMOOTHING, as_inputs, logistic
from deepcross.prepare.shards import Rows
from deepcross.prepare.stages.spans import SPANS, span_ends, span_of
from deepcross.prepare.targets import bernoulli_of
from deepcross.settings.durations import seconds_in, spelt

HALVINGS = (2, 4, 8, 16, 32)
"""The half-lives that are tried, by how many of them the training rows cover."""
EVIDENCE = 2.0
"""By how many standard errors time decay must lower the validation loss."""


def best_half_life(
    log: EncodedLog, train: Rows, valid: Rows, prior: float, process_group: ProcessGroup
) -> int | None:
    """The seconds under which the ids' rates best predict the validation rows. None is never."""
    ends, places = span_ends(train.metadata["time"], SPANS), log.largest_counted()
    if len(ends) < 3 or not places:
        return None
    # For each field: the weight and the positives, in each span, of each value in `valid`.
    values = [np.unique(valid.encoded.codes[:, at], return_inverse=True) for at in places]
    sums = [np.zeros((2, len(codes) + 1, len(ends))) for codes, _ in values]
    # Those values are numbered from 0, and all the others share one further number.
    numbers = []
    for at, (codes, _) in zip(places, values, strict=True):
        numbers.append(np.full(len(log.encoder.contents.singles[at].rows), len(codes)))
        numbers[-1][codes] = np.arange(len(codes))
    for rows in log.train:
        spans = span_of(rows.metadata["time"], ends)
        sample_weight = rows.metadata["sample_weight"][:, 0].astype(float)
        summed = sample_weight, sample_weight * rows.metadata["targets"][:, 0]
        for at, number, own in zip(places, numbers, sums, strict=True):
            cells = number[rows.encoded.codes[:, at]] * len(ends) + spans
            own += np.reshape([np.bincount(cells, part, own[0].size) for part in summed], own.shape)
    for own in sums:
        process_group.add_up(own)
    labels, weights = bernoulli_of(valid.metadata, 0)
    if not weights @ labels:
        return None

    def losses(seconds: float) -> np.ndarray:
        kept = 0.5 ** ((ends[-1] - ends) / seconds)
        rates = [
            smoothed(own[0] @ kept, own[1] @ kept, prior, SMOOTHING)[rows]
            for own, (_, rows) in zip(sums, values, strict=True)
        ]
        fitted = logistic(as_inputs(rates, prior, len(labels)).astype(np.float32), labels, weights)
        return -weights * (labels * np.log(fitted) + (1 - labels) * np.log1p(-fitted))

    never = losses(np.inf)
    tried = [seconds_in(spelt((ends[-1] - ends[0]) / count)) or 1 for count in HALVINGS]
    gains = {seconds: never - losses(seconds) for seconds in tried}
    best = max(gains, key=lambda seconds: gains[seconds].sum())
    noise = gains[best].std() * len(labels) ** 0.5
    return best if gains[best].sum() > EVIDENCE * noise else None
