"""What an event table looks like: its time, its columns, its labels and its time scale."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from deepcross.data.batch import Batch
from deepcross.data.labels import Labels
from deepcross.data.times import era_of
from deepcross.data.zones import DAY
from deepcross.derive.aggregator import TIME
from deepcross.derive.sorting import Sorted
from deepcross.derive.spec import MICRO, UNITS, TableSpec, TimeColumn
from deepcross.derive.tables import EventTable, event_times, numbers_of
from deepcross.errors import DeepcrossError, choices, suggest
from deepcross.features.forms import HOUR
from deepcross.features.kinds.time import Time
from deepcross.features.profile import Profile
from deepcross.prepare.sampling import Reservoir
from deepcross.scoring.outcomes import Outcome
from deepcross.settings import DataSettings
from deepcross.settings.assignments import set_option
from deepcross.settings.events import EventSettings

PROFILE_ROWS = 30_000
ALIGNED = 0.99
"""Times have a resolution if this share of them does."""
MONTH = 28 * DAY


def time_column(table: EventTable, given: EventSettings, of_rows: TimeColumn) -> TimeColumn:
    """The one that is named, the one that is called as the log's is, or the only one of times."""
    own, setting = table.source.own.columns, set_option(f"data.events.{table.name}.time", "COL")
    first = next((rows for rows, _ in table.batches(own, len)), None)
    if first is None:
        raise DeepcrossError(f"{table.origin} has no rows.\nGive some events.")
    name = given.time or (of_rows.name if of_rows.name in own else None)
    if name is None:
        times = [name for name in own if Time.recognise(Profile.of(first, name))]
        if len(times) != 1:
            found = f"has the times {' and '.join(map(repr, times))}" if times else "shows no time"
            raise DeepcrossError(
                f"{table.origin} {found}, but an event needs one: when it happened.\n"
                f"Name that column with {setting}. {choices(times or own)} "
                "A table of attributes is given with --join."
            )
        name = times[0]
    if name not in own:
        raise DeepcrossError(
            f"There is no column {name!r} in {table.origin}, for the events' time. "
            + suggest(name, own)
        )
    zone, form = of_rows.timezone, given.format or (name == of_rows.name and of_rows.format) or None
    return TimeColumn(name=name, timezone=zone, format=form, era=era_of(first, name, zone, form))


def newest(table: EventTable, time: TimeColumn, columns: Sequence[str], end: float) -> Batch:
    """The latest events before `end`, so that later ones and the files' order change nothing."""
    reservoir, read = Reservoir(PROFILE_ROWS), partial(event_times, table.name, time)
    for rows, times in table.batches([time.name, *columns], read):
        reservoir.draw(rows, np.where(times < end, (end - times) / 1e18, 1))
    if not reservoir.drawn:
        raise DeepcrossError(
            f"No event of {table.origin} is earlier than a training row, so no row would see any."
            "\nGive the events from the log's own time, and check the unit and zone of both times."
        )
    return reservoir.sample()


def label_spec(
    name: str, time: TimeColumn, sample: Batch, outcomes: Sequence[Outcome], data: DataSettings
) -> TableSpec:
    """A spec that says which labels the table holds, and their usual rates."""
    counted = data.impressions if data.impressions in sample.columns else None
    labels = {
        o.name: Labels(o.name, o.positive, o.negative)
        if o.kind == "binary" and not data.impressions
        else None
        for o in outcomes
        if o.name in sample.columns
    }
    spec = TableSpec(name=name, time=time, labels=labels, impressions=counted if labels else None)
    priors = {}
    for outcome in outcomes:
        if outcome.name in labels and (outcome.kind == "binary" or counted):
            names = [outcome.name, *filter(None, [counted])]
            _, _, sums = sample.valid(lambda r, n=names: [numbers_of(spec, r, c) for c in n])  # type: ignore[misc]
            trials = np.nansum(sums[1]) if counted else len(sums[0])
            priors[outcome.name] = float(f"{(np.nansum(sums[0]) + 1) / (trials + 2):.2g}")
    return spec.model_copy(update={"priors": priors})


class Scale(NamedTuple):
    """In seconds."""

    start: float
    span: float
    """From the first events to the last row. A stray early time does not stretch it."""
    longest_gap: float
    resolution: float


def scale_of(parsed: Sorted, time: TimeColumn, end: float) -> Scale:
    """Of the events before `end`."""
    marks, gaps, steps, last = [], [], [], np.empty(0)
    for chunk in parsed:
        times = chunk[TIME].to_numpy()
        if not len(times := times[times < end]):
            break
        marks.append(times[:: -(-len(times) // 100)])
        distinct, last = np.unique(np.append(last, times)), times[-1:]
        widest = np.argsort(np.diff(distinct))[-100:]
        gaps.append(np.stack([distinct[widest], np.diff(distinct)[widest]]))
        steps.append(resolution(time, distinct))
    start = np.quantile(np.concatenate(marks), 0.01, method="higher")
    begins, lengths = np.hstack(gaps)
    longest = lengths[begins >= start].max(initial=0)
    return Scale(marks[0][0] / MICRO, (end - start) / MICRO, longest / MICRO, min(steps))


def resolution(time: TimeColumn, times: np.ndarray) -> float:
    """The seconds that each of these times stands for: a day for dates, a week for Mondays."""
    local = np.unique(time.on_the_clock(times))
    unit = next((u for u in UNITS if np.mean(local % (u * MICRO) == 0) >= ALIGNED), 0)
    if not unit or len(local) < 5:
        return unit
    steps = np.diff(local[local % (unit * MICRO) == 0] / MICRO).astype(np.int64)
    return MONTH if steps.min() >= MONTH and unit == DAY else int(np.gcd.reduce(steps))


def period_of(events: float, rows: float) -> float:
    """How long after its time an event is over, from the resolutions of the events and the rows."""
    if events > rows:
        return 31 * DAY if events == MONTH else events
    # Rows of the same resolution see only earlier periods anyway, but a live request is finer.
    return events if events >= HOUR else 0
