"""Judging a recommender by later rows of its log."""

from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.data.source import Data
from deepcross.errors import DeepcrossError, warn
from deepcross.retrieval.log import digest_of
from deepcross.retrieval.measure import Truth, measure
from deepcross.retrieval.recommender import Ask, Recommender, ranker_rows, reading
from deepcross.retrieval.replay import labelled, useful

EXPLAINED = 1000
"""How many lists show which features the ranker relies on."""


class Judged:
    """Rows that say what each user went on to choose."""

    def __init__(self, recommender: Recommender, data: Data, ask: Ask) -> None:
        self.recommender, self.ask, reader = recommender, ask, recommender.log.reader
        settings = reading(recommender.scorer)
        self.source = reader.source(data, settings)
        if not reader.spec.time and {*self.source.paths} & {*recommender.log.paths}:
            raise DeepcrossError(
                f"{self.source.name} is also among the events, and has no time, so the model would "
                "see the answers.\nLeave it out of --events."
            )
        self._rows = reader.read(self.source, settings)
        if not len(self._rows):
            raise DeepcrossError(f"{self.source.name} has no rows.\nGive a row for each event.")
        self.warnings: list[str] = []

    def result(self, baseline: Recommender | None = None) -> dict[str, Any]:
        """The `baseline` sees the same events and catalogue, and is asked for the same lists."""
        ask, theirs = self.ask, None
        if baseline:
            same = baseline.ask(ask.top, ask.repeats)
            _, theirs = measure(baseline, self._truth(baseline, "baseline"), same)
        metrics, _ = measure(self.recommender, self._truth(self.recommender, "model"), ask, theirs)
        return {"rows": len(self._rows), **metrics}

    def candidates(self, seed: int) -> pa.Table:
        """Whole lists of the ranker's rows, with their labels."""
        recommender, ask = self.recommender, self.ask
        truth = self._truth(recommender).sampled(EXPLAINED, np.random.default_rng(seed))
        found = recommender.retriever.candidates(truth.queries, ask.allowed, ask.repeats, ask.top)
        if not (rows := useful(found, hits := truth.hits(found))).any():
            raise DeepcrossError(
                f"No returning user's item was retrieved for {self.source.name}.\nGive more rows."
            )
        table = ranker_rows(recommender.log, found, truth.queries, rows, recommender.scorer.columns)
        return labelled(table, hits[rows])

    def _truth(self, recommender: Recommender, who: str = "") -> Truth:
        log, manifest = recommender.log, recommender.scorer.manifest
        events = log.coded(self._rows, keep=False)
        early = log.spec.time and np.mean(events.time <= manifest.until) > 0.5
        if who and (early or digest_of(self._rows) in manifest.digests):
            self.warnings.append(
                f"The {who} was trained on events as late as those of {self.source.name}, so "
                "these metrics may flatter it."
            )
            warn(self.warnings[-1])
        return Truth.of(log, events, self.ask.repeats)
