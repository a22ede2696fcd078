"""The sources of candidates for one user. Their work does not grow with the catalogue."""

import numpy as np

from deepcross.retrieval.history import RATES
from deepcross.runtime.compiled import Kernel

QUOTAS = {
    "goes with the whole history": 25,
    "goes with the later history": 25,
    "goes with recent items": 25,
    "goes with the last visit": 0,
    "follows the last visit": 10,
    "follows recent items": 15,
    "precedes recent items": 5,
    "near recent items": 40,
    "had by similar users": 20,
    "among the alike items": 15,
    "own events": 30,
    "own events of later visits": 30,
    "own recent events": 20,
    "trending": 25,
    "popular": 15,
    "trending now": 10,
}
"""Each source's score, and how many candidates it gives for a list of ten."""
WHOLE, LATER, RECENT, LAST, NEXT, FOLLOWS, PRECEDES, NEAR, PEERS, ALIKE = range(10)
OWN, OWN_LATER, OWN_RECENT, TRENDING, POPULAR, FRESH = range(10, SOURCES := len(QUOTAS))

SLOW, FAST = 0.9, 0.7
"""What is left of an event after each further visit, in the later history and in recent items."""
WEIGHTED, WALKED = 300, 10
"""How many of the user's last items are looked up in the item weights, and in others' events."""
WINDOW = 8
"""How far, in events, another user's history is followed to either side of a shared item."""
NEWEST = 256
"""The items of this many of the log's newest events may be trending."""

FOUND = np.dtype(
    [
        ("item", "i4"),
        ("eligible", "i4"),
        ("newest", "i4"),  # The item's newest event, or -1.
        ("cause", "i4"),  # The user's event that did most for the item, or -1,
        ("visits", "i4"),  # how many visits ago that was,
        ("credit", "f4"),  # and how much it did.
        ("crediting", "i4"),  # The user's event at hand,
        ("running", "f4"),  # and how much it has done so far.
    ]
)
Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The `indptr`, `indices` and `data` of a CSR matrix."""


@Kernel
def scored(
    log: tuple[np.ndarray, np.ndarray, np.ndarray, int],
    last: int,
    matrices: tuple[Sparse, Sparse],
    filters: tuple[np.ndarray, int, np.ndarray, np.ndarray],
    orders: np.ndarray,
    depth: int,
    buffers: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> tuple[int, int, int]:
    """Score the items that some source finds for the user whose last visible event is `last`.

    It fills `pool` with them, the user's own first, and `scores` [items, sources]. It gives their
    number, that of the user's own, and that of the user's visits. It goes down each of the `orders`
    of the catalogue until `depth` new items have passed the filters. `slots`, each item's place in
    the pool, is left all -1.
    """
    nodes, last_of_item, decay, cursor = log
    (weights, alike), (allowed, listed, exclude, include) = matrices, filters
    # The scores are no field of the pool, since numba drops writes to a record's nested array here.
    slots, pool, scores = buffers
    size, now = np.zeros(1, np.int64), nodes[max(cursor - 1, 0)].clock

    def slot_of(item: int) -> int:
        if slots[item] < 0:
            slots[item], new = size[0], pool[size[0]]
            new.item, new.newest = item, last_of_item[item]
            # An item that only the events name does not exist before its first.
            new.eligible = allowed[item] and (item < listed or new.newest >= 0)
            new.cause, new.visits, new.credit, new.crediting = -1, -1, 0, -1
            for k in range(SOURCES):
                scores[size[0], k] = 0
            size[0] += 1
        return slots[item]

    def credit(found: np.record, own: np.record, amount: float) -> None:
        found.running = amount + (found.running if found.crediting == own.cause else 0.0)
        found.crediting = own.cause
        if found.running > found.credit:
            found.cause, found.visits, found.credit = own.cause, own.visits, found.running

    # The user's own items. Events at one time are one visit, such as a basket.
    at, visits = last, 0
    while at >= 0:
        node, slot = nodes[at], slot_of(nodes[at].item)
        if pool[slot].cause < 0:
            pool[slot].cause, pool[slot].visits, pool[slot].credit = at, visits, np.inf
        scores[slot, OWN] += node.weight
        scores[slot, OWN_LATER] += node.weight * SLOW**visits
        scores[slot, OWN_RECENT] += node.weight * np.exp((node.clock - now) * decay[2])
        at = node.user_before
        visits += at < 0 or nodes[at].time != node.time
    owned = size[0]

    # What goes with them by the item weights, and what is like them.
    for step, own in enumerate(pool[: min(owned, WEIGHTED)]):
        whole, later = nodes[own.cause].weight, scores[step, OWN_LATER]
        recent = whole * FAST**own.visits
        if own.item < len(weights[0]) - 1:
            for k in range(weights[0][own.item], weights[0][own.item + 1]):
                slot = slot_of(weights[1][k])
                weight = 0.0 if slot == step else weights[2][k]
                scores[slot, WHOLE] += whole * weight
                scores[slot, LATER] += later * weight
                scores[slot, RECENT] += recent * weight
                scores[slot, LAST] += 0.0 if own.visits else weight
                credit(pool[slot], own, recent * weight)
        if own.item < len(alike[0]) - 1 and own.visits < 4:
            for k in range(alike[0][own.item], alike[0][own.item + 1]):
                slot = slot_of(alike[1][k])
                scores[slot, ALIKE] += recent * alike[2][k]
                credit(pool[slot], own, recent * alike[2][k] / 1000)

    # What other users had just before and after them, as of now.
    window, distances = np.empty(2 * WINDOW, np.int32), np.empty(2 * WINDOW, np.int32)
    for step, own in enumerate(pool[: min(owned, WALKED)]):
        others, number, at = np.empty(12 + 120 // (step + 1), np.int32), 0, own.newest
        for _ in range(2 * len(others)):
            if at < 0 or number == len(others):
                break
            if nodes[at].user != nodes[last].user:
                others[number], number = at, number + 1
            at = nodes[at].item_before
        recent, share = nodes[own.cause].weight * FAST**own.visits, 1 / (number + 5)
        for start in others[:number]:
            count, shared = 0, 0
            for sign in (1, -1):
                at = start
                for distance in range(1, WINDOW + 1):
                    at = nodes[at].user_after if sign > 0 else nodes[at].user_before
                    if not 0 <= at < cursor:
                        break
                    if nodes[at].item != own.item:
                        window[count], distances[count] = slot_of(nodes[at].item), sign * distance
                        shared, count = shared + (window[count] < owned), count + 1
            for k in range(count):
                slot, distance = window[k], abs(distances[k])
                near = recent * share / distance
                scores[slot, NEXT] += share if distances[k] == 1 and not own.visits else 0.0
                scores[slot, FOLLOWS if distances[k] > 0 else PRECEDES] += near / distance
                scores[slot, NEAR] += near
                scores[slot, PEERS] += near * shared**2 * np.sqrt(distance / (count + 4))
                credit(pool[slot], own, near)

    for item in exclude:
        pool[slot_of(item)].eligible = False
    for item in include:
        slot_of(item)

    # What is trending or popular. Even an item with no event gets a score, so it can fill a list.
    for at in range(max(cursor - NEWEST, 0), cursor):
        scores[slot_of(nodes[at].item), TRENDING] = 1e-30
    for order in orders:
        passed = 0
        for item in order:
            if passed == depth:
                break
            if allowed[item]:
                slot = slot_of(item)
                scores[slot, TRENDING] = 1e-30
                passed += pool[slot].eligible and slot >= owned
    for slot, found in enumerate(pool[: size[0]]):
        slots[found.item] = -1
        if scores[slot, TRENDING] and found.newest >= 0:
            node = nodes[found.newest]
            for source, rate in ((FRESH, 0), (TRENDING, 1), (POPULAR, RATES - 1)):
                scores[slot, source] += node.counts[rate] * np.exp((node.clock - now) * decay[rate])
    return size[0], owned, visits


@Kernel
def chosen(
    pool: np.ndarray, scores: np.ndarray, owned: int, repeats: bool, quotas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A mask of each source's best eligible items. The user's own take no new item's place.

    It also gives what no filter changes: each source's best score of a new item or, for a source
    of the user's own items, their sum.
    """
    taken, best = np.zeros(len(pool), np.bool_), np.zeros(SOURCES, np.float32)
    # A row for each source, best first. The last column is spare.
    values = np.zeros((SOURCES, quotas.max() + 1), np.float32)
    places = np.full(values.shape, -1)
    for slot, found in enumerate(pool):
        wanted = found.eligible and (repeats or slot >= owned)
        for source in range(SOURCES):
            value, k = scores[slot, source], quotas[source]
            if OWN <= source <= OWN_RECENT:
                best[source] += value
            elif slot < owned:
                taken[slot] |= wanted and source == TRENDING and value > 0
                continue
            else:
                best[source] = max(best[source], value)
            if wanted and k and value > values[source, k - 1]:
                while k and values[source, k - 1] < value:
                    values[source, k] = values[source, k - 1]
                    places[source, k], k = places[source, k - 1], k - 1
                values[source, k], places[source, k] = value, slot
    for source in range(SOURCES):
        for slot in places[source, : quotas[source]]:
            if slot >= 0:
                taken[slot] = True
    return taken, best


@Kernel
def likeness(
    nodes: np.ndarray, last: int, items: np.ndarray, vectors: Sparse, profile: np.ndarray
) -> np.ndarray:
    """[items, 3]: the cosines with the user's last item, recent items and history, by content.

    `profile` [tokens, 3] is left all 0.
    """
    starts, tokens, values = vectors
    cosines, totals = np.zeros((len(items), 3), np.float32), np.full(3, 1e-9)

    def places(item: int) -> range:
        return range(starts[item], starts[item + 1]) if item < len(starts) - 1 else range(0)

    own: list[int] = []
    at = last
    while at >= 0 and len(own) < 50:
        for j, decay in enumerate((0.0, FAST, 0.98)):
            share = decay ** len(own)
            totals[j] += share
            for k in places(nodes[at].item):
                profile[tokens[k], j] += share * values[k]
        own.append(nodes[at].item)
        at = nodes[at].user_before
    for row, item in enumerate(items):
        for k in places(item):
            for j in range(3):
                cosines[row, j] += profile[tokens[k], j] * values[k] / totals[j]
    for item in own:
        for k in places(item):
            profile[tokens[k]] = 0
    return cosines
