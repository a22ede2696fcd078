"""The chosen event features as columns of the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deepcross.data.batch import Batch
from deepcross.derive.events import Events
from deepcross.derive.spec import EventsSpec, TableSpec, TimeColumn
from deepcross.errors import DeepcrossError
from deepcross.features.inference import Decision, decide
from deepcross.prepare.events.choose import choose_events
from deepcross.prepare.events.hint import own_past_hint
from deepcross.prepare.events.sample import Rows, sampled
from deepcross.prepare.findings.matches import choose_matches
from deepcross.prepare.findings.sample import Sample
from deepcross.prepare.log import Log
from deepcross.prepare.split import Split
from deepcross.settings.durations import spelt
from deepcross.settings.events import EventFeature, EventSettings


@dataclass(frozen=True)
class EventColumns:
    """The sample and the decisions, with those of any event features."""

    sample: Batch
    decisions: list[Decision]
    notes: list[str]
    spec: EventsSpec | None = None
    pairs: Sequence[list[str]] = ()
    """Each history, last value or mean, with the row's own column of such values."""

    def matched(
        self, labels: np.ndarray, weights: np.ndarray, listed: Sequence[Sequence[str]] | None
    ) -> tuple[list[Any], list[Decision]]:
        """As `choose_matches`. Event features have had their trial, so they get no other."""
        if listed is not None or not self.spec:
            return choose_matches(self.sample, labels, weights, self.decisions, listed)
        own = [d for d in self.decisions if d.column.name not in self.spec.features]
        made = [d for d in self.decisions if d.column.name in self.spec.features]
        found, own = choose_matches(self.sample, labels, weights, own, None)
        forced, decisions = choose_matches(self.sample, labels, weights, own + made, self.pairs)
        return found + forced, decisions


def event_columns(
    train: Sample, decisions: list[Decision], split: Split, min_count: int | None
) -> EventColumns:
    """Choose the features on the sample's training rows. Without events, say if some would pay."""
    log, sample, time = train.log, train.rows, train.time
    wanted = any(table.features != [] for table in (log.settings.events or {}).values())
    if wanted and time is None:
        raise DeepcrossError(
            f"A row sees only earlier events, but no column of {log.source.name} is evidently its "
            "time.\nName that column with --set data.time=COL."
        )
    if time is None or (log.settings.events and not wanted):
        return EventColumns(sample, decisions, [])
    drawn, metadata = sampled(train, split, anew=wanted)
    if not len(drawn):
        return EventColumns(sample, decisions, [])
    form = log.time_form(time)
    column = TimeColumn(name=time, timezone=form.timezone, format=form.format, era=form.era)
    rows = Rows(drawn, metadata, decisions, column)
    if not wanted:
        return EventColumns(sample, decisions, own_past_hint(log, rows))
    spec, notes = choose_events(log, rows, train.outcomes)
    if not any(log.settings.label in table.source.columns for table in log.events.given.values()):
        notes += own_past_hint(log, rows)
    if not (events := log.events.of(spec)):
        return EventColumns(sample, decisions, notes)
    sample, decisions, pairs = _decided(log, events, sample, decisions, min_count)
    return EventColumns(sample, decisions, notes, spec, pairs)


def _decided(
    log: Log, events: Events, sample: Batch, decisions: Sequence[Decision], min_count: int | None
) -> tuple[Batch, list[Decision], list[list[str]]]:
    (sample,) = events.added([sample], lenient=True)
    columns = {d.column.name: d.column for d in decisions if d.column.settings.kind != "ignore"}
    settings, reasons, matches = dict[str, dict[str, Any]](), {}, []
    for table in events.spec.tables:
        for name, feature in table.columns.items():
            own = columns.get(str(feature.of))
            if table.is_number(feature):
                own = own if own and own.settings.kind == "numeric" else None
                scale = _scale(table, feature, matched=bool(own))
                settings[name] = {"kind": "numeric", "by_value": False, **scale}
            elif feature.stat == "last":
                settings[name] = {"kind": "categorical"}
            elif own and own.settings.kind in ("categorical", "numeric"):
                settings[name] = {"kind": "sequence", "shares": own.name}
            else:
                settings[name] = {"kind": "tags"}
            given = log.features.get(name, {})
            same = given.get("kind", settings[name]["kind"]) == settings[name]["kind"]
            settings[name] = {**settings[name], **given} if same else dict(given)
            reasons[name] = f"made from the events {table.name!r}"
            if own and same:
                matches.append([name, own.name])
    # A history's item is embedded as an id, even if it is a number.
    owners = [given["shares"] for given in settings.values() if "shares" in given]
    again = decide(
        sample,
        [*dict.fromkeys([*settings, *owners])],
        {**log.features, **settings},
        log.settings,
        min_count,
    )
    found = {d.column.name: d for d in [*decisions, *again]}
    found |= {name: replace(found[name], reason=why, warning=None) for name, why in reasons.items()}
    return sample, list(found.values()), matches


def _scale(table: TableSpec, feature: EventFeature, matched: bool) -> dict[str, Any]:
    """Bins are costly, and needed only to tell a missing value apart, which a match does too."""
    if feature.stat in ("mean", "last") and not matched:
        return {}
    unit = table.priors[str(feature.of)] / 10 if feature.stat == "rate" else None
    return {"bins": 0, "unit": 0.1 if feature.stat == "count" else unit}


def resolved(given: dict[str, EventSettings] | None, spec: EventsSpec | None) -> Any:
    """`data.events` with what was inferred, so that a second training finds the same."""
    found = {name: each.model_copy(update={"features": []}) for name, each in (given or {}).items()}
    for table in spec.tables if spec else ():
        lengths = {key: getattr(table, key) for key in ("delay", "max_age", "forget_after")}
        values = {key: getattr(found[table.name], key) or spelt(n) for key, n in lengths.items()}
        values |= {"time": table.time.name, "format": table.time.format, "features": table.features}
        found[table.name] = found[table.name].model_copy(update=values)
    return found or None
