import asyncio
import shutil

import httpx
import pandas as pd
import pytest

import deepcross
from deepcross.serving.collect import collect
from deepcross.serving.loading import Setup
from deepcross.serving.reload import Reloader
from deepcross.serving.upkeep import Upkeep

pytestmark = pytest.mark.xdist_group("recommender")
LATER = "2024-01-01 00:00:00"


class Server:
    def __init__(self, shop, folder, store=True):
        self.items, model = shutil.copy(shop / "items.csv", folder), shop / "model"
        store = str(folder / "store.db") if store else None
        join, events = {"item": str(self.items)}, {"log": [str(shop / "log.csv")]}
        setup = Setup(model, lambda path: deepcross.load(path)._scorer, join, events, store=store)
        self.reloader = Reloader(setup)
        self.service = self.reloader.service
        Upkeep(self.service, join).tick()

    def post(self, route, status=200, **body):
        client = httpx.AsyncClient(transport=httpx.ASGITransport(self.service.app))
        answer = asyncio.run(client.post(f"http://localhost{route}", json=body))
        assert answer.status_code == status, answer.text
        return answer.json()

    def recommend(self, user, status=200, **options):
        return self.post("/recommend", status, context={"user": user}, **options)


def test_the_route_gives_the_lists_of_recommend(trained, shop, tmp_path):
    server = Server(shop, tmp_path, store=False)
    for options in (
        {},
        {"top": 3, "repeats": True, "exclude": ["i61"], "where": {"colour": ["red"]}},
    ):
        answer = server.recommend("u3", **options)
        expected = trained.recommend([{"user": "u3"}], **options)
        assert answer.keys() == {"items", "scores", "model_id"}
        assert answer["items"] == expected["item"].to_pylist()
        assert answer["scores"] == pytest.approx(expected["score"].to_pylist(), abs=1e-5)
    assert len(server.recommend("u3", explore=0.5)["propensities"]) == 10
    assert len(server.recommend(None)["items"]) == 10
    for bad in (
        {"top": 0},
        {"where": {"size": [1]}},
        {"where": 1},
        {"exclude": [{}]},
        {"repeats": 2},
    ):
        server.recommend("u3", 422, **bad)
    assert "'user'" in server.post("/recommend", 422, context={"usr": "u3"})["error"]
    assert "/recommend" in server.post("/rank", 422, rows=[{"item": "i1"}])["error"]
    assert "/recommend" in server.service.app.openapi()["paths"]


def test_events_and_feedback_count_at_once_and_reach_the_next_model(
    trained, loaded, shop, tmp_path
):
    server, event = Server(shop, tmp_path), {"time": LATER, "user": "new", "item": "i61"}
    server.post("/events", 422, table="log", rows=[event | {"item": "i5"}, event | {"user": None}])
    server.post("/events", table="log", rows=[event])
    answer = server.recommend("new")
    offline = loaded(pd.concat([pd.read_csv(shop / "log.csv"), pd.DataFrame([event])]))
    assert answer["items"] == offline.recommend([{"user": "new"}])["item"].to_pylist()

    for position, outcomes in ((0, {"click": 1}), (0, {"bought": True}), (1, {"click": 0})):
        server.post(
            "/feedback", request_id=answer["request_id"], position=position, outcomes=outcomes
        )
    now = server.recommend("new", top=200)["items"]
    assert (answer["items"][0] in now, answer["items"][1] in now) == (False, True)
    assert Server(shop, tmp_path).recommend("new", top=200)["items"] == now

    collect(server.service.served.breaker.store, out := tmp_path / "collected", 0)
    newer = deepcross.load(shop / "model").update(out / "log", config=out / "settings.yaml")
    events = newer.recommender.log.rows().to_pandas()
    assert events.query("user == 'new'")["item"].tolist() == ["i61", answer["items"][0]]
    assert len(events) == len(trained.recommender.log.rows()) + 2
    assert pd.read_parquet(out / "shown")["item"][:10].tolist() == answer["items"]


def test_a_reloaded_catalogue_drops_items_and_keeps_the_live_events(trained, shop, tmp_path):
    server = Server(shop, tmp_path)
    server.post("/events", table="log", rows=[{"time": LATER, "user": "new", "item": "i61"}])
    first, *rest = server.recommend("new")["items"]
    pd.read_csv(server.items).query("item != @first").to_csv(tmp_path / "next", index=False)
    (tmp_path / "next").replace(server.items)
    for _ in range(2):
        asyncio.run(server.reloader.look())
    found = server.recommend("new", top=200)["items"]
    assert {first, "i61"}.isdisjoint(found)
    assert len({*found[:9]} & {*rest}) >= 7
