"""Which combinations of columns a model gets, and the vocabulary of each."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError, suggest
from deepcross.features.stages.columns import Columns
from deepcross.features.stages.crosses import Crosses, factors
from deepcross.features.vocabulary import RESERVED
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.shards import Shards
from deepcross.prepare.stages.selection import choose_counted
from deepcross.prepare.targets import bernoulli_of
from deepcross.runtime.threads import mapped
from deepcross.settings.config import Config


def choose_crosses(
    columns: Columns, train: Shards, config: Config, process_group: ProcessGroup
) -> list[Any]:
    """The spec of the crosses that the user lists, then of those chosen for count statistics."""
    settings, fields, counted = config.model, columns.contents.singles, []
    names = [field.name for field in fields]
    for name in (name for group in settings.crossed_ids() for name in group if name not in names):
        raise DeepcrossError(
            f"model.crosses names {name!r}, which is no column with one id in a row. "
            f"{suggest(name, names)}"
        )
    listed = dict.fromkeys(tuple(map(names.index, group)) for group in settings.crossed_ids())

    # A shard is a random sample. One process looks at one, and the others take its choice.
    sizes = process_group.gather(train.rows)
    chooser = sizes.index(max(sizes))
    if settings.counting and settings.most_counted() and process_group.rank == chooser:
        sample = next(iter(train))
        sample = sample[sample.metadata["sample_weight"][:, 0].nonzero()[0][:100_000]]
        places = [place for place, field in enumerate(fields) if field.counted]
        labels, weights = bernoulli_of(sample.metadata, 0)
        trials = None if np.isin(labels, (0, 1)).all() and not config.data.impressions else weights
        most = settings.most_counted()
        counted = choose_counted(sample.encoded.codes, labels, places, most, trials)

    # An update may fill a vocabulary to its capacity, and the keys must stay exact then too.
    limits = columns.limits
    bounds = [
        RESERVED + limits[f.name].capacity if f.name in limits else len(f.rows) for f in fields
    ]
    return [
        {
            "places": list(places),
            "weighted": weighted,
            "factors": factors([bounds[place] for place in places]),
        }
        for weighted, chosen in ((True, listed), (False, process_group.gather(counted)[chooser]))
        for places in chosen
    ]


def fit_crosses(
    crosses: Crosses, parts: Iterable[Shards], generation: int, process_group: ProcessGroup
) -> Crosses:
    counters = crosses.counters()
    for shards in parts if counters else ():
        for rows in shards:
            list(mapped(lambda each: counters[each[0]].add(each[1]), crosses.tokens(rows.encoded)))
    return crosses.grown(process_group.merged_each(counters), generation)
