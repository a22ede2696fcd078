"""The events of a log in time order, indexed by user and by item, as of any moment."""

from bisect import bisect_left
from dataclasses import dataclass, fields
from threading import RLock
from typing import Any

import numpy as np

from deepcross.runtime.compiled import Kernel

RATES = 5
"""How many time-decayed counts are kept of an item, from the quickest to one that never decays."""

_NODE = np.dtype(
    [
        *((name, "i4") for name in ("item", "user_before", "user_after", "item_before", "user")),
        ("weight", "f4"),
        *((name, "f8") for name in ("time", "clock", "launch")),
        ("counts", "f4", RATES),
        ("totals", "f8", RATES),
    ],
    align=True,
)


@dataclass(frozen=True)
class Events:
    """Who had which item and when, with users and items as their codes."""

    user: np.ndarray
    item: np.ndarray
    time: np.ndarray
    weight: np.ndarray

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: np.ndarray | slice) -> "Events":
        return Events(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, later: "Events") -> "Events":
        pairs = ((getattr(self, f.name), getattr(later, f.name)) for f in fields(self))
        return Events(*map(np.concatenate, pairs))

    def in_order(self) -> "Events":
        """By time, and each once: the same event may come from two files, or a file and a store."""
        hashes = np.zeros(len(self), np.uint64)
        for part in (self.user, self.item, self.time.view(np.uint64), self.weight.view(np.uint32)):
            hashes = (hashes ^ hashes >> 29 ^ part.astype(np.uint64)) * 0x9E3779B97F4A7C15
        firsts = np.sort(np.unique(hashes, return_index=True)[1])
        return self[firsts[np.argsort(self.time[firsts], kind="stable")]]


class History:
    """Events, each linked to its user's previous and next one, and to its item's previous one.

    Only the first `cursor` events are visible: the lists' heads point into those. So one index
    serves training, which replays the log, and serving, which stays at its end. Each event also
    holds its item's time-decayed `counts`, the same `totals` of all items, and the item's `launch`.
    """

    def __init__(self, half_lives: np.ndarray, longest_gap: float) -> None:
        # There is always a first node, so that an index of -1 can be read and then masked.
        self.nodes, self.decay = np.zeros(1, _NODE), np.log(2) / half_lives
        self.last_of_user, self.last_of_item = np.empty(0, np.int32), np.empty(0, np.int32)
        self.size = self.cursor = 0
        self._longest_gap, self.lock = longest_gap, RLock()
        """Held by whoever reads or adds, since a reader too moves the cursor."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=RLock())

    def reserve(self, users: int, items: int) -> None:
        self.last_of_user = grown(self.last_of_user, users, -1)
        self.last_of_item = grown(self.last_of_item, items, -1)

    def events(self, rows: slice) -> Events:
        nodes = self.nodes[: self.size][rows]
        return Events(*(nodes[field.name] for field in fields(Events)))

    def add(self, events: Events) -> None:
        """In any order. A late event costs as much as all the events that are newer than it."""
        if not len(events):
            return
        start = self.count_before(events.time.min())
        self.seek(start)
        tail = (self.events(slice(start, None)) + events).in_order()
        self.size = start + len(tail)
        self.nodes = grown(self.nodes, self.size)
        for field in fields(Events):
            self.nodes[field.name][start : self.size] = getattr(tail, field.name)
        heads = self.last_of_user, self.last_of_item
        _link(self.nodes, *heads, start, self.size, self.decay, self._longest_gap)
        self.cursor = self.size

    def count_before(self, time: float) -> int:
        """How many events are strictly earlier. For NaN, all."""
        # numpy's own search would first copy the strided column.
        times = self.nodes["time"][: self.size]
        return self.size if time != time else bisect_left(times, time)

    def seek(self, cursor: int) -> None:
        if cursor != self.cursor:
            _seek(self.nodes, self.last_of_user, self.last_of_item, self.cursor, cursor)
            self.cursor = cursor

    def counts(self, rate: int) -> np.ndarray:
        """Each item's decayed count at the cursor, by one of the rates."""
        counts, seen = np.zeros(len(self.last_of_item)), self.last_of_item >= 0
        if self.cursor:
            clock, last = self.nodes["clock"], self.last_of_item[seen]
            decay = np.exp((clock[last] - clock[self.cursor - 1]) * self.decay[rate])
            counts[seen] = self.nodes["counts"][last, rate] * decay
        return counts


def paired(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Two codes as one number, which sorts by the first."""
    return high.astype(np.int64) << 32 | low


def grown(array: np.ndarray, size: int, fill: int = 0) -> np.ndarray:
    """`array`, with room for at least `size` rows."""
    if size <= len(array):
        return array
    larger = np.zeros((size + len(array) // 4, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger


@Kernel
def _link(
    nodes: np.ndarray,
    last_of_user: np.ndarray,
    last_of_item: np.ndarray,
    start: int,
    stop: int,
    decay: np.ndarray,
    longest_gap: float,
) -> None:
    for at in range(start, stop):
        node, previous = nodes[at], nodes[max(at - 1, 0)]
        gap = min(node.time - previous.time, longest_gap)
        node.clock = previous.clock + gap if at else 0.0
        node.user_before, node.item_before = last_of_user[node.user], last_of_item[node.item]
        node.user_after = -1
        if node.user_before >= 0:
            nodes[node.user_before].user_after = at
        known, same = node.item_before >= 0, nodes[max(node.item_before, 0)]
        node.launch = same.launch if known else node.clock
        for k in range(RATES):
            count = same.counts[k] * np.exp((same.clock - node.clock) * decay[k]) if known else 0.0
            node.counts[k] = count + node.weight
            total = previous.totals[k] * np.exp(-gap * decay[k]) if at else 0.0
            node.totals[k] = total + node.weight
        last_of_user[node.user] = last_of_item[node.item] = at


@Kernel
def _seek(
    nodes: np.ndarray, last_of_user: np.ndarray, last_of_item: np.ndarray, start: int, stop: int
) -> None:
    for at in range(start, stop):
        last_of_user[nodes[at].user] = last_of_item[nodes[at].item] = at
    for at in range(start - 1, stop - 1, -1):
        last_of_user[nodes[at].user] = nodes[at].user_before
        last_of_item[nodes[at].item] = nodes[at].item_before
