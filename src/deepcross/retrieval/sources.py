"""The sources of candidates for one user. Their work does not grow with the catalogue."""

import numpy as np

from deepcross.retrieval.history import RATES
from deepcross.runtime.compiled import Kernel

QUOTAS = {
    "goes with the history": 40,
    "goes with recent items": 30,
    "goes with the last visit": 0,
    "follows the last visit": 10,
    "follows recent items": 15,
    "precedes recent items": 5,
    "near recent items": 40,
    "had by similar users": 20,
    "among the alike items": 15,
    "own events": 40,
    "own recent events": 30,
    "trending": 25,
    "popular": 25,
    "trending now": 10,
}
"""Each source's score, and how many candidates it gives for a list of ten."""
(WEIGHTS, RECENT, LAST, NEXT, FOLLOWS, PRECEDES, NEAR, PEERS, ALIKE) = range(9)
(OWN, OWN_RECENT, TRENDING, POPULAR, FRESH) = range(9, len(QUOTAS))
SOURCES = len(QUOTAS)

WEIGHTED, WALKED = 150, 10
"""How many of the user's last events are looked up in the item weights, and in others' events."""
VISITS = 30
"""How many of the user's last visits those may come from."""
WINDOW = 8
"""How far, in events, another user's history is followed to either side of a shared item."""
NEWEST = 256
"""The items of this many of the log's newest events may be trending."""


@Kernel
def scored(
    nodes: np.ndarray,
    last_of_item: np.ndarray,
    cursor: int,
    last: int,
    weights: tuple[np.ndarray, np.ndarray, np.ndarray],
    alike: tuple[np.ndarray, np.ndarray, np.ndarray],
    listed: np.ndarray,
    decay: np.ndarray,
    slots: np.ndarray,
    pool: np.ndarray,
    scores: np.ndarray,
    causes: np.ndarray,
) -> int:
    """Score the items that some source finds for the user whose last visible event is `last`.

    It fills, and gives the length of, `pool` (the items), `scores` [items, sources] and `causes`.
    `causes[:, :2]` has the user's event that did most for the item, or -1, and how much it did.
    Its other two columns hold the running sum of the event at hand. `listed` items are scored as
    trending. `slots` is all -1 before and after.
    """
    size = np.zeros(1, np.int64)
    now = nodes[cursor - 1].clock if cursor else 0.0

    def slot_of(item: int) -> int:
        if slots[item] < 0:
            slots[item], pool[size[0]] = size[0], item
            for k in range(SOURCES):
                scores[size[0], k] = 0
            causes[size[0], 0], causes[size[0], 1], causes[size[0], 2] = -1, 0, -1
            size[0] += 1
        return slots[item]

    def credit(slot: int, event: int, amount: float) -> None:
        total = amount + (causes[slot, 3] if causes[slot, 2] == event else 0.0)
        causes[slot, 2], causes[slot, 3] = event, total
        if total > causes[slot, 1]:
            causes[slot, 0], causes[slot, 1] = event, total

    # The user's own items.
    at = last
    while at >= 0:
        node = nodes[at]
        slot = slot_of(node.item)
        scores[slot, OWN] += node.weight
        scores[slot, OWN_RECENT] += node.weight * np.exp((node.clock - now) * decay[2])
        credit(slot, at, 1e9)
        at = node.user_before
    own = size[0]

    at, visits = last, 0  # Events at one time are one visit, such as a basket.
    for step in range(WEIGHTED):
        if at < 0 or visits == VISITS:
            break
        node = nodes[at]
        item, recent = node.item, node.weight * 0.7**visits
        if item < len(weights[0]) - 1:
            lasting = node.weight * 0.95**visits
            for k in range(weights[0][item], weights[0][item + 1]):
                slot, weight = slot_of(weights[1][k]), weights[2][k]
                scores[slot, WEIGHTS] += lasting * weight
                scores[slot, RECENT] += recent * weight
                scores[slot, LAST] += 0.0 if visits else weight
                credit(slot, at, recent * weight)
        if item < len(alike[0]) - 1 and visits < 4:
            for k in range(alike[0][item], alike[0][item + 1]):
                slot = slot_of(alike[1][k])
                scores[slot, ALIKE] += recent * alike[2][k]
                credit(slot, at, recent * alike[2][k] / 1000)

        # What other users had just before and after this item, as of now.
        others, other = np.empty(12 + 120 // (step + 1) if step < WALKED else 0, np.int32), 0
        found = last_of_item[item]
        for _ in range(2 * len(others)):
            if found < 0 or other == len(others):
                break
            if nodes[found].user != node.user:
                others[other], other = found, other + 1
            found = nodes[found].item_before
        window, distances = np.empty(2 * WINDOW, np.int32), np.empty(2 * WINDOW, np.int32)
        for start in others[:other]:
            count = shared = 0
            for sign in (1, -1):
                found = start
                for distance in range(1, WINDOW + 1):
                    found = nodes[found].user_after if sign > 0 else nodes[found].user_before
                    if not 0 <= found < cursor:
                        break
                    if nodes[found].item != item:
                        window[count], distances[count] = (
                            slot_of(nodes[found].item),
                            sign * distance,
                        )
                        shared, count = shared + (window[count] < own), count + 1
            share = 1 / (other + 5)
            for k in range(count):
                slot, closeness = window[k], share / abs(distances[k])
                scores[slot, NEXT] += share if distances[k] == 1 and not visits else 0.0
                scores[slot, FOLLOWS if distances[k] > 0 else PRECEDES] += (
                    recent * closeness**2 / share
                )
                scores[slot, NEAR] += recent * closeness
                scores[slot, PEERS] += recent * shared**2 * np.sqrt(share * closeness / (count + 4))
                credit(slot, at, recent * closeness)
        at = node.user_before
        visits += at >= 0 and nodes[at].time != node.time

    for k in range(-min(NEWEST, cursor), len(listed)):
        item = listed[k] if k >= 0 else nodes[cursor + k].item
        slot = slot_of(item)
        for source, rate in ((FRESH, 0), (TRENDING, 1), (POPULAR, RATES - 1)):
            count = 0.0
            if last_of_item[item] >= 0:
                node = nodes[last_of_item[item]]
                count = node.counts[rate] * np.exp((node.clock - now) * decay[rate])
            scores[slot, source] = count + 1e-30  # Even an item with no event can fill a list.
    for item in pool[: size[0]]:
        slots[item] = -1
    return size[0]


@Kernel
def chosen(
    scores: np.ndarray, eligible: np.ndarray, repeats: bool, quotas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """A mask of each source's best eligible items. The user's own count only for their sources.

    It also gives each source's best score of a new item, which no filter changes, and how many of
    the eligible trending items the user has had.
    """
    taken, best, had = np.zeros(len(scores), np.bool_), np.zeros(SOURCES, np.float32), 0
    # A row for each source, best first. The last column is spare.
    values = np.zeros((SOURCES, quotas.max() + 1), np.float32)
    places = np.full(values.shape, -1)
    for slot in range(len(scores)):
        own = scores[slot, OWN] > 0
        had += own and eligible[slot] and scores[slot, TRENDING] > 0
        best[OWN] += scores[slot, OWN]
        for source in range(SOURCES):
            value, k = scores[slot, source], quotas[source]
            if not own and value > best[source]:
                best[source] = value
            if not (k and value > values[source, k - 1] and eligible[slot]) or (
                own and not repeats
            ):
                continue
            if own and source != OWN and source != OWN_RECENT:
                taken[slot] |= source >= TRENDING
                continue
            while k and values[source, k - 1] < value:
                values[source, k], places[source, k] = values[source, k - 1], places[source, k - 1]
                k -= 1
            values[source, k], places[source, k] = value, slot
    for source in range(SOURCES):
        for k in range(quotas[source]):
            if places[source, k] >= 0:
                taken[places[source, k]] = True
    return taken, best, had


@Kernel
def likeness(
    nodes: np.ndarray,
    last: int,
    items: np.ndarray,
    vectors: tuple[np.ndarray, np.ndarray, np.ndarray],
    profile: np.ndarray,
) -> np.ndarray:
    """[items, 3]: the cosines with the user's last item, recent items and history, by content.

    `profile` [tokens, 3] is all 0 before and after.
    """
    starts, tokens, values = vectors
    cosines, totals = np.zeros((len(items), 3), np.float32), np.full(3, 1e-9)
    for clearing in (False, True):
        at = last
        for step in range(50):
            if at < 0:
                break
            item, shares = nodes[at].item, (0.0 if step else 1.0, 0.7**step, 0.98**step)
            for j in range(3):
                totals[j] += shares[j]
                for k in (
                    range(starts[item], starts[item + 1]) if item < len(starts) - 1 else range(0)
                ):
                    profile[tokens[k], j] += (
                        -profile[tokens[k], j] if clearing else shares[j] * values[k]
                    )
            at = nodes[at].user_before
        for row in range(0 if clearing else len(items)):
            if items[row] < len(starts) - 1:
                for k in range(starts[items[row]], starts[items[row] + 1]):
                    for j in range(3):
                        cosines[row, j] += profile[tokens[k], j] * values[k] / totals[j]
    return cosines
