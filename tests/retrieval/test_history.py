import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from deepcross.retrieval import examine, neighbours
from deepcross.retrieval.candidates import Query, Retriever
from deepcross.retrieval.history import Events, History

HALF_LIVES = np.array([1, 2, 8, 64, np.inf])
EVENT = st.tuples(st.integers(0, 3), st.integers(0, 4), st.integers(0, 20))


def events_of(rows):
    users, items, times = np.array(rows, np.int32).reshape(-1, 3).T
    return Events(users, items, times.astype(float), np.ones(len(rows), np.float32))


@given(st.lists(st.lists(EVENT, max_size=8), max_size=4), st.integers(0, 21))
def test_counts_are_those_of_the_distinct_earlier_events_in_any_order(batches, moment):
    history = History(HALF_LIVES, longest_gap=100)
    history.reserve(4, 5)
    for batch in batches:
        history.add(events_of(batch))
    history.seek(history.count_before(moment))
    earlier = {event for batch in batches for event in batch if event[2] < moment}
    newest, expected = max((time for *_, time in earlier), default=0), np.zeros(5)
    for _, item, time in earlier:
        expected[item] += 0.5 ** ((newest - time) / 2)
    assert history.counts(1) == pytest.approx(expected, rel=1e-4)
    for user, last in enumerate(history.last_of_user):
        times = [time for own, _, time in earlier if own == user]
        assert (history.nodes["time"][last] == max(times)) if times else last == -1


def test_item_weights_are_each_items_ridge_regression_on_the_others():
    had = np.random.default_rng(0).random((200, 6)) < 0.4
    events = events_of([(user, item, 0) for user, item in np.argwhere(had)])
    others = had[:, 1:].astype(float)
    expected = np.linalg.solve(
        others.T @ others + neighbours.PENALTY * np.eye(5), others.T @ had[:, 0]
    )
    found = neighbours.item_weights(events, 200, 6).toarray()
    assert found[:, 0] == pytest.approx([0, *expected], abs=1e-5)


def test_the_diagonal_holds_each_items_share_of_repeats():
    events = events_of([(0, 0, 1), (0, 0, 2), (0, 0, 3), (1, 0, 4), (1, 1, 4)])
    assert neighbours.item_weights(events, 2, 2).diagonal() == pytest.approx([2 / (4 + 10), 0])


def test_each_source_gives_the_score_of_a_hand_calculation():
    """User 0 had item 0 on two visits, then item 1. User 1 had item 3, then 1, then 2."""
    history = History(HALF_LIVES, longest_gap=100)
    history.reserve(2, 6)
    history.add(events_of([(1, 3, 0), (1, 1, 1), (1, 2, 2), (0, 0, 3), (0, 0, 4), (0, 1, 5)]))
    weights = sparse.csr_matrix(([0.5, 0.2, 0.1], ([0, 0, 1], [0, 4, 4])), (6, 6))
    alike, vectors = sparse.csr_matrix(([0.8], ([1], [5])), (6, 6)), sparse.csr_matrix((6, 1))
    found = Retriever(history, weights, alike, vectors).candidates(
        [Query(0, history.size)], np.ones(6, bool), True, 10
    )
    at = {item: place for place, item in enumerate(found.item)}
    for source, item, expected in [
        ("own events", 0, 2),
        ("own events of later visits", 0, 0.9 + 0.9**2),
        ("goes with the whole history", 0, 0),
        ("goes with the whole history", 4, 0.2 + 0.1),
        ("goes with the later history", 4, (0.9 + 0.9**2) * 0.2 + 0.1),
        ("goes with recent items", 4, 0.7 * 0.2 + 0.1),
        ("goes with the last visit", 4, 0.1),
        ("follows the last visit", 2, 1 / (1 + 5)),
        ("follows recent items", 3, 0),
        ("precedes recent items", 3, 1 / (1 + 5)),
        ("among the alike items", 5, 0.8),
    ]:
        assert np.sinh(found.features[source][at[item]]) / 100 == pytest.approx(expected, 1e-5)
    assert found.features["item's percentage of repeats"][at[0]] == 50
    assert [found.cause[at[item]] for item in (0, 2, 4, 5)] == [0, 1, 0, 1]


@pytest.mark.parametrize("life", [3600, 30 * 86_400])
def test_the_half_life_follows_how_long_items_live(life):
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, 40 * life, 20_000))
    items = (times / life * 20 + 100 - random.exponential(20, len(times))).clip(0).astype(np.int32)
    events = Events(items, items, times, np.ones(len(times), np.float32))
    assert life / 20 < examine.trend_half_life(events) < life
