"""What a server has seen, for Prometheus. No label's value comes from a client.

With several workers, prometheus_client keeps each one's counts in a shared folder and sums them.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from deepcross.data.joined import MissingKeys
from deepcross.features.anomalies import STATES
from deepcross.scoring.drift import has_drifted
from deepcross.scoring.scorer import Scorer

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


class Metrics(Collector):
    """Any thread may count, since each metric has its own lock."""

    def __init__(self, scorer: Scorer) -> None:
        own = CollectorRegistry()
        self._source = MultiProcessCollector(None) if SHARED_FOLDER in os.environ else own
        counter = partial(Counter, namespace="deepcross", registry=own)
        gauge = partial(Gauge, namespace="deepcross", registry=own, multiprocess_mode="livemax")
        self._requests = counter("requests", "POST requests.", ["status"])
        self._requests.labels(200)
        self._seconds = Histogram(
            "deepcross_request_seconds",
            "The time from a request's headers to its answer.",
            buckets=SECONDS,
            registry=own,
        )
        self._reloads = counter("reloads", "Models and tables taken up.")
        self.reload_failures = counter("reload_failures", "Models and tables that were refused.")
        self.stale = gauge("model_stale", "1 while a model or table on disk is refused.")
        self.pending = gauge("reload_pending_seconds", "How long a change has not been taken up.")
        self._absent = counter("absent_keys", "Keys that a joined table has no row for.", ["key"])
        self.events = counter("events", "Events accepted.", ["table"])
        self.events_age = gauge("events_age_seconds", "The newest event's age.", ["table"])
        self.feedback = counter("feedback", "Outcomes accepted.")
        self.store_errors = counter("store_errors", "Failed reads and writes of the store.")
        self.store_down = gauge("store_down", "1 while the store's reads or writes fail.")
        self.unrecorded = counter("unrecorded_rankings", "Answers that the store did not take.")
        # `collect` turns these four into what is shown.
        self._model = gauge("model_info", "The model that is served.", ["model_id"])
        self._rows = counter("model_rows", "", ["model"])
        self._values = counter("model_values", "", ["model", "column", "state"])
        gauge("worker", "", multiprocess_mode="liveall").set(os.getpid())
        self._begin(scorer)

    def answered(self, status: int, seconds: float) -> None:
        self._requests.labels(int(status)).inc()
        self._seconds.observe(seconds)

    def scored(self, scorer: Scorer, rows: int, counts: np.ndarray) -> None:
        """`counts` is `Scores.anomalies`, summed over the rows."""
        model = scorer.manifest.model_id
        self._rows.labels(model).inc(rows)
        for at, place in np.argwhere(counts).tolist():
            self._values.labels(model, scorer.columns[at], STATES[place]).inc(counts[at, place])

    def reloaded(self, scorer: Scorer) -> None:
        self._reloads.inc()
        self._model.labels(self._scorer.manifest.model_id).set(0)
        self._begin(scorer)

    def _begin(self, scorer: Scorer) -> None:
        self._scorer = scorer
        for table in scorer.joins.tables:
            self._absent.labels(table.key)
        scorer.joins = replace(scorer.joins, tell=self._lacking)
        self._model.labels(scorer.manifest.model_id).set(1)

    def _lacking(self, lacking: MissingKeys) -> None:
        self._absent.labels(lacking.table.key).inc(lacking.absent)

    def collect(self) -> Iterator[Metric]:
        families = {f.name.removeprefix("deepcross_"): f for f in self._source.collect()}
        rows, values = (_totals(families.pop(n, None)) for n in ("model_rows", "model_values"))
        yield from _processes(int(sample.value) for sample in families.pop("worker").samples)
        models = families["model_info"]
        models.samples = [sample for sample in models.samples if sample.value]
        yield from families.values()
        yield CounterMetricFamily("deepcross_rows", "Rows scored.", sum(s.value for s in rows))
        yield from self._columns(rows, values)

    def _columns(self, rows: list[Any], values: list[Any]) -> Iterator[Metric]:
        """The counters cover every model. The shares are this one's: each knows other values."""
        scorer = self._scorer
        columns, trained, model = scorer.columns, scorer.anomaly_rates, scorer.manifest.model_id
        places = {name: at for at, name in enumerate(columns)}
        totals, own = np.zeros((2, *trained.shape))
        for _, labels, value, *_ in values:
            if labels["column"] in places:
                cell = places[labels["column"]], STATES.index(labels["state"])
                totals[cell] += value
                own[cell] += value * (labels["model"] == model)
        own_rows = sum(sample.value for sample in rows if sample.labels["model"] == model)
        shares = own / max(own_rows, 1)
        drifted = GaugeMetricFamily(
            "deepcross_column_moved",
            "1 while a share is well above training's.",
            labels=["column", "change"],
        )
        for (at, place), value in np.ndenumerate(has_drifted(shares, trained, own_rows)):
            drifted.add_metric([columns[at], STATES[place]], int(value))
        yield drifted
        for place, state in enumerate(STATES):
            for family, suffix, meaning, numbers in (
                (CounterMetricFamily, "values", "Scored rows", totals),
                (GaugeMetricFamily, "share", "The share of this model's rows", shares),
                (GaugeMetricFamily, "share_in_training", "The share of training rows", trained),
            ):
                metric = family(
                    f"deepcross_{state}_{suffix}",
                    f"{meaning} in which a column's value is {state.replace('_', ' ')}.",
                    labels=["column"],
                )
                for name, value in zip(columns, numbers[:, place], strict=True):
                    metric.add_metric([name], value)
                yield metric


def _totals(counter: Metric | None) -> list[Any]:
    return [s for s in counter.samples if s.name.endswith("_total")] if counter else []


def _processes(pids: Iterable[int]) -> Iterator[Metric]:
    """The workers' memory, CPU time and files, summed, and the time at which the last started."""
    found = defaultdict[str, list[Metric]](list)
    for pid in pids:
        for family in ProcessCollector(pid=partial(str, pid), registry=None).collect():
            found[family.name].append(family)
    for name, families in found.items():
        total = (max if "start_time" in name else sum)(f.samples[0].value for f in families)
        families[0].samples = [families[0].samples[0]._replace(value=total)]
        yield families[0]
