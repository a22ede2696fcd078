"""Texts that are really categories, such as the names of cities.

A text's grams are embedded however rare the text is, so the network can memorise its rows. That is
worth it only where the words predict the label, or match another column.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.features.inference import Decision, decide
from deepcross.features.kinds.base import Column
from deepcross.features.tokens import tokens_of
from deepcross.prepare.log import Log
from deepcross.prepare.regression import clear_effects
from deepcross.prepare.targets import as_bernoulli

LEAST_ROWS, REPEATS = 20_000, 10
"""A smaller sample can miss a word's effect, and a text that repeats less is no category."""


def with_categories(
    log: Log,
    sample: Batch,
    metadata: np.ndarray,
    decisions: Sequence[Decision],
    matched: Collection[str],
    min_count: int | None,
) -> list[Decision]:
    names = [
        column.name
        for column in (decision.column for decision in decisions)
        if column.settings.kind == "text" and column.name not in {*matched, *log.features}
        if len(sample) >= LEAST_ROWS and _is_category(column, sample, metadata)
    ]
    if not names:
        return list(decisions)
    features = {**log.features, **{name: {"kind": "categorical"} for name in names}}
    again = {
        d.column.name: replace(d, reason="phrases that repeat, with no word that predicts a label")
        for d in decide(sample, names, features, log.settings, min_count)
    }
    return [again.get(decision.column.name, decision) for decision in decisions]


def _is_category(column: Column[Any], sample: Batch, metadata: np.ndarray) -> bool:
    _, valid, cells = sample.valid(column.form.read)
    if REPEATS * len(cells.dictionary) > len(cells) - cells.null_count:
        return False
    from scipy import sparse  # It is slow to import, and few logs come this far.

    words, keys = tokens_of(column.form, {column.name: cells}).words
    tokens = np.unique(keys, return_inverse=True)[1]
    shape = tokens.max(initial=0) + 1, len(cells)
    present = sparse.csr_array((np.ones(len(tokens)), (tokens, words.rows)), shape).sign()
    each = zip(*(part.T for part in as_bernoulli(metadata[valid])), strict=True)
    return not any(clear_effects(present, labels, weights).any() for labels, weights in each)
