"""Which columns of the rows that are scored have moved since training, and the likely cause."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.cells import is_number
from deepcross.data.spelling import plain
from deepcross.errors import warn
from deepcross.features import traits
from deepcross.features.forms import Vectors
from deepcross.features.kinds.base import Column
from deepcross.features.training_range import TrainingRange, pointed
from deepcross.features.unfamiliar import STATES
from deepcross.scoring.objects import Cells
from deepcross.scoring.scorer import Scorer, Scores

DRIFT_ROWS = 20
"""Fewer rows than this say nothing about drift."""
RISE, RISE_WITH_CAUSE = np.array([0.05, 0.08, 0.05]), 0.01
"""How far each state's share must rise. New ids are normal, and a changed spelling is not."""
ODDS, SIGMAS = 3, 4
"""Without a cause, the odds must grow so many times. Either way, the rise must pass the noise."""
UNITS = (10, 60, 100, 1000, 3600, 10**6, 10**9)
"""The usual factors between units. A sample's ratio of 900 is likely 1,000."""
WORDS = {"missing": "missing", "unseen": "unseen or rare"}
GENERAL = "Check how it is filled, or update the model with newer rows"


class Watch:
    """Follows the scores of one input. `constants` are the columns that its rows do not give."""

    def __init__(self, scorer: Scorer, constants: Iterable[str] = ()) -> None:
        # Counts and ages grow as a matter of course, and the events have their own checks.
        self._scorer, self._constants = scorer, {*constants, *scorer.derived}
        self._rows, self._counts = 0, np.zeros((len(scorer.columns), len(STATES)))
        self._worst = np.full(len(scorer.columns), -1.0)
        self._cells: dict[int, Cells] = {}
        """For each column, the batch in which it was least familiar."""

    def add(self, cells: Cells, scores: Scores, shared: Iterable[str] = ()) -> None:
        """`shared` names further constants."""
        self._constants.update(shared)
        self._rows += len(scores.predictions)
        self._counts += scores.unfamiliar
        if self._constants.issuperset(self._scorer.columns):
            return
        counts = scores.unfamiliar.sum(axis=1)
        for at in np.flatnonzero(counts > self._worst).tolist():
            self._worst[at], self._cells[at] = counts[at], cells
            if isinstance(cells, Batch):  # The rest of the batch is let go.
                name = self._scorer.columns[at]
                own = {name: cells.columns[name]} if name not in self._constants else {}
                self._cells[at] = Batch(own, decimal_comma=cells.commas(name))

    def warn(self) -> None:
        for found in self.moved():
            warn(found["message"])

    def moved(self) -> list[dict[str, Any]]:
        """What `evaluate` gives under that name."""
        if self._rows < DRIFT_ROWS or not self._cells:
            return []
        now, before = self._counts / self._rows, self._scorer.unfamiliar
        risen, far, found = (
            _risen(now, before, self._rows),
            has_drifted(now, before, self._rows),
            [],
        )
        for at, column in enumerate(self._scorer.by_name.values()):
            if column.name in self._constants or not (risen[at].any() or _padded(column)):
                continue
            batch, changes = self._batch(at), {}
            for state in np.flatnonzero(risen[at]):
                cause, sure = _cause(column, STATES[state], batch, (now - before)[at, state])
                if far[at, state] or sure:
                    changes[STATES[state]] = now[at, state], before[at, state], cause
            if {"unseen", "out_of_range"} <= changes.keys():  # Whole numbers, which moved once.
                del changes["unseen" if changes["out_of_range"][2] else "out_of_range"]
            if not changes and (lost := _unpadded(column, batch)):
                changes["spelling"] = 0.0, *lost
            found += [_described(column, change, *metadata) for change, metadata in changes.items()]
        return found

    def _batch(self, at: int) -> Batch:
        name, cells = self._scorer.columns[at], self._cells[at]
        return cells if isinstance(cells, Batch) else cells.only(name)


def has_drifted(now: np.ndarray, before: np.ndarray, rows: int) -> np.ndarray:
    """[columns, states]: whether a share is so far above training's that no cause need be known."""
    grown = (now - before >= RISE) & (now * (1 - before) >= ODDS * before * (1 - now))
    return grown & _risen(now, before, rows)


def _risen(now: np.ndarray, before: np.ndarray, rows: int) -> np.ndarray:
    rise, noise = now - before, np.sqrt(np.abs(before * (1 - before)) / max(rows, 1))
    enough = (rise * rows > 2.5) & (rows >= DRIFT_ROWS)  # Two odd rows are no trend.
    return enough & (rise >= RISE_WITH_CAUSE) & (rise > SIGMAS * noise)


def _cause(column: Column[Any], state: str, batch: Batch, rise: float) -> tuple[str | None, bool]:
    """The likely cause, and whether it is evident enough to tell of even a small rise."""
    if (training_range := column.training_range) and state != "missing":
        if isinstance(column.form, Vectors):
            return "They may come from another embedding model, or be scaled otherwise", False
        return _of_numbers(training_range, column.form.read(batch))
    if column.form.blank.dtype != object:
        return None, False
    before, now = column.state.get("traits"), traits.traits(batch, column.name, column.normaliser)
    if state == "missing":
        if before is None:
            return "A word of training's for no value, such as \\N, may now be a real null", False
        lost = before.get("null words", 0) - now.get("null words", 0) >= rise / 2
        return (traits.TRAITS["null words"].lost if lost else None), lost
    cells = plain(batch.columns[column.name])
    if cells.type == "double" and np.nanmax(np.abs(cells.to_numpy(False)), initial=0) > 2**53:
        return f"Its ids are floats, which lose their last digits, {traits.AS_NUMBERS}", True
    if cause := traits.changed(before, now, rise, getattr(column.settings, "separator", None)):
        return cause, True
    return (traits.guessed(now) if before is None else None), False


def _of_numbers(training_range: TrainingRange, numbers: np.ndarray) -> tuple[str | None, bool]:
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    dotted = (
        training_range.thousands and pointed(sizes).sum() > training_range.outside(sizes).sum() / 2
    )
    if dotted and (sizes < 1000).all():
        return "Its unit may have changed, or else a point marks thousands, as in 1.234", True
    ratio = (
        np.median(sizes) / training_range.typical if len(sizes) and training_range.typical else 1
    )
    if 1 / 3 < ratio < 3:
        return None, False
    factor = max(ratio, 1 / ratio)
    times = _rounded(next((unit for unit in UNITS if 0.75 < factor / unit < 1.3), factor), 2)
    way = "larger" if ratio > 1 else "smaller"
    return f"Its numbers are about {times} times {way}, so its unit may have changed", False


def _rounded(number: float, digits: int) -> str:
    return f"{float(f'{number:.{digits}g}'):,.12g}"


def _padded(column: Column[Any]) -> dict[str, float]:
    """The traits of training's ids that a number cannot have."""
    before = column.state.get("traits") or {}
    return {key: before[key] for key in ("leading zeros", "trailing zeros") if key in before}


def _unpadded(column: Column[Any], batch: Batch) -> tuple[float, str | None] | None:
    """Such ids, given as numbers, may be hashed or equal other ids, and so never be unseen."""
    if is_number(batch.columns[column.name].type):
        for key, share in _padded(column).items():
            if share * len(batch) >= 3:
                return share, traits.TRAITS[key].lost
    return None


def _described(
    column: Column[Any], change: str, share: float, before: float, cause: str | None
) -> dict[str, Any]:
    if change == "spelling":
        fact = f"is given as numbers, but in {before:.0%} of training's rows it was not one"
    elif change == "out_of_range" and isinstance(column.form, Vectors):
        fact = f"has vectors unlike those of training in {share:.0%} of the rows"
    elif training_range := column.training_range if change == "out_of_range" else None:
        span = f"about {_rounded(training_range.low, 4)} to {_rounded(training_range.high, 4)}"
        fact = f"is unlike its range in training, {span}, in {share:.0%} of the rows"
    else:
        fact = f"is {WORDS[change]} in {share:.0%} of the rows, against {before:.0%} in training"
    return {
        "column": column.name,
        "change": change,
        "share": float(share),
        "share_in_training": float(before),
        "cause": cause,
        "message": f"Column {column.name!r} {fact}. {cause or GENERAL}.",
    }
