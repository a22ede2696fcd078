"""Retrieval: the candidates of some users, with the numbers that the ranker scores them by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from deepcross.retrieval import sources
from deepcross.retrieval.history import RATES, History, grown
from deepcross.retrieval.sources import FOUND, NEWEST, OWN, OWN_LATER, POPULAR, QUOTAS, TRENDING

NONE: np.ndarray = np.empty(0, np.int32)
_QUOTAS = np.array(list(QUOTAS.values()))
_PERSONAL = list(QUOTAS)[:TRENDING]
_RELATIVE = [sources.WHOLE, sources.LATER, sources.RECENT, sources.NEAR, sources.PEERS]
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
        self.history, self.alike, self._repeats = history, alike, weights.diagonal()
        self._matrices, self._vectors = (_arrays(weights), _arrays(alike)), _arrays(vectors)
        self._listed, self._profile = vectors.shape[0], np.zeros((vectors.shape[1], 3), np.float32)
        self._orders, self._sorted_at = NONE, (-1, 0.0, 0)
        self._buffers: tuple[np.ndarray, ...] = (NONE,) * 3
        # Sorting the catalogue is repaid by the events between two sorts.
        self._stride = max(NEWEST, weights.shape[0] // 8)

    def candidates(
        self, queries: Sequence[Query], allowed: np.ndarray, repeats: bool, top: int
    ) -> Candidates:
        """Enough of the `allowed` items for lists of `top`. Queries are best in time order."""
        quotas = _QUOTAS * min(-(-top // 25), 4)
        quotas[[TRENDING, POPULAR]] = np.maximum(quotas[[TRENDING, POPULAR]], top)
        with self.history.lock:
            if len(self._buffers[0]) < (items := len(self.history.last_of_item)):
                scores = np.empty((items, len(QUOTAS)), np.float32)
                self._buffers = grown(NONE, items, -1), np.empty(items, FOUND), scores
                self._repeats = grown(self._repeats, items)
            allowed = grown(allowed, items)
            lists = [self._list(query, allowed, repeats, quotas) for query in queries]
            found, scores, cosines, best, counts = map(np.concatenate, zip(*lists, strict=True))
            query = np.repeat(np.arange(len(lists)), [len(each[0]) for each in lists])
            cursor, last, owned, visits = counts[query].T
            features = _of_sources(scores, best[query], visits)
            features |= zip(_LIKENESS, cosines.T, strict=True)
            features |= _of_times(self.history, found, cursor, last)
            features["user's items"] = owned
            features["item's percentage of repeats"] = 100 * self._repeats[found["item"]]
            cause = np.where(found["cause"] >= 0, self.history.nodes["item"][found["cause"]], -1)
            return Candidates(query, found["item"], cause, last < 0, features)

    def _list(
        self, query: Query, allowed: np.ndarray, repeats: bool, quotas: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        history, orders = self.history, self._sorted_items(query.cursor)
        history.seek(query.cursor)
        last = int(history.last_of_user[query.user]) if query.user >= 0 else -1
        log = history.nodes, history.last_of_item, history.decay, query.cursor
        filters = allowed, self._listed, query.exclude, query.include
        depth = 2 * quotas[TRENDING]  # With room for the items that have risen since the sort.
        size, owned, visits = sources.scored(
            log, last, self._matrices, filters, orders, depth, self._buffers
        )
        pool, scores = self._buffers[1][:size], self._buffers[2][:size]
        taken, best = sources.chosen(pool, scores, owned, repeats, quotas)
        if len(query.include):
            taken |= np.isin(pool["item"], query.include)
        found = pool.compress(taken)
        items = found["item"].copy()
        cosines = sources.likeness(history.nodes, last, items, self._vectors, self._profile)
        counts = np.array([[query.cursor, last, owned, visits]])
        return found, scores[taken], cosines, best[None], counts

    def _sorted_items(self, cursor: int) -> np.ndarray:
        """[2, items]: trending first and popular first, as of a little before `cursor`."""
        history, start = self.history, cursor - cursor % self._stride
        # A late event changes which event stands just before the start.
        state = start, history.nodes["time"][max(start - 1, 0)], len(history.last_of_item)
        if state != self._sorted_at:
            history.seek(start)
            counts = np.array([history.counts(1), history.counts(RATES - 1)])
            self._orders = np.argsort(-counts, kind="stable").astype(np.int32)
            self._sorted_at = state
        return self._orders


def _of_sources(scores: np.ndarray, best: np.ndarray, visits: np.ndarray) -> dict[str, np.ndarray]:
    """Each source's score, alone and against the others of its list."""
    features = dict(zip(_PERSONAL, np.arcsinh(100 * scores[:, :TRENDING]).T, strict=True))
    relative = np.arcsinh(5 * scores[:, _RELATIVE] / (best[:, _RELATIVE] + 1e-3))
    features |= {
        f"{_PERSONAL[k]}, against the best": relative[:, j] for j, k in enumerate(_RELATIVE)
    }
    later_visits = (1 - sources.SLOW**visits) / (1 - sources.SLOW)
    return features | {
        "own share of visits": scores[:, OWN] / (visits + 1),
        "own share of later visits": scores[:, OWN_LATER] / (later_visits + 1),
        "user's events": best[:, OWN],
        "user's visits": visits,
    }


def _of_times(
    history: History, found: np.ndarray, cursor: np.ndarray, last: np.ndarray
) -> dict[str, np.ndarray]:
    """The items' counts and ages, as of the newest visible event."""
    nodes, decay = history.nodes, history.decay
    now, own, cause = map(nodes.take, (np.maximum(cursor - 1, 0), found["newest"], found["cause"]))
    clock, seen, caused = now["clock"], found["newest"] >= 0, found["cause"] >= 0
    idle = np.where(seen, clock - own["clock"], np.inf)
    counts = own["counts"] * np.exp(-np.where(seen, idle, 0)[:, None] * decay) * seen[:, None]
    # Shares, since a count that never decays would track the date.
    features = dict(zip(SHARES, np.log((counts + 1e-3) / (now["totals"] + 1)).T, strict=True))
    spans = {
        "item's age": np.where(seen, clock - own["launch"], 0),
        "time since the item's last event": idle,
        "time since the cause": np.where(caused, clock - cause["clock"], np.inf),
        "time since the user's last event": clock - nodes["clock"][last],
    }
    # In 64ths of a trend's half-life, and bounded, since an age too would track the date.
    features |= {name: np.clip(span * decay[1] * 92, 0, 4096) for name, span in spans.items()}
    features["visits since the cause"] = found["visits"]
    return features | {"weight of the cause": np.where(caused, cause["weight"], 1)}


def _arrays(matrix: sparse.csr_matrix) -> tuple[np.ndarray, ...]:
    """Always of the same types, so that the kernels are compiled once."""
    parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float32)
    return tuple(np.require(part, kind, ["C", "W"]) for part, kind in parts)
