"""Which pairs of columns are matched: those that the user lists, or those that help on a sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.errors import DeepcrossError, suggest
from deepcross.features.inference import Decision
from deepcross.features.kinds import KINDS
from deepcross.features.kinds.base import Column
from deepcross.prepare.findings.candidates import Sampled, shortlist
from deepcross.prepare.findings.trial import Trial
from deepcross.runtime.progress import begin

ROWS, CELLS = 20_000, 1_000_000
"""The most rows and cells of the sample that are looked at."""
MOST_COLUMNS = 400
MOST_MATCHES = 8
EVIDENCE = 3.0
"""A match must lower the loss of held-out rows by this many standard errors."""


def choose_matches(
    sample: Batch,
    labels: np.ndarray,
    weights: np.ndarray,
    decisions: Sequence[Decision],
    listed: Sequence[Sequence[str]] | None,
) -> tuple[list[Any], list[Decision]]:
    """The spec of `Matches`, and the decisions, in which every matched column is now used.

    `labels` and `weights` are [rows, outcomes], as `targets.as_bernoulli` gives them.
    """
    columns = {d.column.name: d.column for d in decisions if d.column.settings.kind != "ignore"}
    # A column that is different in every row predicts nothing alone, but may match another.
    spare = {d.column.name: _as_ids(d.column.name) for d in decisions if d.spare}
    columns |= spare
    for name in (name for pair in listed or () for name in pair if name not in columns):
        raise DeepcrossError(
            f"model.matches names {name!r}, which is no column that the model uses. "
            + suggest(name, columns)
        )
    if listed is None:
        ranked = sorted(
            columns, key=lambda name: columns[name].settings.kind in ("numeric", "categorical")
        )
        names = set(ranked[:MOST_COLUMNS])
    else:
        names = {name for pair in listed for name in pair}
    if len(names) < 2:
        return [], list(decisions)
    begin("comparing the columns")
    columns = {name: column for name, column in columns.items() if name in names}
    rows = _chosen(labels, min(ROWS, CELLS // len(names)))
    found = Sampled(sample.take(rows), columns)
    if listed is None:
        rows = rows[found.valid]
        specs = _search(found, labels[rows], weights[rows])
    else:
        specs = [found.fitted(*pair)[0] for pair in {frozenset(p): p for p in listed}.values()]
    used = {name for spec in specs for name in spec["columns"]} & spare.keys()
    reason = "different in every row, but matches another column"
    return specs, [
        Decision(spare[n], reason, None) if (n := d.column.name) in used else d for d in decisions
    ]


def _as_ids(name: str) -> Column[Any]:
    return KINDS["categorical"](name, KINDS["categorical"].Settings(kind="categorical"), {})


def _chosen(labels: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` rows, of which up to half are of the rarer class."""
    positive = labels[:, 0] > 0
    rarer = positive == (positive.mean() < 0.5)
    return np.sort(np.argsort(~(rarer & (np.cumsum(rarer) <= most // 2)), kind="stable")[:most])


def _search(found: Sampled, labels: np.ndarray, weights: np.ndarray) -> list[Any]:
    """Forward selection: the pair that gains the most joins, and the rest are tried again."""
    chosen: list[Any] = []
    for outcome, known in zip(labels.T, weights.T.astype(np.float64), strict=True):
        if not known.any() or not (pairs := shortlist(found, outcome, known)):
            continue
        trial = Trial(found.groups(), outcome, known)
        waiting = [found.fitted(*pair) for pair in pairs]
        while waiting and len(chosen) < MOST_MATCHES:
            gains = [trial.gain(numbers) for _, numbers in waiting]
            waiting = [waiting[at] for at in np.argsort(gains) if gains[at] > EVIDENCE]
            if not waiting:
                break
            spec, numbers = waiting.pop()
            # Some numbers, such as a text's length, describe one column alone. A match
            # must gain more than it does with each column's partner taken from another row.
            control = None if spec["by"] == "times" else found.shuffled(spec)
            if control is None or trial.gain(numbers, after=control) > EVIDENCE:
                trial.take(numbers)
                if spec not in chosen:  # An earlier outcome may have chosen it.
                    chosen.append(spec)
    return chosen
