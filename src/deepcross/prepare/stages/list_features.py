"""Choosing, on a sample of whole lists, the numbers whose standing in the list says something."""

from typing import Any

import numpy as np

from deepcross.data.groups import sizes_of
from deepcross.features.kinds.numeric import CLIP
from deepcross.features.stages.lists import list_means, standings
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.shards import Rows, Shards
from deepcross.prepare.stages.selection import forward_selection
from deepcross.prepare.targets import as_bernoulli

SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 16_000_000
SCREENED = 96
"""So many numbers, those most correlated with a label within lists, are tested."""
LEAST_SCALE = 0.02
"""A number whose spread within lists is below this is the same for a whole list."""
LONGEST = 0.99
"""A list counts as no longer than those that hold this share of the training rows."""


def choose_list_features(
    train: Shards, usable: np.ndarray, most: int, process_group: ProcessGroup
) -> dict[str, Any]:
    """The spec of `ListFeatures`, without its `group`. `usable` masks the rows' numbers."""
    sample = _sample(train, min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(usable), 1)), process_group)
    starts, numbers = sample.starts, sample.encoded.numbers.astype(np.float32)
    sizes, mean = sizes_of(starts, len(sample)), list_means(starts, len(sample))
    lengths, centred = sizes.repeat(sizes), (numbers - mean(numbers)).astype(np.float32)
    scales = centred.std(axis=0)
    places = np.flatnonzero(usable & (scales >= LEAST_SCALE))
    chosen: list[int] = []
    for labels, weights in zip(*(part.T for part in as_bernoulli(sample.metadata)), strict=True):
        if not (len(places) and weights.any() and np.ptp(labels)):
            continue
        # A size finds a number of which a list's middle or its extremes are preferred.
        residuals = weights * (labels - np.average(labels, weights=weights))
        strengths = np.maximum(np.abs(residuals @ centred), np.abs(residuals @ np.abs(centred)))
        own = places[np.argsort(-strengths[places] / scales[places], kind="stable")[:SCREENED]]
        known = [np.ones(len(sample)), np.log(lengths / lengths.mean()), numbers.T[own]]
        forms = standings(numbers[:, own] / scales[own], mean)
        candidates = np.hstack([*forms, np.abs(forms[1])], dtype=np.float32).clip(-CLIP, CLIP)
        found = forward_selection(
            np.vstack(known, dtype=np.float32), candidates.T, labels, weights, 2 * most
        )
        chosen += own[np.array(found, int) % len(own)].tolist()
    chosen = sorted(list(dict.fromkeys(chosen))[:most])
    return {
        "places": chosen,
        "scales": scales[chosen].tolist(),
        "lengths": [int(sizes.min()), int(np.quantile(lengths, LONGEST, method="higher"))],
    }


def _sample(train: Shards, rows: int, process_group: ProcessGroup) -> Rows:
    """Whole lists of every process's shards, with about so many rows in all."""
    mine, wanted = list[Rows](), rows // process_group.size
    for shard in train.in_pieces():
        mine.append(shard)
        if sum(map(len, mine)) >= wanted:
            break
    return Rows.concat([part for parts in process_group.gather(mine) for part in parts])
