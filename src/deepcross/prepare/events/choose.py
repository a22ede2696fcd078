"""Which event features a new model gets: those that are listed, or those that pay on a sample."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from deepcross.derive.coverage import Coverage
from deepcross.derive.spec import EventsSpec, TableSpec
from deepcross.derive.tables import EventTable
from deepcross.errors import DeepcrossError, choices, listed, suggest
from deepcross.features.forms import HOUR
from deepcross.features.inference import decide
from deepcross.features.kinds.base import Column
from deepcross.prepare.events import profile
from deepcross.prepare.events.candidates import Columns, half_lives
from deepcross.prepare.events.sample import Rows
from deepcross.prepare.events.trial import Trial
from deepcross.prepare.log import Log
from deepcross.runtime.progress import begin
from deepcross.scoring.outcomes import Outcome
from deepcross.settings import DataSettings
from deepcross.settings.durations import seconds_in, spelt
from deepcross.settings.events import EventFeature, EventSettings

MOST_OWN_COLUMNS = 40
"""How many of the columns that only the events have are looked at."""
LABEL_DELAY = 60
"""A label is not known at the moment of its impression."""


def choose_events(
    log: Log, rows: Rows, outcomes: Sequence[Outcome]
) -> tuple[EventsSpec | None, list[str]]:
    """The features, if any, and what was inferred of each table."""
    begin("trying event features")
    trial, specs, keys = (
        Trial(rows, map(rows.booster, range(len(outcomes)))),
        list[TableSpec](),
        dict[str, list[str]](),
    )
    for name, given in (log.settings.events or {}).items():
        if given.features == []:
            continue
        if name not in log.events.given:
            raise DeepcrossError(
                f"data.events.{name} has no data.\nGive it with --events {shlex.quote(name)}=DATA."
            )
        table = log.events.given[name]
        spec, columns = _profiled(table, given, log, rows, outcomes)
        specs.append(spec)
        if columns:
            keys[name] = list(dict.fromkeys(part for key in columns.keys for part in key))
            trial.add(spec, table.parsed(spec))
    chosen, tables, notes = trial.select(), [], []
    for spec in specs:
        said = [f"Taking {spec.time.name!r} for the time of the events {spec.name!r}"]
        said += [f"They count after {spelt(spec.delay)}"] if spec.delay else []
        said += [f"Each covers a period of {spelt(spec.period)}"] if spec.period > 1 else []
        if spec.name in keys:
            tried, spec = len(spec.features), spec.with_features(chosen[spec.name])
            said.append(f"Their keys are {listed(keys[spec.name], 12)}")
            said.append(
                f"Tried {tried} event features and kept {len(spec.features) or 'none'}: to be "
                "kept, one must lower the loss on held-out rows"
            )
            if not spec.labels and (lost := trial.unmatched(spec.name)):
                log.warn(
                    f"No sampled row has an earlier event in {spec.name!r} with its "
                    f"{listed(lost, 3)}. Check that both spell their ids alike."
                )
        notes.append(f"{'. '.join(said)}.")
        tables += [spec] if spec.features else []
    return EventsSpec(time=rows.time, tables=tables) if tables else None, notes


def _profiled(
    table: EventTable, given: EventSettings, log: Log, rows: Rows, outcomes: Sequence[Outcome]
) -> tuple[TableSpec, Columns | None]:
    """A spec with all the features to try, and what its columns serve as unless they are listed."""
    data, present = log.settings, table.source.columns
    time = profile.time_column(table, given, rows.time)
    labels = [name for name in [*data.labels, data.impressions] if name in present]
    if given.features:
        names = _named(given.features, table, log)
    else:
        names = _usable(table, time.name, log, rows, bool(labels))
    sample = profile.newest(table, time, list(dict.fromkeys([*names, *labels])), rows.end)
    spec = profile.label_spec(table.name, time, sample, outcomes, data)
    unknown = [name for name in names if name not in {*rows.columns, *labels}]
    own = decide(sample, unknown, {}, DataSettings(timezone=data.timezone))
    kinds: dict[str, Column[Any]] = {n: rows.columns[n] for n in names if n in rows.columns}
    kinds |= {d.column.name: d.column for d in own if d.column.settings.kind != "ignore"}
    if given.features:
        columns, spec = None, _with_listed(spec, given.features, kinds)
    else:
        hashes = {name: rows.hashes(name) for name in kinds if name in rows.keys}
        transient = [name for name in hashes if labels and rows.is_transient(name)]
        columns = Columns.of(sample, kinds, hashes, transient)
        if not columns.keys:
            raise DeepcrossError(
                f"{table.origin} shares no id column with {log.source.name}, so no row has events "
                f"of its own. Its columns are {listed(table.source.own.columns, 12)}.\n"
                f"Name an id as the log does, and do not ignore it. {choices(rows.keys)}"
            )
        spec = spec.model_copy(update={"numbers": columns.numbers})
        spec = spec.with_features(columns.every_feature(spec, ["1m"]))
    parsed = table.parsed(spec)
    scale = profile.scale_of(parsed, time, rows.end)
    period = profile.period_of(scale.resolution, profile.resolution(rows.time, rows.times))
    if columns:
        spec = spec.with_features(columns.every_feature(spec, half_lives(scale.span, period)))
    longest = max(seconds_in(feature.half_life or "") or 0 for feature in spec.features)
    inferred = {
        "delay": LABEL_DELAY if spec.labels else 0,
        "forget_after": max(scale.span, 10 * longest, HOUR),
        "max_age": max(4 * max(scale.longest_gap, period), min(scale.span, rows.span) / 10, HOUR),
    }
    lengths = {key: given.seconds(key, length) for key, length in inferred.items()}
    spec = spec.with_features(spec.features, **lengths, period=period, start=scale.start)
    Coverage(spec, parsed.lowest, parsed.highest).check(rows.times)
    return spec, columns


def _usable(table: EventTable, time: str, log: Log, rows: Rows, labelled: bool) -> list[str]:
    """The columns that features may be made from. The user's and the model's ignored ones are not.

    A log's own past has only the columns that the model uses, since a served log has no others.
    """
    present = [name for name in table.source.columns if name != time]
    shared = [name for name in present if name in rows.columns]
    ignored = {name for name, given in log.features.items() if given.get("kind") == "ignore"}
    taken = {*log.source.columns, *ignored} | {n for step in table.source.steps for n in step.names}
    own = [name for name in present if name not in taken and not labelled]
    return [*shared, *own[:MOST_OWN_COLUMNS]]


def _named(features: Sequence[EventFeature], table: EventTable, log: Log) -> list[str]:
    names = [n for feature in features for n in [*feature.by, feature.of, feature.where] if n]
    for name in (name for name in names if name not in table.source.columns):
        raise DeepcrossError(
            f"data.events.{table.name}.features names {name!r}, which is no column of "
            f"{table.origin}. {suggest(name, table.source.columns)}"
        )
    return list(dict.fromkeys(names))


def _with_listed(
    spec: TableSpec, features: Sequence[EventFeature], kinds: Mapping[str, Column[Any]]
) -> TableSpec:
    for feature in features:
        if feature.stat == "rate" and feature.of not in spec.priors:
            raise DeepcrossError(
                f"data.events.{spec.name}.features has a rate of {feature.of!r}, which is no "
                "label that counts successes.\nFor another number, use the stat mean."
            )
    numbers = [name for name, column in kinds.items() if not Columns.is_id(column)]
    return spec.with_features(list(features), numbers=numbers)
