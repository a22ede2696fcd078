"""Slices, and the order in which requests get their turns."""

import asyncio
import threading

import pytest

from deepcross.serving import routes
from deepcross.serving.app import Service
from deepcross.serving.turns import Turns


@pytest.fixture(autouse=True)
def _small_slices(monkeypatch):
    monkeypatch.setattr("deepcross.serving.request.SLICE_BYTES", 600)


@pytest.fixture
def ask(served, within):
    client = within(Service(served._scorer))
    return lambda body: asyncio.run(client.post("/predict", json=body)).json()


@pytest.fixture
def sizes(monkeypatch):
    """The rows of each call of the model."""
    seen, real = [], routes.scored

    def scored(plan, rows):
        seen.append(len(rows["ad"] if isinstance(rows, dict) else rows))
        return real(plan, rows)

    monkeypatch.setattr(routes, "scored", scored)
    return seen


@pytest.mark.filterwarnings("ignore:Column .price. is missing")
def test_slices_give_the_scores_of_the_whole(ask, served, rows, sizes):
    for row in rows[:-1]:
        del row["price"]  # So most slices have no such key.
    for row in rows[5:]:
        row["SITE"] = row.pop("site")
    answer = ask({"rows": rows})
    assert answer["probabilities"] == pytest.approx(served.predict(rows), abs=1e-6)
    assert len(sizes) > 3


def test_a_long_row_ends_its_slice(ask, rows, sizes):
    ask({"rows": [rows[0] | {"query": "word " * 200}] * 2 + rows[:2]})
    assert sizes == [1, 1, 2]


def test_a_long_context_counts_in_every_row(ask, rows, sizes):
    ask({"rows": [{}] * 3, "context": rows[0] | {"query": "word " * 200}})
    assert sizes == [1, 1, 1]


@pytest.mark.parametrize("value", ["free", {"a": 1}])
def test_a_fault_in_a_later_slice_is_counted_from_the_first_row(ask, rows, value):
    rows[17]["price"] = value
    assert ask({"rows": rows})["error"].startswith("the request, row 18: column 'price' ")


@pytest.mark.parametrize("body_bytes", [[10_000] * 6, [600, 1200, 2400, 4800], [10] * 6])
def test_a_small_request_passes_large_ones_that_are_stuck_in_a_slice(body_bytes):
    gate, begun = threading.Event(), threading.Semaphore(0)

    def large():
        yield
        begun.release()
        return gate.wait(60)

    def small():
        return "answer"
        yield

    async def scene():
        turns = Turns()
        waiting = [asyncio.create_task(turns.run(large(), size)) for size in body_bytes]
        await asyncio.to_thread(begun.acquire)
        try:
            assert await asyncio.wait_for(turns.run(small(), 10), 30) == "answer"
            assert not any(task.done() for task in waiting)
        finally:
            gate.set()
        assert await asyncio.gather(*waiting) == [True] * len(body_bytes)

    asyncio.run(scene())


def test_requests_of_other_sizes_take_turns_and_those_of_one_size_queue():
    order = []

    def steps(name):
        for _ in range(3):
            order.append(name)
            yield

    async def scene():
        turns = Turns()
        sizes = {"A": 10_000, "B": 10_000, "m": 700}
        await asyncio.gather(*(turns.run(steps(name), size) for name, size in sizes.items()))

    asyncio.run(scene())
    assert "".join(order) == "AmAmAmBBB"
