"""What a survey shows: the labels, each column's kind, and what looks wrong."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch, RowError
from deepcross.errors import DeepcrossError, suggest
from deepcross.features.inference import EVERY, Decision, Features, decide
from deepcross.features.profile import Profile
from deepcross.features.stages.columns import spec_of
from deepcross.features.stages.counts import smoothed
from deepcross.features.stages.words import words_of
from deepcross.metrics import Scoreboard
from deepcross.prepare.matches import choose_matches
from deepcross.prepare.scan import Survey
from deepcross.prepare.selection import out_of_fold
from deepcross.recipe import Recipe
from deepcross.scoring.outcomes import Outcome
from deepcross.settings import DataSettings
from deepcross.threads import mapped

LEAK_AUC = 0.98
LEAK_ROWS = 3000
EXTREME_RATE = 0.005


@dataclass(frozen=True)
class Findings:
    outcomes: list[Outcome]
    decisions: list[Decision]
    specs: dict[str, Any]
    """Those of the encoder's stages."""
    warnings: list[str]

    @property
    def matches(self) -> list[list[str]]:
        return [match["columns"] for match in self.specs["matches"]]


def examine(
    survey: Survey,
    names: list[str],
    features: Features,
    data: DataSettings,
    matches: list[list[str]] | None,
    recipe: Recipe,
) -> Findings:
    """`matches` are those of the settings."""
    labels = survey.labels.resolve(data.positive, skip=data.bad_rows == "skip")
    sample = survey.sample()
    try:
        clicks = labels.read(sample)
    except RowError as error:
        sample = sample.without(error.rows)
        clicks = labels.read(sample)
    decisions = decide(sample, names, features, data, recipe.min_count(survey.rows))
    compared, decisions = choose_matches(
        sample,
        clicks[:, None],
        np.ones(len(clicks)),
        decisions,
        matches if recipe.rules > 1 else [],
    )
    warnings = [decision.warning for decision in decisions if decision.warning]
    warnings += [
        f"features.{name} is set to be ignored, but there is no such column. {suggest(name, names)}"
        for name in features
        if name not in (*names, EVERY, data.label, data.weight)
    ]
    used = [d.column.name for d in decisions if d.column.settings.kind != "ignore"]
    if not used:
        reasons = "; ".join(f"{d.column.name!r} is {d.reason}" for d in decisions[:5])
        raise DeepcrossError(
            f"There is no column to learn from: {reasons or 'the label is the only one'}.\n"
            "Add columns, or name the kind of one with --set features.NAME.kind=KIND."
        )
    columns = [decision.column for decision in decisions]
    words = words_of(columns) if recipe.rules > 1 else []
    return Findings(
        [Outcome(**vars(labels))],
        decisions,
        {"columns": spec_of(columns), "words": words, "matches": compared},
        [*warnings, *_leaks(sample, clicks, used), *_extreme(clicks)],
    )


def _leaks(sample: Batch, clicks: np.ndarray, names: list[str]) -> list[str]:
    # AUC does not depend on the classes' shares, so a few rows of each will do.
    classes = [np.flatnonzero(clicks == label)[:LEAK_ROWS] for label in (0, 1)]
    if min(map(len, classes)) < 10:
        return []
    rows = np.sort(np.concatenate(classes))
    sample, clicks = sample.take(rows), clicks[rows]
    return [
        f"Column {name!r} predicts the label almost perfectly by itself (AUC {auc:.3f}). If it is "
        f"known only after the click, pass --set features.{name}.kind=ignore."
        for name, auc in zip(names, mapped(partial(_auc_alone, sample, clicks), names), strict=True)
        if auc >= LEAK_AUC
    ]


def _auc_alone(sample: Batch, clicks: np.ndarray, name: str) -> float:
    """The better of two AUCs: by the out-of-fold click rate of its values, and of its ranges."""
    profile = Profile.of(sample, name)
    if profile.is_list:
        return 0.5
    sample = profile.sample
    ids = values.ids(sample, name).indices.fill_null(-1).to_numpy()
    numbers = values.try_numbers(sample, name)[0]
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


def _extreme(clicks: np.ndarray) -> list[str]:
    rate = clicks.mean()
    if rate < EXTREME_RATE:
        return [
            f"Only about {rate:.2%} of the rows are clicks. On a large log, --set "
            "training.keep_negatives=0.1 trains faster, and the scores are corrected for it."
        ]
    if rate > 1 - 4 * EXTREME_RATE:
        return [
            f"About {rate:.1%} of the rows are clicks. If the other value is the click, set "
            "data.positive."
        ]
    return []
