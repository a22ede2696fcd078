"""Columns that varied in training and now hold one ordinary value, as a failed lookup's default."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from deepcross.features.encoded import Encoded
from deepcross.features.encoder import Encoder
from deepcross.features.kinds.base import Column
from deepcross.features.vocabulary import RESERVED, Vocabulary

FROZEN, RISE = 0.9, 0.2
"""The share of the rows that hold the one value, and by how much it exceeds that in training."""


def thaw_frozen(encoder: Encoder, rows: Encoded) -> Iterator[tuple[str, Encoded]]:
    """Each frozen column, and the `rows` with that column drawn from its training values."""
    contents = encoder.columns.contents
    fields, of_numbers = ([p.columns[0] for p in x] for x in (contents.singles, contents.numbers))
    for name in dict.fromkeys(fields):
        column, at = encoder.columns.by_name[name], fields.index(name)
        numeric = column.settings.kind == "numeric"
        now = rows.numbers[:, of_numbers.index(name)] if numeric else rows.codes[:, at]
        same = now == (value := np.median(now))
        # A value that is missing or new, as each day's date is, has no known effect.
        if same.mean() < FROZEN or rows.codes[same.argmax(), at] < RESERVED:
            continue
        if (drawn := _drawn(column, len(rows))) is None:
            continue
        codes, numbers = column.encode(drawn)
        thawed = Encoded(rows.codes.copy(), rows.bags, rows.numbers.copy())
        thawed.codes[:, at : at + len(codes)] = np.column_stack(codes)
        then = thawed.codes[:, at]
        if numeric:
            then = thawed.numbers[:, of_numbers.index(name)]
            then[:] = numbers[0]
            low, high = column.encode(np.array(column.state["range"][:2]))[1][0].astype(now.dtype)
            if not low <= value <= high:
                continue
        if same.mean() - np.mean(then == value) >= RISE:
            yield name, thawed


def _drawn(column: Column[Any], count: int) -> Any:
    """Values distributed as in training, if a vocabulary or quantiles record how that was."""
    random, kind = np.random.default_rng(0), column.settings.kind
    if kind in ("numeric", "categorical") and column.token_type:
        known = column.coder
        assert isinstance(known, Vocabulary)
        places = random.choice(len(known.counts), count, p=known.counts / known.counts.sum())
        drawn = known.values.take(places)
        return drawn.to_numpy().astype(float) if kind == "numeric" else drawn
    # Where most quantiles coincide, the edges no longer show how common each value was.
    if kind == "numeric" and not column.settings.edges:
        edges = column.state["edges"]
        return random.choice(edges, count) if len(edges) > column.settings.bins / 2 else None
    return None
