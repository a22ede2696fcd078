"""Columns that give a label away, as a watch time gives away a click."""

from collections.abc import Sequence

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.labels import class_of
from deepcross.features.profile import Profile
from deepcross.features.stages.counts import smoothed
from deepcross.metrics import Scoreboard
from deepcross.prepare.regression import out_of_fold
from deepcross.runtime.progress import tracked
from deepcross.runtime.threads import mapped
from deepcross.scoring.outcomes import Outcome

LEAK_AUC, OUTCOME_AUC = 0.98, 0.93
"""What any column must reach by itself to be suspect, and one that could be an outcome."""
ROWS = 3000
"""Of each class. No test here depends on the classes' shares, so a few rows will do."""
FEWEST, TIMES = 20, 50
"""One thing follows another if, in so many rows, it is this many times as common with it."""


def leaks(
    sample: Batch, labels: np.ndarray, outcomes: Sequence[Outcome], names: Sequence[str]
) -> list[str]:
    """A warning for each of the columns `names` that may be known only after the event."""
    # An amount is split into its large values and the rest.
    highs = [
        own > (np.nanmedian(own) if outcome.kind == "amount" and np.nanmax(own, initial=0) else 0)
        for outcome, own in zip(outcomes, labels.T, strict=True)
    ]
    classes = [
        [np.flatnonzero(~np.isnan(own) & (high == side))[:ROWS] for side in (False, True)]
        for own, high in zip(labels.T, highs, strict=True)
    ]
    rows = np.unique(np.concatenate([side for pair in classes for side in pair]))
    sample, first = sample.take(rows), np.isin(rows, np.concatenate(classes[0]))

    def warning(name: str) -> str | None:
        profile = Profile.of(sample, name)
        if profile.is_list:
            return None
        numbers = values.try_numbers(profile.sample, name)[0]
        ids = values.ids(profile.sample, name).indices.fill_null(-1).to_numpy()
        kind, present = _as_outcome(profile, numbers)
        remedy = _remedy(name, kind)
        if min(map(len, classes[0])) >= 10:
            auc = _auc_alone(ids[first], numbers[first], highs[0][rows][first].astype(np.float32))
            if auc >= (OUTCOME_AUC if kind == "amount" and profile.whole else LEAK_AUC):
                return (
                    f"Column {name!r} predicts the label almost perfectly by itself "
                    f"(AUC {auc:.3f}). {remedy}"
                )
        for outcome, pair in zip(outcomes, classes, strict=True) if kind else ():
            low, high = (present[np.searchsorted(rows, side)] for side in pair)
            if _follows(high, low) or (kind == "binary" and _follows(~low, ~high)):
                return (
                    f"Column {name!r} looks like another outcome of the same event: of it and "
                    f"{outcome.name!r}, one hardly ever comes without the other. {remedy}"
                )
        return None

    each = tracked(mapped(warning, names), "looking for leaks", len(names))
    return [found for found in each if found]


def _remedy(name: str, kind: str | None) -> str:
    ignore = f"If it is known only after the click, pass --set features.{name}.kind=ignore."
    setting = f" --set data.outcomes.{name}.kind=amount" if kind == "amount" else ""
    return f"{ignore} To predict it too, pass --label {name}{setting}." if kind else ignore


def _as_outcome(profile: Profile, numbers: np.ndarray) -> tuple[str | None, np.ndarray]:
    """The kind of outcome that the column could be, and in which rows it would have happened."""
    if len(profile.distinct) <= 4:
        words = values.ids(profile.sample, profile.name).dictionary_decode().to_pylist()
        meanings = np.array([word and class_of(word) for word in words], object)
        if set(meanings) <= {"0", "1", None}:
            return "binary", meanings == "1"
    if len(profile.numbers) and not profile.wordy and profile.numbers.min() >= 0:
        return "amount", numbers > 0
    return None, np.zeros(len(numbers), bool)


def _follows(among: np.ndarray, elsewhere: np.ndarray) -> bool:
    """Whether something is true in some rows of one class, and in hardly any of the other."""
    if not (len(among) and len(elsewhere)):
        return False
    expected = among.mean() * len(elsewhere)
    return bool(min(among.sum(), expected) >= FEWEST and elsewhere.sum() * TIMES <= expected)


def _auc_alone(ids: np.ndarray, numbers: np.ndarray, clicks: np.ndarray) -> float:
    """The better of two AUCs: by the out-of-fold click rate of its values, and of its ranges."""
    ranks = np.unique(numbers, return_inverse=True)[1]
    ranges = np.where(
        np.isnan(numbers), -1, ranks * min(50, len(clicks) // 10) // (ranks.max() + 1)
    )
    aucs = []
    for groups in (ids, ranges):
        board = Scoreboard()
        board.add(clicks, smoothed(*out_of_fold(groups, clicks), float(clicks.mean()), 1.0))
        aucs.append(board.figures()["auc"])
    return max(aucs)
