"""The embedding rows that an update takes over from its parent."""

import numpy as np
import torch

from deepcross.features.layout import InputLayout
from deepcross.features.vocabulary import RESERVED, UNKNOWN
from deepcross.prepare.process_group import ProcessGroup
from deepcross.trained.scorer import TorchScorer
from deepcross.training.optim.table import Table


def inherit_rows(
    parent: TorchScorer, layout: InputLayout, tables: list[Table], process_group: ProcessGroup
) -> None:
    """Old ids keep their rows. One that has just reached `min_count` copies the unknown row."""
    for old, new in zip(parent.layout.fields, layout.fields, strict=True):
        if new.name not in layout.homes:
            continue
        (table, first), (_, old_first) = layout.homes[new.name], parent.layout.homes[old.name]
        codes = new.coder.surviving(old.coder)
        codes = codes[new.rows[codes] >= RESERVED]
        sources = np.minimum(np.arange(new.size), UNKNOWN)
        sources[new.rows[codes]] = old.rows[codes]
        rows = np.flatnonzero(
            (first + np.arange(new.size)) % process_group.size == process_group.rank
        )
        trained = rows[(sources[rows] >= RESERVED) | (rows < RESERVED)]
        for target, source, chosen in (
            (tables[table].weights, parent.tables[table], rows),
            (tables[table].sums, parent.accumulators[table], trained),
        ):
            values = source[torch.from_numpy(old_first + sources[chosen])]
            target[torch.from_numpy((first + chosen) // process_group.size)] = values.to(
                target.device
            )
