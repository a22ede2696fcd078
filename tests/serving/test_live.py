"""Event features in a server: they must be those of `predict` on the same events."""

import shutil
import time

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import deepcross
from deepcross import DeepcrossError
from deepcross.serving import loading
from deepcross.serving.collect import collect
from deepcross.serving.live import feed, snapshots, table
from deepcross.serving.store import open_store

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")

START, NOW, ITEMS = 1_700_000_000, 1_700_030_000, [f"i{number}" for number in range(6)]
VIEWS = [
    {"stat": "count", "by": ["user", "item"], "half_life": "1h"},
    {"stat": "count", "by": ["user", "shelf"], "half_life": "3h"},
    {"stat": "since_last", "by": ["item"]},
    {"stat": "history", "by": ["user"], "of": "item"},
]
LOG = [
    {"stat": "rate", "by": ["item"], "of": "click", "half_life": "1h"},
    {"stat": "count", "by": ["user"], "half_life": "1h"},
    {"stat": "mean", "by": ["item"], "of": "price", "half_life": "1h"},
    {"stat": "mean", "by": ["user"], "of": "click", "half_life": "1h"},
    {"stat": "last", "by": ["item"], "of": "click"},
    {"stat": "last", "by": ["user"], "of": "item", "where": "click"},
]


def random_rows(count, start, stop, seed):
    random = np.random.default_rng(seed)
    times = np.sort(random.integers(start, stop, count))
    ids = {"user": random.integers(4, size=count), "item": random.choice(ITEMS, count)}
    return pd.DataFrame({"ts": times, **ids})


class Shop:
    def __init__(self, folder):
        self.views, self.log = (random_rows(300, START, NOW, seed) for seed in (0, 1))
        self.log["price"], self.log["click"] = np.arange(300) % 7 + 0.5, np.arange(300) % 3 // 2
        tables = {"views": self.views, "log": self.log}
        pd.DataFrame({"item": ITEMS, "shelf": ["a", "b"] * 3}).to_csv(folder / "i.csv", index=False)
        for name, rows in tables.items():
            rows.to_csv(folder / f"{name}.csv", index=False)
        self.join, self.path = {"item": str(folder / "i.csv")}, folder / "model"
        self.files = {name: [str(folder / f"{name}.csv")] for name in tables}
        self.train(self.path, 0)

    def train(self, out, seed):
        events = {
            name: {"data": self.files[name], "features": features, "max_age": "9999d"}
            for name, features in (("views", VIEWS), ("log", LOG))
        }
        config = {
            "data": {"time": "ts", "join": self.join, "events": events},
            "model": {"hidden": [8]},
            "training": {"epochs": 1, "seed": seed},
        }
        return deepcross.train(self.log, label="click", model="dcn", config=config, out=out)

    def expected(self, moment, views=(), log=(), path=None):
        events = {
            name: pd.concat([getattr(self, name), *more])
            for name, more in (("views", views), ("log", log))
        }
        config = {"data": {"join": self.join, "events": events}}
        model = deepcross.load(path or self.path, config=config)
        return pytest.approx(model.predict(everyone(moment)).tolist(), abs=1e-6)


def everyone(moment):
    return [{"ts": moment, "user": u, "item": i, "price": 2} for u in range(4) for i in ITEMS]


def scores(server, moment):
    return server.post("/predict", rows=everyone(moment))["probabilities"]


def send(server, rows, name="views", **more):
    return server.post("/events", table=name, rows=rows.to_dict("records"), **more)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture
def start(shop, worker, tmp_path):
    def started(store=tmp_path / "s.db", files=shop.files, path=shop.path):
        return worker(path, store, shop.join, files)

    return started


def test_an_event_counts_once_in_every_later_request_of_any_worker(shop, start, any_store):
    first, second = start(any_store), start(any_store)
    assert scores(second, NOW) == shop.expected(NOW)
    new = random_rows(30, NOW - 3000, NOW + 100, 2)
    assert [send(each, new, key="k") for each in (first, second)] == [{"accepted": 30}] * 2
    assert "other events" in send(first, new[1:], key="k", status=409)
    send(first, shop.views[-50:])  # The file has these too.
    assert scores(second, NOW) == scores(first, NOW) == shop.expected(NOW, [new])
    assert scores(second, NOW) != shop.expected(NOW)
    assert first.has('events_total{table="views"} 80.0')
    send(first, shop.views[-1:])  # But only once, so this one is another.
    assert scores(start(any_store), NOW) == shop.expected(NOW, [new, shop.views[-1:]])


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(order=st.permutations(range(6)), restart=st.integers(0, 5))
def test_late_events_folding_and_snapshots_change_no_score(
    shop, start, tmp_path_factory, monkeypatch, order, restart
):
    monkeypatch.setattr(table, "SNAPSHOT_ROWS", 1)
    monkeypatch.setattr(snapshots, "PART_BYTES", 5000)
    new, store = random_rows(120, NOW, NOW + 9000, 3), tmp_path_factory.mktemp("store")
    server = start(store)
    for step, part in enumerate(order):
        server.service.served.follower.feeds["views"]._limit = 0
        send(server, new[20 * part : 20 * part + 20])
        if step == restart:
            server.tick()
            server = start(store)
    assert scores(server, NOW + 9000) == shop.expected(NOW + 9000, [new])


def test_a_restart_reads_only_what_came_after_the_snapshot(shop, start, any_store, monkeypatch):
    monkeypatch.setattr(table, "SNAPSHOT_ROWS", 20)
    server, new = start(any_store), random_rows(30, NOW, NOW + 100, 2)
    send(server, new[:25])
    server.tick()
    send(server, new[25:])
    counts, real = [], table.LiveTable.add
    monkeypatch.setattr(table.LiveTable, "add", lambda *a: counts.append(len(a[2])) or real(*a))
    assert scores(start(any_store), NOW + 100) == shop.expected(NOW + 100, [new])
    assert counts == [5]


def test_a_snapshot_does_not_bring_back_the_numbers_of_a_corrected_file(
    shop, start, tmp_path, monkeypatch
):
    monkeypatch.setattr(table, "SNAPSHOT_ROWS", 0)
    shop.log.assign(price=shop.log.price * 100).to_csv(tmp_path / "cents.csv", index=False)
    server = start(files=shop.files | {"log": [str(tmp_path / "cents.csv")]})
    send(server, new := random_rows(5, NOW - 100, NOW, 2))
    server.tick()
    assert scores(start(), NOW) == shop.expected(NOW, [new])


def test_keys_expire_and_a_time_before_what_is_kept_is_refused(shop, start, monkeypatch):
    monkeypatch.setattr(table, "MOST_ENTRIES", 100)
    monkeypatch.setattr(feed, "MOST_WAITING", 1)
    server, sizes = start(), []
    views = server.service.served.follower.feeds["views"]
    for day in range(1, 40):
        moment = NOW + day * views.spec.forget_after // 2
        send(
            server,
            random_rows(50, moment, moment + 9, day).assign(user=range(day * 50, day * 50 + 50)),
        )
        server.tick()
        sizes.append(len(views._aggregator))
    assert max(sizes[20:]) <= max(sizes[:20])
    assert "kept only as of" in server.post("/predict", 422, rows=everyone(NOW))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ts": "soon"}, "the request, row 2: column 'ts'"),
        ({"ts": None}, "row 2: column 'ts' is the event's time"),
        ({"ts": time.time() + 86_400}, "row 2: column 'ts' may be at most 60 minutes ahead"),
        ({"user": {"id": 1}}, "row 2: column 'user' holds"),
    ],
)
def test_a_batch_with_a_bad_row_is_refused_whole(shop, start, tmp_path, change, words):
    row = {"ts": NOW - 5, "user": 1, "item": "i1"}
    assert words in start().post("/events", 422, table="views", rows=[row, row | change])
    assert open_store(str(tmp_path / "s.db")).page(0) == []


def test_some_events_may_bring_a_column_that_others_get_from_a_join(shop, start):
    server, new = start(), random_rows(20, NOW - 100, NOW, 2)
    send(server, new[:10].merge(pd.read_csv(shop.join["item"])))
    send(server, new[10:])
    assert scores(server, NOW) == shop.expected(NOW, [new])


def test_a_wrong_table_an_absent_column_and_a_derived_multiplier_are_refused(start):
    server, rows = start(), {"ts": [NOW], "usr": [1], "item": ["i1"]}
    assert "Did you mean 'views'?" in server.post("/events", 422, table="view", rows=rows)
    assert "Did you mean 'usr'?" in server.post("/events", 422, table="views", rows=rows)
    name = server.service.scorer.derived[0]
    assert "keeps to itself" in server.post("/rank", 422, rows=everyone(NOW), times=name)


def test_without_a_store_the_files_are_all_there_is(shop, start):
    server = start(None)
    assert scores(server, NOW - 9000) == shop.expected(NOW - 9000)
    assert "needs a store" in send(server, shop.views, status=409)
    with pytest.raises(DeepcrossError, match="--events log=DATA"):
        start(None, {"views": shop.files["views"]})


def test_rankings_and_feedback_feed_the_log_as_the_collected_rows_do(shop, start, tmp_path):
    server, out, items = start(), tmp_path / "out", {"item": ITEMS, "price": [1, 2, 3, 4, 5, 6]}
    new = random_rows(10, NOW, NOW + 100, 2)
    send(server, new)
    for step in range(40):
        context = {"user": step % 4, "ts": NOW + 20.25 * step}
        answer = server.post("/rank", context=context, rows=items, top=3, explore=0.5)
        for _ in range(2 * (step % 3 > 0)):
            given = {"request_id": answer["request_id"], "position": step % 3}
            server.post("/feedback", **given, outcomes={"click": 1})
    collect(open_store(str(tmp_path / "s.db")), out, 0)
    assert pq.read_table(out / "views").to_pandas().equals(new)
    log = pq.read_table(out / "log").to_pandas()
    log["ts"] = log["ts"].astype("int64") / 1e6
    for moment in (NOW + 400, NOW + 2000):
        assert scores(server, moment) == shop.expected(moment, [new], [log[shop.log.columns]])
    both = {name: [*files, str(out / name)] for name, files in shop.files.items()}
    assert scores(start(files=both), moment) == pytest.approx(scores(server, moment), abs=1e-6)

    updated = deepcross.load(shop.path).update(out / "log", config=out / "settings.yaml")
    fresh = deepcross.train(out / "log", config=out / "settings.yaml")
    assert updated._scorer.derived == fresh._scorer.derived == server.service.scorer.derived
    assert len(fresh._scorer.events.paths) == 4


def test_a_request_with_no_time_sees_the_event_of_a_moment_ago(shop, start):
    server = start()
    query = {"context": {"user": 1}, "rows": {"item": ITEMS, "price": [2] * 6}}
    before = server.post("/predict", **query)
    server.post("/events", table="views", rows=[{"ts": time.time(), "user": 1, "item": "i2"}])
    after = server.post("/predict", **query)
    assert after["probabilities"] != pytest.approx(before["probabilities"], abs=1e-5)
    assert len(server.post("/rank", **query)["order"]) == 6


def test_a_reload_keeps_the_events(shop, start, tmp_path, monkeypatch):
    path = shutil.copytree(shop.path, tmp_path / "model")
    server, new = start(path=path), random_rows(30, NOW, NOW + 100, 2)
    send(server, new[:20])
    server.tick()
    other = shop.train(path, 1)
    monkeypatch.setattr(loading, "EventTable", None)
    later = time.time() + 2 * 86_400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        open_store(str(tmp_path / "s.db"), 60).expire()
    send(server, new[20:])
    assert server.look() == other.model_id
    assert scores(server, NOW + 100) == shop.expected(NOW + 100, [new], path=path)
