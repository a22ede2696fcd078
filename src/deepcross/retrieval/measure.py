"""Recall and NDCG over the whole catalogue, beside the popular and the trending lists."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from deepcross.errors import DeepcrossError
from deepcross.metrics.estimates import Estimate, Means
from deepcross.retrieval.candidates import SIMPLE, Candidates, Query
from deepcross.retrieval.history import Events, paired
from deepcross.retrieval.log import EventLog
from deepcross.retrieval.recommender import Ask, Recommender, top_of
from deepcross.runtime.progress import tracked

METRICS = ("recall", "ndcg")


@dataclass(frozen=True)
class Truth:
    """Lists to make, and the items that each should hold."""

    queries: list[Query]
    pairs: np.ndarray
    """Sorted, each a query's place in the high 32 bits and an item in the low ones."""

    @classmethod
    def of(cls, log: EventLog, events: Events, repeats: bool) -> Self:
        """One list for all of a user's `events` that have the same past, in time order.

        Without `repeats`, only the items that are new to the user count.
        """
        with log.history.lock:
            past = log.history.events(slice(None))
            cursors = np.searchsorted(past.time, events.time - log.delay)
            if not repeats:
                own, first = np.unique(paired(past.user, past.item), return_index=True)
                wanted = paired(events.user, events.item)
                at = np.append(first, len(past))[np.searchsorted(own, wanted)]
                new = ~np.isin(wanted, own) | (at >= cursors)
                events, cursors = events[new], cursors[new]
        keys, query = np.unique(paired(cursors, events.user), return_inverse=True)
        users = keys & 0xFFFFFFFF
        users[users >= len(log.users)] = -1
        queries = list(map(Query, users.tolist(), (keys >> 32).tolist()))
        return cls(queries, np.unique(paired(query, events.item)))

    def sampled(self, most: int, random: np.random.Generator) -> "Truth":
        kept = np.sort(random.permutation(len(self.queries))[:most])
        pairs = self.pairs[np.isin(self.pairs >> 32, kept)]
        pairs = paired(np.searchsorted(kept, pairs >> 32), pairs & 0xFFFFFFFF)
        return Truth([self.queries[at] for at in kept], pairs)

    def hits(self, found: Candidates, first: int = 0) -> np.ndarray:
        """Which candidates are wanted. Their queries count from the `first`."""
        wanted = paired(found.query + first, found.item)
        return self.pairs.take(self.pairs.searchsorted(wanted), mode="clip") == wanted


class Lists:
    """Each list's recall and NDCG, as [metrics, lists], and the items that were shown."""

    def __init__(self, truth: Truth, top: int) -> None:
        self._wanted, self._top = np.bincount(truth.pairs >> 32), top
        self._gains = 1 / np.log2(np.arange(top) + 2)
        self._ideal = self._gains.cumsum()[np.minimum(self._wanted, top) - 1]
        self.values, self.shown = np.zeros((2, len(truth.queries))), set[int]()

    def add(self, found: Candidates, scores: np.ndarray, hits: np.ndarray) -> None:
        best, ranks = top_of(found.query, scores, self._top)
        self.shown.update(found.item[best].tolist())
        lists, ranks = found.query[best[hits[best]]], ranks[hits[best]]
        np.add.at(self.values[0], lists, 1 / self._wanted[lists])
        np.add.at(self.values[1], lists, self._gains[ranks] / self._ideal[lists])

    def metrics(self, catalogue: int) -> dict[str, Any]:
        means = dict(zip(METRICS, map(_mean, self.values), strict=True))
        return {
            **{name: mean.value for name, mean in means.items()},
            "coverage": len(self.shown) / max(catalogue, 1),
            "intervals": {name: mean.interval(0, 1) for name, mean in means.items()},
        }

    def against(self, other: "Lists") -> dict[str, Any]:
        gaps = map(_mean, self.values - other.values)
        return {name: gap.as_difference() for name, gap in zip(METRICS, gaps, strict=True)}


def measure(
    recommender: Recommender, truth: Truth, ask: Ask, baseline: Lists | None = None
) -> tuple[dict[str, Any], Lists]:
    """The metrics, and the model's own lists, which may be another's `baseline`.

    The model is `worse` if the baseline, or without one a simple list, is better beyond noise.
    """
    if not truth.queries:
        raise DeepcrossError(
            "No row has an item that is new to its user, so there is nothing to measure.\n"
            "Give rows that are later than the events, or pass --repeats."
        )
    own, simple = Lists(truth, ask.top), {name: Lists(truth, ask.top) for name in SIMPLE}
    found_of, cold = np.zeros(len(truth.queries)), set[int]()
    runs = recommender.scored(truth.queries, ask)
    for found, scores in tracked(runs, "measuring", unit="candidates", size=lambda r: len(r[1])):
        own.add(found, scores, hits := truth.hits(found))
        for name, lists in simple.items():
            lists.add(found, found.features[SIMPLE[name]], hits)
        np.add.at(found_of, found.query[hits], 1)
        cold.update(np.unique(found.query[found.cold]).tolist())
    others, size = simple | ({"baseline": baseline} if baseline else {}), int(ask.allowed.sum())
    beside = {n: each.metrics(size) | {"gain": own.against(each)} for n, each in others.items()}
    judges = ["baseline"] if baseline else list(SIMPLE)
    gaps = [gap for name in judges for gap in beside[name]["gain"].values()]
    counts = {"lists": len(truth.queries), "new_users": len(cold), "catalogue": size}
    return {
        **counts,
        **{"top": ask.top, "repeats": ask.repeats},
        **own.metrics(size),
        "retrieved": float(np.mean(found_of / np.bincount(truth.pairs >> 32))),
        **beside,
        "worse": any(gap["significant"] and gap["difference"] < 0 for gap in gaps),
    }, own


def _mean(values: np.ndarray) -> Estimate:
    means = Means(1)
    means.add(np.ones(len(values)), values)
    return means.mean()
