"""Retrieval: the candidates of some users, with the numbers that the ranker scores them by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from deepcross.retrieval import sources
from deepcross.retrieval.history import RATES, History, grown
from deepcross.retrieval.sources import NEWEST, OWN, POPULAR, QUOTAS, SOURCES, TRENDING

NONE = np.empty(0, np.int32)
_QUOTAS = np.array(list(QUOTAS.values()))
_PERSONAL = list(QUOTAS)[:TRENDING]
_RELATIVE = [sources.WEIGHTS, sources.RECENT, sources.FOLLOWS, sources.NEAR, sources.PEERS]
_LIKENESS = ["like the last item", "like recent items", "like the history"]
SHARES = [f"share of {which} events" for which in ("the latest", "recent", "older", "old", "all")]
"""The features of an item's counts, one for each half-life."""
SIMPLE = {"popular": SHARES[-1], "trending": SHARES[1]}
"""The lists that need no model, and the feature that orders each."""


class Query(NamedTuple):
    user: int
    """The user's code, or -1 for one with no event."""
    cursor: int
    """How many of the log's events have happened."""
    exclude: np.ndarray = NONE
    include: np.ndarray = NONE
    """Items that are candidates whatever the sources and the filters say."""


@dataclass(frozen=True)
class Candidates:
    """The lists of some queries, one after another."""

    query: np.ndarray
    item: np.ndarray
    cause: np.ndarray
    """The item of the user's event that did most to retrieve it, or -1."""
    cold: np.ndarray
    """Whether the user has no event yet."""
    features: dict[str, np.ndarray]


class Retriever:
    """`weights` and `alike` are [items, items], and `vectors` is [items, tokens]."""

    def __init__(
        self,
        history: History,
        weights: sparse.csr_matrix,
        alike: sparse.csr_matrix,
        vectors: sparse.csr_matrix,
    ) -> None:
        self.history, self.alike = history, alike
        self._weights, self._alike, self._vectors = map(_arrays, (weights, alike, vectors))
        self._known = vectors.shape[0]
        self._profile = np.zeros((vectors.shape[1], 3), np.float32)
        self._slots, self._orders, self._sorted_at = NONE, [NONE, NONE], (-1, 0.0, 0)
        # Sorting the catalogue is repaid by the events between two sorts.
        self._stride = max(NEWEST, weights.shape[0] // 8)

    def candidates(
        self, queries: Sequence[Query], allowed: np.ndarray, repeats: bool, top: int
    ) -> Candidates:
        """Enough of the `allowed` items for lists of `top`. Queries are best in time order."""
        quotas = _QUOTAS * min(-(-top // 25), 4)
        quotas[[TRENDING, POPULAR]] = np.maximum(quotas[[TRENDING, POPULAR]], top)
        with self.history.lock:
            if len(self._slots) < (items := len(self.history.last_of_item)):
                self._slots, self._pool = grown(NONE, items, -1), np.empty(items, np.int32)
                self._scores = np.empty((items, SOURCES), np.float32)
                self._causes = np.empty((items, 4))
            allowed = grown(allowed, items)
            lists = [self._list(query, allowed, repeats, quotas) for query in queries]
            sizes = [len(each[0]) for each in lists]
            cursors = np.array([query.cursor for query in queries])
            parts = map(np.concatenate, zip(*lists, strict=True))
            return self._described(np.repeat(np.arange(len(lists)), sizes), cursors, *parts)

    def _described(self, query: np.ndarray, cursors: np.ndarray, *parts: np.ndarray) -> Candidates:
        """With the features. Those of time are as of the newest visible event."""
        item, scores, cause, of_item, cosines, best, last = parts
        nodes, decay = self.history.nodes, self.history.decay
        newest, own, causes = nodes[np.maximum(cursors - 1, 0)], nodes[of_item], nodes[cause]
        clock, seen, caused = newest["clock"][query], of_item >= 0, cause >= 0
        idle = np.where(seen, clock - own["clock"], np.inf)
        counts = own["counts"] * np.exp(-np.where(seen, idle, 0)[:, None] * decay) * seen[:, None]
        # Shares, since a count that never decays would track the date.
        shares = np.log((counts + 1e-3) / (newest["totals"][query] + 1))
        features = dict(zip(_PERSONAL, np.arcsinh(100 * scores[:, :TRENDING]).T, strict=True))
        for source in _RELATIVE:
            relative = scores[:, source] / (best[query, source] + 1e-3)
            features[f"{_PERSONAL[source]}, against the best"] = np.arcsinh(5 * relative)
        features |= zip(_LIKENESS + SHARES, [*cosines.T, *shares.T], strict=True)
        spans = {
            "item's age": np.where(seen, clock - own["launch"], 0),
            "time since the item's last event": idle,
            "time since the cause": np.where(caused, clock - causes["clock"], np.inf),
            "time since the user's last event": clock - nodes["clock"][last[query]],
        }
        # In 64ths of a trend's half-life, and bounded, since an age too would track the date.
        features |= {name: np.clip(span * decay[1] * 92, 0, 4096) for name, span in spans.items()}
        features["weight of the cause"] = np.where(caused, causes["weight"], 1)
        features["user's events"] = best[query, OWN]
        cause = np.where(caused, causes["item"], -1)
        return Candidates(query, item, cause, last[query] < 0, features)

    def _list(
        self, query: Query, allowed: np.ndarray, repeats: bool, quotas: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        history, orders = self.history, self._sorted_items(query.cursor)
        history.seek(query.cursor)
        last = int(history.last_of_user[query.user]) if query.user >= 0 else -1
        depth = 3 * quotas[TRENDING] + len(query.exclude)
        while True:  # Go further down the trending items, until the filters leave a full list.
            heads = [head[allowed[head]] for head in (order[:depth] for order in orders)]
            size = sources.scored(
                *(history.nodes, history.last_of_item, query.cursor, last),
                *(self._weights, self._alike, np.concatenate([*heads, query.include])),
                *(history.decay, self._slots, self._pool, self._scores, self._causes),
            )
            pool, scores = self._pool[:size], self._scores[:size]
            eligible = allowed.take(pool)
            if len(history.last_of_item) > self._known:
                # An item that only the events name does not exist before its first.
                eligible &= (pool < self._known) | (history.last_of_item.take(pool) >= 0)
            excluded = 0
            if len(query.exclude):
                eligible[unwanted := np.isin(pool, query.exclude)] = False
                excluded = np.count_nonzero(unwanted)
            taken, best, had = sources.chosen(scores, eligible, repeats, quotas)
            left = min(map(len, heads)) - had - excluded
            if left >= quotas[TRENDING] or depth >= len(orders[0]):
                break
            depth *= 4
        if len(query.include):
            taken |= np.isin(pool, query.include)
        taken = np.flatnonzero(taken)
        items, causes = pool[taken], self._causes[taken, 0].astype(np.int64)
        cosines = sources.likeness(history.nodes, last, items, self._vectors, self._profile)
        found = items, scores[taken], causes, history.last_of_item[items], cosines
        return *found, best[None], np.array([last])

    def _sorted_items(self, cursor: int) -> list[np.ndarray]:
        """All items, trending first and popular first, as of a little before `cursor`."""
        history, start = self.history, cursor - cursor % self._stride
        # A late event changes which event stands just before the start.
        state = start, history.nodes["time"][max(start - 1, 0)], len(history.last_of_item)
        if state != self._sorted_at:
            history.seek(start)
            counts = map(history.counts, (1, RATES - 1))
            self._orders = [np.argsort(-c, kind="stable").astype(np.int32) for c in counts]
            self._sorted_at = state
        return self._orders


def _arrays(matrix: sparse.csr_matrix) -> tuple[np.ndarray, ...]:
    """Always of the same types, so that the kernels are compiled once."""
    parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float32)
    return tuple(np.require(part, kind, "CW") for part, kind in parts)
