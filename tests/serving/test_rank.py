import asyncio
import shutil

import pytest

import deepcross
from deepcross.serving import request
from deepcross.serving.app import Service
from deepcross.serving.reload import Watched

ITEMS = ["i4", "i0", "i7", "i9"]


@pytest.fixture
def scene(stored, within, tmp_path):
    """A server of the stored model, whose table of users may change."""
    folder = stored[1]
    join = {
        "user": str(shutil.copy(folder / "users.csv", tmp_path)),
        "item": folder / "items.parquet",
    }
    config = {"data": {"join": join}}
    watched = Watched(
        folder / "m",
        lambda: deepcross.load(folder / "m", config=config)._scorer,
        [f"{tmp_path}/*.csv"],
    )
    service = Service(watched.ready())

    def ask(route, **body):
        client = within(service)
        return asyncio.run(client.post(route, json=body) if body else client.get(route))

    return ask, lambda: [asyncio.run(watched.look(service)) for _ in range(2)]


@pytest.mark.parametrize("slice_bytes", [1, 10_000])
def test_keys_alone_are_ranked_as_in_python(scene, stored, monkeypatch, slice_bytes):
    monkeypatch.setattr(request, "SLICE_BYTES", slice_bytes)
    columns = {"item": ITEMS, "bid": [1, 3, 2, 0.5]}
    options = {"context": {"user": 3}, "top": 3, "weights": {"like": 2}, "times": "bid"}
    order, scores = stored[0].rank(columns, **options)
    for rows in (columns, [{"item": i, "Bid": b} for i, b in zip(*columns.values(), strict=True)]):
        assert scene[0]("/rank", rows=rows, **options).json() == {
            "order": order.tolist(),
            "scores": pytest.approx(scores.tolist(), abs=1e-6),
            "model_id": stored[0].model_id,
        }
    assert scene[0]("/rank", rows=[], **options).json()["order"] == []


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"top": "3"}, 422, "top is '3'"),
        ({"weight": {}}, 422, "Did you mean 'weights'"),
        ({"times": ["bid"]}, 422, "must be a column's name"),
        ({"times": "bid"}, 422, "the request, row 2: column 'bid'"),
        ({"context": {}}, 422, "no column 'user' in the request"),
        ({"context": {"user": 3, "item": "i3"}}, 422, "'item' is both in the context and in the"),
        ({"context": {"user": {"id": 3}}}, 422, "the context: column 'user' holds"),
        ({"rows": [{"item": "i1", "price": 2}]}, 422, "'price' is both in the request and in"),
        ({"rows": {"item": ["i1"] * 10_001}}, 413, "10,001 rows"),
    ],
)
def test_a_faulty_request_is_refused(scene, body, status, message):
    training_range = {"context": {"user": 3}, "rows": {"item": ["i1", "i2"], "bid": [1, "free"]}}
    answer = scene[0]("/rank", **training_range | body)
    assert answer.status_code == status
    assert message in answer.json()["error"]


@pytest.mark.parametrize("route", ["/rank", "/predict"])
def test_the_hint_for_an_absent_column_covers_the_context(scene, route):
    for key, hint in (("usr", "Did you mean 'usr'?"), ("who", "The choices are 'who', 'item'.")):
        assert hint in scene[0](route, rows={"item": ITEMS}, context={key: 3}).json()["error"]


def test_a_context_still_wins_over_a_row_to_predict(scene):
    both = scene[0]("/predict", rows={"item": ["i1"]}, context={"user": 3, "item": "i3"}).json()
    one = scene[0]("/predict", rows=[{"user": 3, "item": "i3"}]).json()
    assert both["predictions"]["click"] == pytest.approx(one["predictions"]["click"], abs=1e-6)


@pytest.mark.parametrize("given", [1, 2])
def test_a_forgotten_join_is_named_after_the_address(started, stored, given):
    joins = [f"--join=user={stored[1]}/users.csv", f"--join=item={stored[1]}/items.parquet"]
    with started(stored[1] / "m", "", *joins[:given]) as (process, client):
        assert client.get("/health").status_code == 200
        process.terminate()
        lines = process.stderr.read().splitlines()
    assert len(lines) == 2 - given
    assert all("Training had --join item=items.parquet. Give" in line for line in lines)


def test_changed_tables_are_taken_up_and_a_broken_one_is_not(scene, stored, tmp_path):
    ask, look = scene

    def scores():
        return ask("/rank", rows={"item": ITEMS}, context={"user": 99}).json()["scores"]

    before = scores()
    assert 'deepcross_absent_keys_total{key="user"} 1.0' in ask("/metrics").text
    for broken in ("user,city\n99,a\n99,b\n", "user,town\n99,a\n", f"user,city\n1,{'x' * 2**20}\n"):
        (tmp_path / "users.csv").write_text(broken)
        look()
        assert scores() == before
    assert "deepcross_reload_failures_total 3.0" in ask("/metrics").text
    (tmp_path / "users.csv").write_text("user,city\n99,a\n")
    look()
    _, expected = stored[0].rank({"item": ITEMS}, context={"user": 99, "city": "a"})
    assert scores() == pytest.approx(expected.tolist(), abs=1e-6)
    assert scores() != before


def test_the_description_asks_only_for_what_no_table_gives(scene):
    described = scene[0]("/openapi.json").json()
    assert set(described["components"]["schemas"]["Row"]["properties"]) == {"user", "item"}
    assert "/rank" in described["paths"]
