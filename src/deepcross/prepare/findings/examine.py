"""Decisions from the scan's sample: the outcomes, the columns, the time, leaks and the split."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deepcross.errors import DeepcrossError, suggest
from deepcross.features.inference import EVERY, Decision, decide
from deepcross.features.stages.columns import spec_of
from deepcross.features.stages.words import words_of
from deepcross.prepare.events.columns import EventColumns, event_columns
from deepcross.prepare.findings.blanks import resolve_blanks
from deepcross.prepare.findings.clock import Clock, noticed, without_schedules
from deepcross.prepare.findings.dated import with_dated
from deepcross.prepare.findings.holdout import choose_split
from deepcross.prepare.findings.leakage import without_leaks
from deepcross.prepare.findings.lists import guesses, is_graded, likely_group, positions
from deepcross.prepare.findings.phrases import with_categories
from deepcross.prepare.findings.sample import Sample
from deepcross.prepare.log import Log
from deepcross.prepare.scan import Survey
from deepcross.prepare.split import Split
from deepcross.prepare.targets import as_bernoulli
from deepcross.scoring.outcomes import Outcome, is_plain, observed
from deepcross.settings import DataSettings
from deepcross.settings.recipe import Recipe

EXTREME_RATE = 0.005


@dataclass(frozen=True)
class Findings:
    outcomes: list[Outcome]
    decisions: list[Decision]
    specs: dict[str, Any]
    """Those of the encoder's stages."""
    warnings: list[str]
    clock: Clock
    split: Split
    events: EventColumns
    leaks: list[str]
    """The columns that were left out for leaking a label."""
    guesses: list[str]

    @property
    def matches(self) -> list[list[str]]:
        return [match["columns"] for match in self.specs["matches"]]

    @property
    def notes(self) -> list[str]:
        """What was guessed beside the kinds, for the user."""
        matched = [f"matching {first!r} with {second!r}" for first, second in self.matches]
        return [*filter(None, [self.clock.note]), *self.guesses, *self.events.notes, *matched]


def examine(
    log: Log,
    survey: Survey,
    recipe: Recipe,
    *,
    matches: list[list[str]] | None,
    valid: Survey | None = None,
) -> Findings:
    """`matches` are those of the settings. Without `valid` rows, some are held out."""
    names, features, data = log.candidates(), log.features, log.settings
    outcomes, tops, group = _outcomes(survey, data), positions(log), likely_group(log)
    features = {**features, **{name: {"rank_as": str(top)} for name, top in tops.items()}}
    train, least = Sample.of(survey, outcomes), recipe.min_count(survey.impressions)
    if np.isnan(train.seen.labels[:, 0]).all():  # There is nothing to examine.
        log.check("reading labels", lambda batch: observed(train.outcomes, batch, data))
        raise DeepcrossError(
            f"The label {data.label!r} is blank in nearly every row.\nGive data with labelled rows."
        )
    inferred = without_schedules(decide(train.rows, names, features, data, least), features, data)
    clock = noticed(train.rows, inferred, data)
    train = replace(train, time=clock.name)
    given = Sample.of(valid, outcomes, clock.name) if valid else None
    decisions, leaks = without_leaks(train, inferred, features)
    outcomes = resolve_blanks(train)
    split, warnings = choose_split(train, given, [d.column for d in decisions], survey.seed)
    if split.gaps:  # Lost labels can hide a leak.
        train.seen.labels[split.incomplete(train.places, len(outcomes))] = np.nan
        decisions, leaks = without_leaks(train, inferred, features)
    later = None if split.rows else given
    decisions = with_dated(train, later, split, decisions, features, least, group)
    metadata, events = train.metadata(), event_columns(train, decisions, split, least)
    compared, decisions = events.matched(*as_bernoulli(metadata), matches)
    matched = [name for match in compared for name in match["columns"]]
    decisions = with_categories(log, train.rows, metadata, decisions, matched, least)
    warnings += [decision.warning for decision in decisions if decision.warning]
    warnings += [
        f"features.{name} is set to be ignored, but there is no such column. {suggest(name, names)}"
        for name, given in features.items()
        if name not in (*names, EVERY, *data.reserved) and not given.get("optional")
        if not data.is_event_feature(name)
    ]
    if all(d.column.settings.kind == "ignore" for d in decisions):
        reasons = "; ".join(f"{d.column.name!r} is {d.reason}" for d in decisions[:5])
        raise DeepcrossError(
            f"There is no column to learn from: {reasons or 'the label is the only one'}.\n"
            "Add columns, or name the kind of one with --set features.NAME.kind=KIND."
        )
    columns = [decision.column for decision in decisions]
    return Findings(
        outcomes,
        decisions,
        {"columns": spec_of(columns), "words": words_of(columns), "matches": compared},
        [*warnings, *_extreme_rate(outcomes, metadata, data)],
        clock,
        split,
        events,
        leaks,
        guesses(group, tops, outcomes, data),
    )


def _outcomes(survey: Survey, data: DataSettings) -> list[Outcome]:
    graded, names = {c.name for c in survey.labels if is_graded(c, data)}, list(data.labels)
    counters = {counter.name: counter for counter in survey.labels if counter.name not in graded}
    return [
        Outcome(
            **vars(counters[name].resolve(given.positive, skip=data.bad_rows == "skip"))
            if name in counters
            else {"name": name, "positive": "1", "negative": "0"},
            kind="amount" if name in graded else given.kind,
            after=None if given.after is None else names.index(given.after),
        )
        for name, given in data.labels.items()
    ]


def _extreme_rate(outcomes: list[Outcome], metadata: np.ndarray, data: DataSettings) -> list[str]:
    if not is_plain(outcomes) or data.impressions:
        return []
    rate, name = np.nanmean(metadata["labels"]), outcomes[0].name
    if rate < EXTREME_RATE:
        return [
            f"Only about {rate:.2%} of the rows have {name!r}. On a large log, --set "
            "training.keep_negatives=0.1 trains faster, and the scores are corrected for it."
        ]
    if rate > 1 - 4 * EXTREME_RATE:
        return [
            f"About {rate:.1%} of the rows have {name!r}. If its other value is the positive "
            "class, set data.positive."
        ]
    return []
