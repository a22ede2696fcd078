"""Type inference: the kind of each column, from the user's settings and a sample of the rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from deepcross.data.batch import Batch, RowError
from deepcross.data.times import looks_like_times, resembles_times
from deepcross.errors import DeepcrossError, suggest
from deepcross.features.kinds import KINDS
from deepcross.features.kinds.base import Column, ColumnSettings
from deepcross.features.lookalikes import lookalike
from deepcross.features.profile import Guess, Profile
from deepcross.runtime.progress import tracked
from deepcross.runtime.threads import mapped
from deepcross.settings import DataSettings
from deepcross.settings.assignments import set_option
from deepcross.settings.base import Features

EVERY = "*"
"""Settings under this name go to every column whose kind has them."""
CONSTANTS = ("serve_as", "rank_as")
"""The settings that stand for a column whose value is not known yet."""
COUNTED = ("categorical", "numeric")
"""The kinds that get count features, which describe values too rare to embed."""
WIDE = 100
"""So many columns are counted in the progress. Fewer are quick, and part of the caller's stage."""


@dataclass(frozen=True)
class Decision:
    column: Column[Any]
    reason: str
    warning: str | None
    spare: bool = False
    """Whether it is left out only for being different in every row."""


def column_settings(name: str, values: Mapping[str, Any]) -> ColumnSettings:
    kind = values["kind"]
    if not isinstance(kind, str) or kind not in KINDS:
        hint = suggest(str(kind), KINDS)
        raise DeepcrossError(f"features.{name}.kind is {kind!r}, which is no kind. {hint}")
    for key in values.keys() - KINDS[kind].Settings.model_fields.keys():
        if others := [other for other in KINDS if key in KINDS[other].Settings.model_fields]:
            raise DeepcrossError(
                f"features.{name}.{key} does not apply to a column of kind {kind}, only to "
                f"{', '.join(others)}.\nRemove it, or set features.{name}.kind."
            )
    return KINDS[kind].Settings.parse(values, f"features.{name}")


def check_features(features: Features) -> None:
    """Validate the `features` section as far as possible before any data is read."""
    keys = {key for kind in KINDS.values() for key in kind.Settings.model_fields}
    for name, values in features.items():
        if name == EVERY and (fixed := sorted(values.keys() & {"kind", "shares", *CONSTANTS})):
            raise DeepcrossError(
                f"features.{EVERY}.{fixed[0]} cannot be set for all columns.\nName the column."
            )
        if "kind" in values:
            column_settings(name, values)
        elif unknown := sorted(values.keys() - keys):
            hint = suggest(unknown[0], sorted(keys))
            raise DeepcrossError(f"There is no setting features.{name}.{unknown[0]}. {hint}")
        else:
            for part in [{k: v} for k, v in values.items()] if name == EVERY else [values]:
                _kinds_accepting(name, part)


def _kinds_accepting(name: str, given: Mapping[str, Any]) -> list[str]:
    """The kinds that take the given settings. If none does, the last one's error is raised."""
    kinds, failure = [], None
    for kind in KINDS:
        if given.keys() <= KINDS[kind].Settings.model_fields.keys():
            # `shares` is required of a sequence, but cannot be set under `*`.
            rest = {"shares": name} if name == EVERY and kind == "sequence" else {}
            try:
                kinds.append(column_settings(name, {"kind": kind, **rest, **given}).kind)
            except DeepcrossError as error:
                failure = error
    if not kinds:
        raise failure or DeepcrossError(
            f"No kind of column has all of the settings {', '.join(given)}.\n"
            f"Remove one from features.{name}."
        )
    return kinds


def decide(
    sample: Batch,
    names: list[str],
    features: Features,
    data: DataSettings,
    min_count: int | None = None,
) -> list[Decision]:
    """A fitted column for each of `names`, ignored ones included.

    `min_count` is the default for the `COUNTED` kinds.
    """
    shared = {str(given["shares"]): name for name, given in features.items() if "shares" in given}

    def decided(name: str) -> Decision:
        profile, given = Profile.of(sample, name), features.get(name, {})
        if "kind" in given:
            kind, guess = given["kind"], Guess("set by you", KINDS[given["kind"]].implied(profile))
        elif shared.get(name, name) != name:
            kind, guess = "categorical", Guess(f"its ids are shared with {shared[name]!r}")
        elif name not in features and data.unlisted == "ignore":
            kind, guess = "ignore", Guess("not listed in features")
        elif name == data.time:
            kind, guess = "time", Guess("named by data.time")
        else:
            kind, guess = _recognise(profile, given)
        shared_by_kind = {
            k: v
            for k, v in features.get(EVERY, {}).items()
            if k in KINDS[kind].Settings.model_fields
        }
        if min_count and kind in COUNTED:
            shared_by_kind.setdefault("min_count", min_count)
        settings = column_settings(
            name, {"kind": kind, **guess.settings, **shared_by_kind, **given}
        )
        state = KINDS[kind].fit(profile, settings, data.timezone)
        column = KINDS[kind](name, settings, state)
        unread = not given and data.unlisted != "ignore" and _unread_times(kind, profile)
        doubts = [*(_check_constant(column, profile, key) for key in CONSTANTS), unread]
        warning = next(filter(None, doubts), None) or guess.warning or column.doubt(profile)
        return Decision(column, guess.reason, warning, guess.spare)

    each = mapped(decided, names)
    if len(names) >= WIDE:
        each = tracked(each, "examining the columns", len(names))
    decisions = dict(zip(names, each, strict=True))
    for owner, name in shared.items():
        if owner not in decisions or decisions[owner].column.settings.kind != "categorical":
            raise DeepcrossError(
                f"features.{name}.shares is {owner!r}, but must name a categorical column."
            )
    return list(decisions.values())


def _recognise(profile: Profile, given: Mapping[str, Any]) -> tuple[str, Guess]:
    """The one kind that has all the given settings, or else the first to recognise the column."""
    fitting = [kind for kind in _kinds_accepting(profile.name, given) if kind != "ignore"]
    if len(fitting) == 1:
        return fitting[0], Guess("implied by its settings", KINDS[fitting[0]].implied(profile))
    if guess := lookalike(profile):
        return "categorical", guess
    return next((name, guess) for name in KINDS if (guess := KINDS[name].recognise(profile)))


def _unread_times(kind: str, profile: Profile) -> str | None:
    if kind in ("time", "numeric", "vector") or not resembles_times(cells := profile.head.filled):
        return None
    if looks_like_times(Batch({profile.name: cells}), profile.name):  # Its distinct values do.
        return (
            f"Column {profile.name!r} holds times, but also text in too many rows, so it is not "
            "read as times. To change that, leave those cells empty."
        )
    return (
        f"Column {profile.name!r} holds {cells[0].as_py()!r}, which looks like a time but is not "
        "read as one. Write it as 2024-03-05 14:00, or give its strptime pattern with "
        f"{set_option(f'features.{profile.name}.format', 'PATTERN')}."
    )


def _check_constant(column: Column[Any], profile: Profile, key: str) -> str | None:
    """Refuse a constant that the column cannot read, and warn of one that it never holds."""
    name, value = column.name, getattr(column.settings, key)
    if value is None:
        return None
    row = Batch({name: pa.array([value])})
    try:
        column.form.read(row)
    except RowError:
        raise DeepcrossError(
            f"features.{name}.{key} is {value!r}, which a column of kind "
            f"{column.settings.kind} cannot hold.\nGive one of the column's values."
        ) from None
    unseen = set(Profile(row, name).cells.to_pylist()) - set(profile.distinct.to_pylist())
    if unseen and column.settings.kind == "categorical":
        return (
            f"features.{name}.{key} is {value!r}, which no sampled row holds, so it is scored "
            "as an unseen value. Give one of the column's values."
        )
    return None
