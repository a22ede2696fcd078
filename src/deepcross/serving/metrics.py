"""What a server has seen, for Prometheus. No label's value comes from a client."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from deepcross.data.joined import Lacking
from deepcross.features.unfamiliar import STATES
from deepcross.scoring.drift import has_drifted
from deepcross.scoring.scorer import Scorer, Scores

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics(Collector):
    """Only the event loop's thread touches it, so it needs no lock."""

    def __init__(self, scorer: Scorer) -> None:
        self._rows = 0
        self._totals = defaultdict[str, np.ndarray](lambda: np.zeros(len(STATES)))
        """Each column's counts under the models before this one."""
        self.registry = CollectorRegistry()
        self._requests = Counter(
            "deepcross_requests", "Requests for scores.", ["status"], registry=self.registry
        )
        self._requests.labels(200)
        self._seconds = Histogram(
            "deepcross_request_seconds",
            "The time from a request's headers to its answer.",
            buckets=SECONDS,
            registry=self.registry,
        )
        self._model = Info("deepcross_model", "The model that is served.", registry=self.registry)
        self._reloads = Counter("deepcross_reloads", "Models taken up.", registry=self.registry)
        self._failures = Counter(
            "deepcross_reload_failures", "Models that could not be read.", registry=self.registry
        )
        self._stale = Gauge(
            "deepcross_model_stale",
            "1 while the model at the path cannot be read, and an earlier one is served.",
            registry=self.registry,
        )
        self._absent = Counter(
            "deepcross_absent_keys",
            "Keys in requests that a joined table has no row for.",
            ["key"],
            registry=self.registry,
        )
        self._begin(scorer)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def answered(self, status: int, seconds: float) -> None:
        self._requests.labels(int(status)).inc()
        self._seconds.observe(seconds)

    def scored(self, scorer: Scorer, scores: Scores) -> None:
        self._rows += len(scores.predictions)
        if scorer is self._scorer:
            self._own_rows += len(scores.predictions)
            self._unfamiliar += scores.unfamiliar
        else:
            self._add_to_totals(scorer, scores.unfamiliar)

    def reloaded(self, scorer: Scorer) -> None:
        self._reloads.inc()
        self._stale.set(0)
        self._add_to_totals(self._scorer, self._unfamiliar)
        self._begin(scorer)

    def reload_failed(self) -> None:
        self._failures.inc()
        self._stale.set(1)

    def _begin(self, scorer: Scorer) -> None:
        """The shares start again, since each model knows other values. The counters go on."""
        self._scorer, self._own_rows = scorer, 0
        self._unfamiliar = np.zeros_like(scorer.unfamiliar)
        for table in scorer.joins.tables:
            self._absent.labels(table.key)
        scorer.joins = replace(scorer.joins, tell=self._lacking)
        self._model.info({"model_id": scorer.manifest.model_id})

    def _lacking(self, lacking: Lacking) -> None:
        """Workers call this, and a counter has its own lock."""
        self._absent.labels(lacking.table.key).inc(lacking.absent)

    def _add_to_totals(self, scorer: Scorer, unfamiliar: np.ndarray) -> None:
        for name, counts in zip(scorer.columns, unfamiliar, strict=True):
            self._totals[name] += counts

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("deepcross_rows", "Rows scored.", self._rows)
        columns = self._scorer.columns
        trained = self._scorer.unfamiliar
        shares = self._unfamiliar / max(self._own_rows, 1)
        totals = self._unfamiliar + [self._totals[name] for name in columns]
        moved = GaugeMetricFamily(
            "deepcross_column_moved",
            "1 while a share is well above training's.",
            labels=["column", "change"],
        )
        for (at, place), value in np.ndenumerate(has_drifted(shares, trained, self._own_rows)):
            moved.add_metric([columns[at], STATES[place]], int(value))
        yield moved
        for place, state in enumerate(STATES):
            for family, suffix, meaning, values in (
                (CounterMetricFamily, "values", "Scored rows", totals),
                (GaugeMetricFamily, "share", "The share of this model's rows", shares),
                (GaugeMetricFamily, "share_in_training", "The share of training rows", trained),
            ):
                metric = family(
                    f"deepcross_{state}_{suffix}",
                    f"{meaning} in which a column's value is {state.replace('_', ' ')}.",
                    labels=["column"],
                )
                for name, value in zip(columns, values[:, place], strict=True):
                    metric.add_metric([name], value)
                yield metric
