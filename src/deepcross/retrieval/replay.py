"""The newest events of a log as lists to rank, with the candidates that they would have had.

A source that was fitted on an event knows it. So each fold's lists are retrieved by item weights
that were fitted on earlier events alone, and each list sees only the history before it.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from deepcross.retrieval.candidates import Candidates, Retriever
from deepcross.retrieval.catalogue import Catalogue
from deepcross.retrieval.history import Events
from deepcross.retrieval.log import EventLog
from deepcross.retrieval.measure import Truth
from deepcross.retrieval.neighbours import alike_items, item_weights, steps_from_end
from deepcross.retrieval.recommender import CHUNK, ranker_rows
from deepcross.retrieval.spec import Spec
from deepcross.runtime.progress import begin, tracked
from deepcross.scoring.rank import TOP

LABEL, LIST = "chosen next", "list of candidates"
MOST_LISTS, MOST_VALID, VALID_SHARE = 50_000, 5_000, 0.1
"""How many lists the ranker trains and validates on, and the share of them that validate."""
LEAST_REPLAYED, MOST_REPLAYED = 0.02, 0.3
"""The shares of a log in time order that may be replayed."""
MOST_FOLDS = 4
"""How often the item weights are fitted in the replay, so that they age as they will in use."""
USEFUL_LISTS = 12_000
"""How many lists with a chosen item are enough."""
NEGATIVES = 250_000
"""About how many of the candidates that were not chosen the ranker trains on."""


def folded(events: Events, spec: Spec, random: np.random.Generator) -> tuple[Events, list[float]]:
    """The events, perhaps with other times, and the time at which each fold begins."""
    if spec.order == "user":  # Each user's last events move to the end of the log.
        steps, users = steps_from_end(events.user), len(np.unique(events.user))
        folds = int(np.clip(min(MOST_LISTS, len(events) * MOST_REPLAYED) // users, 1, MOST_FOLDS))
        drawn = random.random(events.user.max() + 1) < MOST_LISTS / users
        moved, end = (steps < folds) & drawn[events.user], events.time[-1] + folds
        times = np.where(moved, end - steps, events.time)
        return replace(events, time=times), (end - np.arange(folds)[::-1]).tolist()
    visits = len(np.unique(events.time + 1j * events.user))
    share = np.clip(MOST_LISTS / visits, LEAST_REPLAYED, MOST_REPLAYED)
    span = np.ptp(np.quantile(events.time, [1 - share, 1]))
    folds = int(np.clip(span / spec.half_life / 2, 1, MOST_FOLDS))
    shares = 1 - share + share * np.arange(folds) / folds
    return events, np.unique(np.quantile(events.time, shares, method="lower")).tolist()


def weights_before(time: float, events: Events, log: EventLog) -> sparse.csr_matrix:
    begin("fitting the item weights")
    earlier = events[events.time < time].in_order()
    return item_weights(earlier, len(log.users), len(log.items))


class Replay:
    """The `log` holds the `events` and those that are `held` for validation, if any are."""

    def __init__(
        self,
        log: EventLog,
        catalogue: Catalogue,
        events: Events,
        held: Events | None,
        cuts: list[float],
        random: np.random.Generator,
    ) -> None:
        self._log, self._catalogue, self._random = log, catalogue, random
        self._folds, self._chunks = len(cuts), itertools.count()
        alike = alike_items(catalogue.vectors, np.bincount(events.item[events.time < cuts[0]]))

        def retriever(time: float) -> Retriever:
            weights = weights_before(time, events, log)
            return Retriever(log.history, weights, alike, catalogue.vectors)

        self.train: list[pa.Table] = []
        for start, stop in itertools.pairwise([*cuts, np.inf]):
            self.retriever = retriever(start)
            fold = events[(events.time >= start) & (events.time < stop)]
            if start == cuts[0]:
                lists, self._kept = self._plan(fold)
            if stop == np.inf and held is None:
                fold, self.held = self._split(fold)
            self.train += self._rows(fold, lists / len(cuts))
        if held is not None:
            self.retriever, self.held = retriever(np.inf), held
        self.valid = list(self._rows(self.held, max(lists * VALID_SHARE, CHUNK)))

    def _split(self, events: Events) -> tuple[Events, Events]:
        """The last fold's events: those to learn from, and the newest ones, which validate."""
        share = min(VALID_SHARE * self._folds, 0.5)
        newest = events.time >= np.quantile(events.time, 1 - share, method="lower")
        if newest.mean() > 1.5 * share:  # Their times do not tell them apart, so their users do.
            newest = (self._random.random(len(self._log.users)) < share)[events.user]
        return events[~newest], events[newest]

    def _plan(self, events: Events) -> tuple[float, float]:
        """By a trial run: how many lists to make, and the share of negatives to keep."""
        truth = Truth.of(self._log, events, repeats=True)
        if not truth.queries:
            return CHUNK, 1
        rows = self._labelled(some := truth.sampled(CHUNK, self._random), 0, kept=1)
        share = max(len(rows[LIST].unique()), 1) / len(some.queries)
        lists = min(MOST_LISTS, USEFUL_LISTS / share, len(truth.queries) * self._folds)
        return lists, NEGATIVES / (max(len(rows), 1) / len(some.queries) * lists)

    def _rows(self, events: Events, most: float) -> Iterator[pa.Table]:
        truth = Truth.of(self._log, events, repeats=True).sampled(math.ceil(most), self._random)
        starts = range(0, len(truth.queries), CHUNK)
        for start in tracked(starts, "retrieving", len(starts) * CHUNK, "lists", lambda _: CHUNK):
            yield self._labelled(truth, start, self._kept)

    def _labelled(self, truth: Truth, start: int, kept: float) -> pa.Table:
        """Of a run of lists, the `useful` rows, with the share `kept` of their negatives."""
        queries = truth.queries[start : start + CHUNK]
        found = self.retriever.candidates(queries, self._catalogue.allowed(), True, TOP)
        rows = useful(found, hits := truth.hits(found, start))
        rows &= hits | (self._random.random(len(hits)) < kept)
        lists = pa.array(CHUNK * next(self._chunks) + found.query[rows])
        table = ranker_rows(self._log, found, queries, rows, list(found.features))
        return labelled(table, hits[rows]).append_column(LIST, lists)


def useful(found: Candidates, hits: np.ndarray) -> np.ndarray:
    """The candidates that show how to rank: those of returning users' lists that hold a hit."""
    return np.isin(found.query, found.query[hits & ~found.cold])


def labelled(rows: pa.Table, hits: np.ndarray) -> pa.Table:
    return rows.append_column(LABEL, pa.array(hits.astype(np.int8)))
