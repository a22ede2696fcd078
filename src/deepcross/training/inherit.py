"""The embedding rows that an update takes over from its parent."""

import numpy as np

from deepcross.features.layout import InputLayout
from deepcross.features.vocabulary import RESERVED, UNKNOWN
from deepcross.trained.scorer import TorchScorer
from deepcross.training.optim.table import CHUNK, Table


def inherit_rows(parent: TorchScorer, layout: InputLayout, tables: list[Table]) -> None:
    """Old ids keep their rows. One that has just reached `min_count` copies the unknown row."""
    for old, new in zip(parent.layout.fields, layout.fields, strict=True):
        if new.name not in layout.homes:
            continue
        (home, first), (_, old_first) = layout.homes[new.name], parent.layout.homes[old.name]
        codes = new.coder.surviving(old.coder)
        codes = codes[new.rows[codes] >= RESERVED]
        sources = np.minimum(np.arange(new.size), UNKNOWN)
        sources[new.rows[codes]] = old.rows[codes]
        table, rows = tables[home], np.arange(new.size)
        trained = rows[(sources >= RESERVED) | (rows < RESERVED)]
        for target, source, chosen in (
            (table.weights, parent.tables[home], rows),
            (table.sums, parent.accumulators[home], trained),
        ):
            for part in np.split(chosen, range(CHUNK, len(chosen), CHUNK)):
                table.assign(target, first + part, source[old_first + sources[part]])
