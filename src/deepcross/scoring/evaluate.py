"""How good a model's probabilities are on labelled rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.source import ONCE, Data, Passes
from deepcross.errors import DeepcrossError, warn
from deepcross.metrics import PairedScoreboard, Scoreboard
from deepcross.scoring.drift import Watch
from deepcross.scoring.predict import Stream, as_trained, watched
from deepcross.scoring.scorer import Scorer

MAX_BY_VALUES = 1000


class Labelled(Stream):
    """Rows with their labels, as they were logged: `serve_as` does not apply."""

    def __init__(
        self, scorer: Scorer, data: Data, also: Sequence[str] = (), passes: Passes = ONCE
    ) -> None:
        label = str((scorer.reading or scorer.manifest.data).label)
        super().__init__(scorer, data, {}, [label, *also], passes)
        self.watch = Watch(scorer, ())
        self._labels = replace(scorer.manifest.outcomes[0], name=label)
        self._weight = self.settings.weight if self.settings.weight in self.source.columns else None
        self.columns = list(dict.fromkeys([*self.columns, *filter(None, [self._weight])]))

    def warn_if_learned(self) -> None:
        for file in self.source.own.files:
            if file.digest() in self.scorer.manifest.digests:
                warn(f"The model was trained on {file.path.name}, so these figures flatter it.")

    def facts(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | None]:
        """The labels, and the weights if there are any."""
        with as_trained(batch):
            weights = values.weights(batch, self._weight) if self._weight else None
            return self._labels.read(batch), weights

    def scored(self) -> Iterator[tuple[Batch, "Scored"]]:
        for batch, predictions in watched(self, self.watch):
            labels, weights = self.facts(batch)
            yield batch, Scored(labels, predictions[:, 0], weights)


class Scored(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None = None
    baseline: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Scored":
        parts: list[Any] = [part if part is None else part[rows] for part in self]
        return Scored(*parts)


class _Numbering:
    """Numbers a column's values from 1, in the same way in every batch. Missing is 0."""

    def __init__(self, column: str) -> None:
        self.column = column
        self.numbers: dict[str | None, int] = {None: 0}

    def __call__(self, batch: Batch) -> np.ndarray:
        cells, numbers = values.ids(batch, self.column), self.numbers
        distinct = [*cells.dictionary.to_pylist(), None]
        found = np.array([numbers.setdefault(value, len(numbers)) for value in distinct])
        return found[cells.indices.fill_null(len(cells.dictionary)).to_numpy()]


class _Figures:
    """The scoreboards of some rows: the model's, and any baseline's."""

    def __init__(self) -> None:
        self.model, self.baseline, self.paired = Scoreboard(), Scoreboard(), PairedScoreboard()

    def add(self, rows: Scored) -> None:
        self.model.add(rows.labels, rows.probabilities, rows.weights, rows.groups)
        if rows.baseline is not None:
            self.baseline.add(rows.labels, rows.baseline, rows.weights, rows.groups)
            self.paired.add(rows.labels, rows.probabilities, rows.baseline, rows.weights)

    def result(self, compared: bool) -> dict[str, Any]:
        result = self.model.figures(intervals=True)
        if compared:
            result |= {"baseline": self.baseline.figures(), "comparison": self.paired.figures()}
        return result


class _Parts:
    """The figures for each value of a column."""

    def __init__(self, column: str) -> None:
        self._values, self._each = _Numbering(column), defaultdict[int, _Figures](_Figures)

    def add(self, batch: Batch, rows: Scored) -> None:
        for number, members in _split(self._values, batch):
            self._each[number].add(rows.take(members))

    def results(self, compared: bool) -> list[dict[str, Any]]:
        values = list(self._values.numbers)
        found = [
            {"column": self._values.column, "value": values[number], **part.result(compared)}
            for number, part in self._each.items()
        ]
        return sorted(found, key=lambda part: (-part["rows"], part["value"] or ""))


def evaluate(
    scorer: Scorer,
    data: Data,
    *,
    group: str | None,
    by: str | Sequence[str] | None,
    baseline: Scorer | None,
) -> dict[str, Any]:
    if not isinstance(group, str | None):
        raise DeepcrossError(f"group is {group!r}, but must be the name of one column.")
    names: Sequence[Any] = by if isinstance(by, list | tuple) else [] if by is None else [by]
    if not all(isinstance(name, str) for name in names):
        raise DeepcrossError(f"by is {by!r}, but must be the name of a column, or a list of names.")
    if baseline and baseline.manifest.outcomes[0].name != scorer.manifest.outcomes[0].name:
        warn(
            f"The baseline predicts {baseline.manifest.outcomes[0].name!r}, but both models are "
            f"measured against {(scorer.reading or scorer.manifest.data).label!r}."
        )
    also = [*filter(None, [group, *names]), *(baseline.columns if baseline else ())]
    groups, whole = _Numbering(group) if group else None, _Figures()
    parts = [_Parts(name) for name in dict.fromkeys(names) if name]
    if groups:
        # A log without rows still reports its group AUC, as undefined.
        none = np.empty(0)
        whole.add(Scored(none, none, None, none))

    labelled = Labelled(scorer, data, also, Passes(hashed=True))
    for batch, rows in labelled.scored():
        if groups:
            # Rows without a group are split by label, and a group of one label has no AUC.
            numbers = groups(batch)
            rows = rows._replace(groups=np.where(numbers, numbers + 1, rows.labels > 0))
        if baseline:
            with as_trained(batch):
                rows = rows._replace(baseline=baseline.score(batch).predictions[:, 0])
        whole.add(rows)
        for part in parts:
            part.add(batch, rows)

    labelled.warn_if_learned()
    result = whole.result(bool(baseline)) | {"moved": labelled.watch.moved()}
    if parts:
        result["by"] = [found for part in parts for found in part.results(bool(baseline))]
    return result


def _split(parts: _Numbering, batch: Batch) -> Iterator[tuple[int, np.ndarray]]:
    """The number of each value in the batch, with the positions of its rows."""
    numbers = parts(batch)
    if len(parts.numbers) - 1 > MAX_BY_VALUES:
        raise DeepcrossError(
            f"--by takes a column of at most {MAX_BY_VALUES:,} values, but {parts.column!r} has "
            "more.\nChoose a coarser column, or pass it as --group for the AUC within its values."
        )
    order = np.argsort(numbers, kind="stable")
    present, starts = np.unique(numbers[order], return_index=True)
    return zip(present.tolist(), np.split(order, starts[1:]), strict=True)
