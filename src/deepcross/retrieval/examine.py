"""What a log of positive events shows: its time, its order, its trends, and what events weigh."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from deepcross.data.batch import Batch
from deepcross.data.source import Source
from deepcross.data.spelling import plain
from deepcross.data.tables import SideTable
from deepcross.errors import DeepcrossError
from deepcross.features.inference import decide
from deepcross.features.kinds.base import Column
from deepcross.features.profile import ID_NAME
from deepcross.features.stages.columns import spec_of
from deepcross.prepare.findings.clock import noticed
from deepcross.prepare.sampling import Reservoir, row_uniforms
from deepcross.prepare.scan import POSITION
from deepcross.retrieval.catalogue import item_table
from deepcross.retrieval.history import Events, paired
from deepcross.retrieval.spec import Signal, Spec
from deepcross.runtime.compiled import Kernel
from deepcross.settings.assignments import set_option
from deepcross.settings.config import Config
from deepcross.settings.durations import spelt

Say = Callable[[str], None]
SAMPLE, LEVELS, MOST_SIGNALS = 20_000, 20, 4
"""The rows that decide the kinds, the most values of a column of kinds, and the most such."""
REPEATS = 0.1
"""Items may repeat if at least this share of the events bring a user's own item again."""
VISIT_SECONDS = 1800
"""An item that comes again sooner, as when a page is reloaded or a cart paid for, is no repeat."""


def examined(source: Source, config: Config, tables: Sequence[SideTable], say: Say) -> Spec:
    """How the log and the item table are read, as a sample shows."""
    data, sample = config.data, _sample(source, config)
    names = [name for name in source.columns if name not in (data.user, data.item)]
    decisions = decide(sample, names, config.features, data)
    clock, columns = noticed(sample, decisions, data), {d.column.name: d.column for d in decisions}
    times = [name for name, column in columns.items() if column.settings.kind == "time"]
    if times and not clock.name and data.notice_time is not False:
        raise DeepcrossError(
            f"It is not evident that {times[0]!r} is the events' time.\nPass "
            f"{set_option('data.time', times[0])}, or --set data.notice_time=false to go by the "
            "rows' order."
        )
    found = (_signal(column, sample) for name, column in columns.items() if name != clock.name)
    signals, attributes = list(filter(None, found))[:MOST_SIGNALS], []
    if table := item_table(tables, str(data.item)):
        rows = table.rows.take(np.arange(0, table.size, -(-table.size // SAMPLE)))
        kinds = (d.column for d in decide(rows, table.names, config.features, data))
        attributes = [c for c in kinds if c.settings.kind in ("text", "tags", "categorical")]
    if note := clock.note if clock.name else "The log has no time, so its rows give the order.":
        say(note)
    return Spec(
        settings=config.saved(),
        columns=spec_of([columns[n] for n in (clock.name, *(s.name for s in signals)) if n]),
        time=clock.name,
        signals=signals,
        attributes=spec_of(attributes),
    )


def _sample(source: Source, config: Config) -> Batch:
    """Random rows, with their places."""
    reservoir, rows = Reservoir(SAMPLE), 0
    skipped = (lambda _: None) if config.data.bad_rows == "skip" else None
    for batch in source.batches(source.columns, skipped=skipped):
        places, rows = np.arange(rows, rows + len(batch)), rows + len(batch)
        reservoir.draw(batch.with_columns({POSITION: pa.array(places)}), row_uniforms(places, 0))
    if not rows:
        raise DeepcrossError(f"{source.name} has no rows.\nGive a row for each event.")
    return reservoir.sample()


def _signal(column: Column, sample: Batch) -> Signal | None:
    if column.settings.kind not in ("numeric", "categorical") or ID_NAME.search(column.name):
        return None
    cells = sample.valid(column.form.read)[2]
    if column.settings.kind == "categorical":
        kinds = pc.drop_null(plain(cells)).unique().to_pylist()
        return Signal(name=column.name, values=kinds) if 1 < len(kinds) <= LEVELS else None
    edges = np.unique(cells := cells[np.isfinite(cells)])[:-1]
    if len(edges) >= LEVELS:  # Zero is an edge, so that returns stand apart from purchases.
        edges = np.unique([0, *np.quantile(cells, np.arange(1, 6) / 6, method="lower")])
    return Signal(name=column.name, edges=edges.tolist()) if len(edges) else None


def with_time_scale(spec: Spec, events: Events, say: Say) -> Spec:
    """With the log's order, its trends' half-life, and whether its items repeat."""
    # Codes count in order of appearance, so they rise through each file that is sorted by user.
    steps, events = np.diff(events.user), events.in_order()
    if not spec.time and np.count_nonzero(steps > 0) >= 0.9 * np.count_nonzero(steps):
        order, half_life = "user", 1.0
        say("The rows are sorted by user, so each user's last events are held out.")
    else:
        order, half_life = "time" if spec.time else "rows", trend_half_life(events)
        length = spelt(half_life) if spec.time else f"{half_life:,.0f} rows"
        say(f"Trends have a half-life of {length}.")
    _, first, same = np.unique(paired(events.user, events.item), True, True)
    share = np.mean(events.time > events.time[first][same] + bool(spec.time) * VISIT_SECONDS)
    repeats = bool(share >= REPEATS)
    rule = "recommended too (or pass --no-repeats" if repeats else "left out (or pass --repeats"
    say(f"{share:.1%} of the events are repeats, so a user's own items are {rule} to recommend).")
    return spec.model_copy(update={"order": order, "half_life": half_life, "repeats": repeats})


def trend_half_life(events: Events) -> float:
    """The one by which the items' decayed counts best predict each next event, in order."""
    recent = events[-1_000_000:]
    # A stray time, such as 1970, must not stretch the span.
    span = max(float(np.ptp(np.quantile(recent.time, [0.01, 1]))), 1)
    choices = span / 2.0 ** np.arange(min(20, int(np.log2(span)) + 1))
    items, times = np.ascontiguousarray(recent.item), np.ascontiguousarray(recent.time)
    return float(max(choices, key=lambda each: _log_likelihood(items, times, np.log(2) / each)))


@Kernel
def _log_likelihood(items: np.ndarray, times: np.ndarray, decay: float) -> float:
    size = items.max() + 1
    counts, updated, total, result = np.zeros(size), np.full(size, times[0]), 0.0, 0.0
    for at, item in enumerate(items):
        count = counts[item] * np.exp((updated[item] - times[at]) * decay)
        total *= np.exp((times[max(at - 1, 0)] - times[at]) * decay)
        result += np.log(0.9 * count / (total + 1) + 0.1 / size)
        counts[item], updated[item], total = count + 1, times[at], total + 1
    return result


def weighted(
    spec: Spec, rows: pa.Table, events: Events, weights: sparse.csr_matrix, since: float, say: Say
) -> Spec:
    """With each level weighted by how well its events predict their user's next one.

    `events` are the `rows`, and the item `weights` were fitted on those before the time `since`.
    """
    order = np.lexsort((events.time, events.user))
    first, then = order[:-1], order[1:]
    kept = (events.user[first] == events.user[then]) & (events.time[then] >= since)
    if not (kept := kept & (events.time[first] < events.time[then])).any():
        return spec
    first, items, following = first[kept], events.item[first[kept]], events.item[then[kept]]
    strongest = (weights - sparse.diags(weights.diagonal())).max(axis=1).toarray().ravel()[items]
    fits = np.asarray(weights[items, following]).ravel().clip(0) / (strongest + 1e-9)
    fits[items == following] = 1
    fits, result = fits / (fits.mean() + 1e-9), []
    for at, signal in enumerate(spec.signals):
        levels = rows[str(at)].to_numpy()[first] + 1
        size = 1 + (len(signal.values) or len(signal.edges) + 1)
        # Shrunk towards 1 by as many events as it takes to tell a difference of a third.
        added = 9 * fits.var() + 1
        sums, counts = (np.bincount(levels, each, size)[1:] + added for each in (fits, None))
        means = (sums / counts).clip(0.05, 4)
        result.append(signal.model_copy(update={"weights": means.tolist()}))
        say(f"Weighting the events by {signal.name!r}, from {min(means):.2f} to {max(means):.2f}.")
    return spec.model_copy(update={"signals": result})
