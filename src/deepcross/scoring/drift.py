"""Drift: which columns of the scored rows differ from training, and the likely cause."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.cells import is_number
from deepcross.data.groups import starts_of
from deepcross.data.spelling import plain, spell
from deepcross.errors import warn
from deepcross.features import traits
from deepcross.features.anomalies import STATES
from deepcross.features.forms import Vectors
from deepcross.features.kinds.base import Column
from deepcross.features.training_range import TrainingRange, are_ids, pointed
from deepcross.scoring.objects import Cells
from deepcross.scoring.scorer import Scorer, Scores

DRIFT_ROWS = 20
"""Fewer rows than this say nothing about drift."""
LIST_ROWS, LONGEST_RUN = 50, 20
"""Up to the first, the rows may be one list. In more, a run counts again at the second length."""
MOST_OF_A_LIST, FAR = 0.9, 3
"""One list has drifted if that share of it has, and any numbers by this factor past the range."""
RISE, RISE_WITH_CAUSE = np.array([0.05, 0.08, 0.05]), 0.01
"""How far each state's share must rise. New ids are normal, and a changed spelling is not."""
ODDS, SIGMAS = 3, 4
"""Without an evident cause, the odds must triple. Any rise must exceed 4 standard errors."""
USUAL = np.array([np.inf, 0.5, np.inf])
"""Ids of which so many were new in training are transient, like a session's. Soon all are new."""
UNITS = (10, 60, 100, 1000, 3600, 10**6, 10**9)
"""Common factors between units. A sample's ratio of 900 is likely 1,000."""
WORDS = {"missing": "missing", "unseen": "unseen or rare"}
GENERAL = "Check how it is filled, or update the model with newer rows"


class Watch:
    """Monitors one input for drift. `constants` are the columns that its rows do not supply."""

    def __init__(
        self, scorer: Scorer, constants: Iterable[str] = (), list_rows: int = LIST_ROWS
    ) -> None:
        # Counts and ages grow as a matter of course, and the events have their own checks.
        self._scorer, self._constants = scorer, {*constants, *scorer.derived}
        self._list_rows = list_rows
        self._rows, self._counts = 0, np.zeros((len(scorer.columns), len(STATES)))
        self._worst = np.full(len(scorer.columns), -1.0)
        self._cells: dict[str, Cells] = {}
        """For each column, the batch with its most missing, unseen and out-of-range values."""

    def add(self, cells: Cells, scores: Scores, shared: Iterable[str] = ()) -> None:
        """`shared` names further constants."""
        self._constants.update(shared)
        self._rows += len(scores.predictions)
        self._counts += scores.anomalies
        if not isinstance(cells, Batch):  # These are all the rows.
            self._cells = dict.fromkeys(self._scorer.columns, cells)
            return
        counts = scores.anomalies.sum(axis=1)
        for at in np.flatnonzero(counts > self._worst).tolist():
            self._worst[at], name = counts[at], self._scorer.columns[at]
            if name not in self._constants:  # Keep only this column in memory.
                own = {name: cells.columns[name]}
                self._cells[name] = Batch(own, decimal_comma=cells.commas(name))

    def warn(self) -> None:
        for found in self.drifted():
            warn(found["message"])

    def drifted(self) -> list[dict[str, Any]]:
        """What `evaluate` gives as `moved`."""
        if self._rows < DRIFT_ROWS or self._constants.issuperset(self._cells):
            return []
        now, before = self._counts / self._rows, self._scorer.anomaly_rates
        risen, found = _risen(now, before, self._rows), []
        for at, column in enumerate(self._scorer.by_name.values()):
            if self._rows <= self._list_rows and "traits" not in column.state:
                risen[at, STATES.index("unseen")] = False  # A list's ids may all be new.
            if column.name in self._constants or not (risen[at].any() or _padded(column)):
                continue
            batch = self._cells[column.name].only(column.name)
            changes = self._changes(column, batch, now[at], before[at], risen[at])
            if not changes and (lost := _unpadded(column, batch)):
                changes["spelling"] = 0.0, *lost
            found += [_described(column, change, *shares) for change, shares in changes.items()]
        return found

    def _changes(
        self,
        column: Column[Any],
        batch: Batch,
        now: np.ndarray,
        before: np.ndarray,
        risen: np.ndarray,
    ) -> dict[str, tuple[float, float, str | None]]:
        """For each state that has drifted: its shares now and in training, and the cause."""
        one_list, changes = self._rows <= self._list_rows, {}
        # The rows of a list repeat its user and query, so a run of one value is one observation.
        run = min(_mean_run(batch, column.name), self._rows if one_list else LONGEST_RUN)
        # A column that has gone blank is one long run too, but then no other has such runs.
        others = (name for name in self._cells.keys() - self._constants if name != column.name)
        if not one_list and all(_mean_run(self._cells[n].only(n), n) < run / 2 for n in others):
            run = 1
        for at in np.flatnonzero(risen):
            state = STATES[at]
            always_given = state == "missing" and not before[at]
            count = self._rows if always_given or state == "out_of_range" else self._rows / run
            if not _risen(now, before, count)[at]:
                continue
            cause, evident = _cause(column, state, batch, now, before, count)
            if evident or (
                _far(now, before)[at]
                and (always_given or not one_list or _is_odd_list(column, state, batch, now[at]))
            ):
                changes[state] = now[at], before[at], cause
        if {"unseen", "out_of_range"} <= changes.keys():  # Whole numbers are counted in both.
            del changes["unseen" if changes["out_of_range"][2] else "out_of_range"]
        return changes


def has_drifted(now: np.ndarray, before: np.ndarray, rows: int) -> np.ndarray:
    """[columns, states]: whether a share is so far above training's that no cause need be known."""
    return _far(now, before) & _risen(now, before, rows) & (rows >= DRIFT_ROWS)


def _far(now: np.ndarray, before: np.ndarray) -> np.ndarray:
    far = (now - before >= RISE) & (now * (1 - before) >= ODDS * before * (1 - now))
    return far & (before < USUAL)


def _risen(now: np.ndarray, before: np.ndarray, count: float) -> np.ndarray:
    """Whether a share has risen beyond the noise of `count` independent observations."""
    rise, noise = now - before, np.sqrt(np.abs(before * (1 - before)) / max(count, 1))
    enough = rise * count > 2.5  # Two odd values are no trend.
    return enough & (rise >= RISE_WITH_CAUSE) & (rise > SIGMAS * noise)


def _mean_run(batch: Batch, name: str) -> float:
    """The mean length of the runs of equal cells in a column."""
    cells = batch.columns[name][: traits.ROWS]
    codes = (cells if is_number(cells.type) else spell(cells)).dictionary_encode("encode").indices
    return len(codes) / len(starts_of(codes.to_numpy()))


def _is_odd_list(column: Column[Any], state: str, batch: Batch, share: float) -> bool:
    """One list is no sample of a log: all its items may be new, or dearer than most."""
    if state == "unseen" or share < MOST_OF_A_LIST:
        return False
    if state == "missing" or isinstance(column.form, Vectors) or not (r := column.training_range):
        return True
    size = np.nanmedian(np.abs(column.form.read(batch)))
    return not (_holds_ids(column) or r.least / FAR <= size <= FAR * max(-r.low, r.high))


def _holds_ids(column: Column[Any]) -> bool:
    if not (column.state.get("by_value") and (r := column.training_range)):
        return False
    return are_ids(column.name, r.high - r.low, r.low, r.typical, r.high)


def _cause(
    column: Column[Any], state: str, batch: Batch, now: np.ndarray, before: np.ndarray, count: float
) -> tuple[str | None, bool]:
    """The likely cause, and whether it is evident enough to report even a small rise."""
    rise = (now - before)[STATES.index(state)]
    if (training_range := column.training_range) and state == "out_of_range":
        if isinstance(column.form, Vectors):
            return "They may come from another embedding model, or be scaled otherwise", False
        return _of_numbers(training_range, column.form.read(batch), _holds_ids(column))
    if (old := column.state.get("traits")) is None:
        return None, False
    new = traits.traits(batch, column.name, column.normaliser)
    if state == "missing":
        lost = old.get("null words", 0) - new.get("null words", 0) >= rise / 2
        return (traits.TRAITS["null words"].lost if lost else None), lost
    cells = plain(batch.columns[column.name])
    if cells.type == "double" and np.nanmax(np.abs(cells.to_numpy(False)), initial=0) > 2**53:
        return f"Its ids are floats, which lose their last digits, {traits.AS_NUMBERS}", True
    if before[0] < 1:
        # Every trait grows as fewer cells are missing, as when users' histories fill up.
        old = {key: share * (1 - now[0]) / (1 - before[0]) for key, share in old.items()}
    cause = traits.changed(old, new, rise, getattr(column.settings, "separator", None), count)
    return cause, bool(cause)


def _of_numbers(
    training_range: TrainingRange, numbers: np.ndarray, ids: bool
) -> tuple[str | None, bool]:
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    dotted = (
        training_range.thousands and pointed(sizes).sum() > training_range.outside(sizes).sum() / 2
    )
    if dotted and (sizes < 1000).all():
        return "Its unit may have changed, or else a point marks thousands, as in 1.234", True
    ratio = (
        np.median(sizes) / training_range.typical if len(sizes) and training_range.typical else 1
    )
    factor = max(ratio, 1 / ratio)
    if ids or factor < 3:  # Ids have no unit, and new ones are often larger.
        return None, False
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
    """Zero-padded ids given as numbers. They may collide with others, and so never be unseen."""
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
