"""What a server has seen, for Prometheus. No label's value comes from a client."""

from collections.abc import Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, Info, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from deepcross.scoring.scorer import Scorer, Scores

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics(Collector):
    """Only the event loop's thread touches it, so it needs no lock."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._rows = scorer, 0
        self._unfamiliar = np.zeros((len(scorer.columns), 2))
        self.registry = CollectorRegistry()
        self._requests = Counter(
            "deepcross_requests", "Requests to /predict.", ["status"], registry=self.registry
        )
        self._requests.labels(200)
        self._seconds = Histogram(
            "deepcross_request_seconds",
            "The time from a request's headers to its answer.",
            buckets=SECONDS,
            registry=self.registry,
        )
        model = Info("deepcross_model", "The model that is served.", registry=self.registry)
        model.info({"model_id": scorer.manifest.model_id})
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def answered(self, status: int, seconds: float) -> None:
        self._requests.labels(int(status)).inc()
        self._seconds.observe(seconds)

    def scored(self, scores: Scores) -> None:
        self._rows += len(scores.predictions)
        self._unfamiliar += scores.unfamiliar

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("deepcross_rows", "Rows scored.", self._rows)
        columns = self._scorer.columns
        trained = np.array([self._scorer.manifest.unfamiliar[name] for name in columns])
        shares = self._unfamiliar / max(self._rows, 1)
        for place, state in enumerate(("missing", "unseen")):
            for family, suffix, meaning, values in (
                (CounterMetricFamily, "values", "Scored rows", self._unfamiliar),
                (GaugeMetricFamily, "share", "The share of all scored rows", shares),
                (GaugeMetricFamily, "share_in_training", "The share of training rows", trained),
            ):
                metric = family(
                    f"deepcross_{state}_{suffix}",
                    f"{meaning} in which a column's value is {state}.",
                    labels=["column"],
                )
                for name, value in zip(columns, values[:, place], strict=True):
                    metric.add_metric([name], value)
                yield metric
