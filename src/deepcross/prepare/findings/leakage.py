"""Target leakage: columns that are known only after the event, as a watch time is."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.labels import class_of
from deepcross.features.inference import Decision
from deepcross.features.kinds.base import Column
from deepcross.features.profile import Profile
from deepcross.features.stages.counts import smoothed
from deepcross.metrics import Scoreboard
from deepcross.prepare.findings import column_names
from deepcross.prepare.findings.cells import codes_of, left_out, only_among, quantile_bins, spearman
from deepcross.prepare.findings.sample import Sample
from deepcross.prepare.findings.table_leaks import EVIDENCE, FEW_VALUES, table_leaks
from deepcross.prepare.regression import out_of_fold
from deepcross.runtime.progress import tracked
from deepcross.runtime.threads import mapped
from deepcross.scoring.outcomes import Outcome
from deepcross.settings.assignments import set_option
from deepcross.settings.base import Features

LEAK_AUC, COUNT_AUC = 0.98, 0.93
"""What any column must reach by itself to be suspect, and a count that rises with the label."""
DOUBT = 0.15
"""Among the rows that a leak points to, misses are at most so common, beside all rows' misses."""
ROWS = 3000
"""Of each class. The tests allow for the classes' shares, so a few rows will do."""
FEWEST = 20
UNSURE = "may be"
"""Evidence that begins so earns only a warning."""
REPORTED = "is measured along with"


def without_leaks(
    sample: Sample, decisions: Sequence[Decision], features: Features
) -> tuple[list[Decision], list[str]]:
    """The decisions with the columns left out that leak a label, and the names of those.

    One that `features` lists only gets a warning.
    """
    columns, (labels, shown) = {d.column.name: d.column for d in decisions}, sample.seen
    used = [n for n, c in columns.items() if c.settings.kind != "ignore" and n != sample.time]
    classes = [_Classes(o, labels[:, at], shown) for at, o in enumerate(sample.outcomes)]
    rows = np.unique(np.concatenate([each.rows for each in classes]))
    few = sample.rows.take(rows)

    def evidence(name: str) -> tuple[str, str | None] | None:
        cells = _Cells(few, columns[name])
        said = (each.evidence(cells, np.searchsorted(rows, each.rows)) for each in classes)
        return next(((text, cells.kind) for text in said if text), None)

    each = tracked(mapped(evidence, used), "looking for leaks", len(used))
    found = {name: said for name, said in zip(used, each, strict=True) if said}
    rest = [name for name in used if name not in found or found[name][0].startswith(UNSURE)]
    found |= {name: (said, None) for name, said in table_leaks(sample, columns, rest).items()}
    # With nothing else to learn from, the label is more likely a plain function of its columns.
    kept = set(used if found.keys() >= set(used) else features)
    kept |= {name for name, (said, _) in found.items() if said.startswith(UNSURE)}
    return _decided(decisions, found, kept), [n for n in used if n in found and n not in kept]


def _decided(
    decisions: Sequence[Decision], found: dict[str, tuple[str, str | None]], kept: set[str]
) -> list[Decision]:
    """`found` has the evidence against a column, and the kind of outcome that it could be."""
    decided, reported = {d.column.name: d for d in decisions}, []
    for name, (said, kind) in found.items():
        amount = f" {set_option(f'data.outcomes.{name}.kind', kind)}" if kind == "amount" else ""
        predict = f" To predict it too, pass --label {shlex.quote(name)}{amount}." if kind else ""
        if name in kept:
            option = set_option(f"features.{name}.kind", "ignore")
            remedy = f"If it is known only after the event, pass {option}.{predict}"
            decided[name] = replace(decided[name], warning=f"Column {name!r} {said}. {remedy}")
            continue
        option = set_option(f"features.{name}.kind", decided[name].column.settings.kind)
        warning = (
            f"Column {name!r} is left out as a leak. It {said}. If it is known before the event, "
            f"pass {option}.{predict}"
        )
        decided[name] = left_out(name, f"a leak: it {said}", warning)
        reported += [name] if said.startswith(REPORTED) else []
    if reported[1:]:  # A report has a dozen metrics, which share one warning.
        first, *rest = reported
        also = f"{decided[first].warning} Left out likewise: {', '.join(map(repr, rest))}."
        decided |= {n: replace(decided[n], warning=also if n == first else None) for n in reported}
    return list(decided.values())


class _Cells:
    """One column of some rows."""

    def __init__(self, sample: Batch, column: Column[Any]) -> None:
        self.name, self.codes = column.name, codes_of(sample, column.name)
        self.numbers = np.full(len(sample), np.nan)
        self.kind: str | None = None
        """The kind of outcome that it could be."""
        if column.settings.kind == "numeric":
            self.numbers = values.try_numbers(sample, self.name)[0]
            self.kind = None if (self.numbers < 0).any() else "amount"
        if self.codes.max() < 4:
            words = Profile.of(sample, self.name).cells.unique().to_pylist()
            if set(map(class_of, words)) <= {"0", "1"}:
                cells = values.ids(sample, self.name).dictionary.to_pylist()
                self.kind = "binary"
                self.numbers = np.array([*(class_of(c) == "1" for c in cells), 0.0])[self.codes]


class _Classes:
    """Some rows with an outcome and some without. Where all have it, its high and low values."""

    def __init__(self, outcome: Outcome, labels: np.ndarray, shown: np.ndarray | None) -> None:
        known = ~np.isnan(labels) & (shown is None or shown > 0)
        sums = outcome.kind == "amount" or shown is not None
        halved = bool(sums and known.any() and np.mean(labels[known] == 0) < 0.02)
        high = labels > (np.median(labels[known]) if halved else 0)
        sides = [np.flatnonzero(known & (high == side)) for side in (False, True)]
        self.rows = np.concatenate([side[:ROWS] for side in sides])
        self._name, self._halved, self._labels = outcome.name, halved, labels[self.rows]
        self._shown = None if shown is None else shown[self.rows]
        self._high = high[self.rows]
        self._weights = np.array([max(len(side) / ROWS, 1) for side in sides])[self._high * 1]

    def evidence(self, cells: _Cells, rows: np.ndarray) -> str | None:
        codes, numbers, high = cells.codes[rows], cells.numbers[rows], self._high
        if self._shown is not None and cells.kind == "amount" and self._reported(cells, numbers):
            return f"{REPORTED} {self._name!r}"
        if min(high.sum(), (~high).sum()) < 10:
            return None
        # Blank, 0 or `none`: what the column holds when nothing has happened.
        unset = np.bincount(codes[~high] + 1).argmax() - 1
        is_set = np.nan_to_num(numbers) > 0 if cells.kind else codes != unset
        filled, yes_or_no = np.nan_to_num(numbers), self._shown is None and not self._halved
        rise = spearman(filled, high) * len(rows) ** 0.5
        counts = rise > 0 and codes.max() >= FEW_VALUES and not (filled % 1).any()
        auc, doubt = self._alone(codes, numbers) if yes_or_no else (0, 1)
        if auc >= (COUNT_AUC if counts else LEAK_AUC) and doubt <= DOUBT:
            return f"predicts {self._name!r} almost perfectly by itself (AUC {auc:.3f})"
        if only_among(is_set[high], is_set[~high]) and self._doubt(is_set) <= DOUBT:
            hits = f"{'a high ' * self._halved}{self._name!r}"
            return f"looks like another outcome: it is set only in the rows with {hits}"
        if not yes_or_no:
            return self._tracks(numbers)
        if cells.kind == "binary" and only_among(~is_set[~high], ~is_set[high]):
            # Only the name tells a click before a purchase from a condition such as `in_stock`.
            if column_names.is_outcome(cells.name):
                return f"is an earlier outcome, without which {self._name!r} does not occur"
            if np.average(is_set, weights=self._weights) < 1 / 3:
                return f"{UNSURE} an earlier outcome, without which {self._name!r} does not occur"
        rises = rise > EVIDENCE and filled[high].mean() >= 3 * filled[~high].mean()
        if cells.kind and rises and column_names.is_outcome(cells.name):
            return f"is another outcome, by its name and by how it rises with {self._name!r}"
        return None

    def _doubt(self, chosen: np.ndarray) -> float:
        misses = np.average(~self._high[chosen], weights=self._weights[chosen])
        return float(misses / np.average(~self._high, weights=self._weights))

    def _alone(self, codes: np.ndarray, numbers: np.ndarray) -> tuple[float, float]:
        """The AUC of the column's out-of-fold rates, and the doubt in as many top rows as hit."""
        labels, groups = self._high.astype(np.float32), codes
        if codes.max() >= FEW_VALUES:  # Ids that decide the label are not set by it.
            groups = quantile_bins(numbers, min(50, len(labels) // 10))
        rates = smoothed(*out_of_fold(groups, labels), float(labels.mean()), 1.0)
        if rates[self._high].mean() - rates[~self._high].mean() < 0.2:  # Far too weak.
            return 0, 1
        board = Scoreboard()
        board.add(labels, rates)
        # The rows without the outcome come first, so ties count against the column.
        order = np.argsort(-rates, kind="stable")
        top = order[np.cumsum(self._weights[order]) <= self._weights @ labels]
        return board.metrics()["auc"], self._doubt(top) if len(top) else 1

    def _tracks(self, numbers: np.ndarray) -> str | None:
        """For a rate or an amount: whether the column is that again, in another unit."""
        rows = np.isfinite(numbers) & (self._labels > 0)
        if rows.sum() >= FEWEST and spearman(numbers[rows], self._labels[rows]) >= 0.999:
            return f"rises and falls with {self._name!r} almost perfectly"
        return None

    def _reported(self, cells: _Cells, numbers: np.ndarray) -> bool:
        """For counted rows: whether it has a metric's name, or adds up over the row's hits."""
        assert self._shown is not None
        rows = (numbers > 0) & np.isfinite(numbers) & (self._labels > 0)
        if column_names.is_report_metric(cells.name):
            return True
        if rows.sum() < FEWEST or column_names.is_known_before(cells.name):
            return False
        # A sum over the clicks, such as their cost, doubles with the impressions or with the rate.
        inputs = np.log([self._shown[rows], self._labels[rows], np.full(rows.sum(), np.e)]).T
        slopes = np.linalg.lstsq(inputs, np.log(numbers[rows]))[0][:2]
        return bool(slopes.min() > 0.6) and (
            spearman(numbers[rows], (self._shown * self._labels)[rows]) > 0.6
        )
