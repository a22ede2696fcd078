"""Whether a log would gain from its own past as an event table."""

import shlex

import numpy as np
import pyarrow as pa

from deepcross.data.places.fetched import is_pipe
from deepcross.derive.aggregator import TIME
from deepcross.derive.spec import Role, TableSpec
from deepcross.prepare.events import profile
from deepcross.prepare.events.candidates import FEW, Columns, distinct, half_lives
from deepcross.prepare.events.choose import LABEL_DELAY
from deepcross.prepare.events.sample import Rows
from deepcross.prepare.events.trial import Trial
from deepcross.prepare.log import Log
from deepcross.settings.events import LOG, EventFeature
from deepcross.storage.stores import shown_name

LEAST_ROWS, MOST_IDS = 1000, 6
WORTH_SAYING = 0.005
"""The share of the loss that must be gained. The whole log gains more than its sample does."""


def own_past_hint(log: Log, rows: Rows) -> list[str]:
    """A brief trial, with the sample as its own events."""
    ids = [name for name in rows.keys[:20] if FEW < distinct(rows.hashes(name)) < len(rows.times)]
    ids = [name for name in ids if not rows.is_transient(name)]
    ids = sorted(ids, key=lambda name: not Columns.is_id(rows.columns[name]))[:MOST_IDS]
    if not ids or len(rows.times) < LEAST_ROWS or not (before := rows.booster(0)):
        return []
    labels, label = rows.labels[:, 0].astype(np.float64), str(log.settings.label)
    period = profile.period_of(*[profile.resolution(rows.time, rows.times)] * 2)
    features = [
        EventFeature(stat="rate", by=[name], of=label, half_life=length)
        for name in ids
        for length in half_lives(rows.span, period)[-3:-1]
    ]
    features += [EventFeature(stat="since_last", by=[name], where=label) for name in ids]
    spec = TableSpec(name=LOG, time=rows.time, delay=LABEL_DELAY, period=period)
    spec = spec.with_features(features, labels={label: None}, priors={label: labels.mean()})
    cells = {str(Role("hash", name)): rows.hashes(name) for name in ids}
    events = pa.record_batch({TIME: rows.times, str(Role("number", label)): labels, **cells})
    trial, loss = Trial(rows, [before]), before.loss
    trial.add(spec, [events])
    trial.select()
    if before.loss > (1 - WORTH_SAYING) * loss:
        return []
    paths = [shown_name(path) for path in log.source.paths if not is_pipe(path)]
    option = shlex.quote(f"{LOG}={paths[0] if len(paths) == 1 else 'DATA'}")
    return [f"This log's own recent past predicts {label!r}. To use it, add --events {option}."]
