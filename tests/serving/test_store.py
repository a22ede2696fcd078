"""One contract for both stores, and a server whose store fails."""

import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import redis

from deepcross import DeepcrossError
from deepcross.serving.collect import collect
from deepcross.serving.loading import Setup
from deepcross.serving.server import serve
from deepcross.serving.store import open_store


def test_entries_of_many_writers_come_back_once_and_in_order(any_store):
    stores = [open_store(any_store, 60) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(lambda n: stores[n % 3].append("k", b"%d" % (n // 2), f"{n // 2}"), range(600))
        )
    entries = list(stores[0].entries(0))
    assert sorted(int(entry.body) for entry in entries) == list(range(300))
    assert [entry.id for entry in entries] == sorted({entry.id for entry in entries})
    assert list(stores[1].entries(entries[-3].id)) == entries[-2:]
    assert stores[2].append("k", b"other", "7") == stores[2].find("7") == b"7"


def test_old_entries_expire_with_their_keys(any_store, monkeypatch):
    store = open_store(any_store, 60)
    store.append("k", b"old", "key")
    store.expire()
    assert store.find("key") == b"old"
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    store.expire()
    assert (store.page(0), store.find("key")) == ([], None)


@pytest.mark.parametrize(
    ("place", "words"),
    [("s3://bucket/store", "begins with redis://"), ("redis://:se/cret@127.0.0.1:x", "URL")],
)
def test_a_wrong_place_gets_a_message_without_its_password(place, words):
    with pytest.raises(DeepcrossError, match=words) as caught:
        open_store(place, 60)
    assert "cret" not in str(caught.value)


def test_a_store_of_a_later_release_is_refused(tmp_path):
    (store := open_store(str(tmp_path), 60)).put("description", b'{"format": 2}')
    with pytest.raises(DeepcrossError, match="format version 2"):
        collect(store, tmp_path / "out", 0)
    with pytest.raises(DeepcrossError, match="format version 2"):
        serve(Setup(tmp_path, None, store=str(tmp_path)), None)


def ranks_but_takes_no_writes(server, rows, ranked):
    given = {"request_id": ranked["request_id"], "position": 0, "outcomes": {"click": 1}}
    assert "down or full" in server.post("/feedback", 503, **given)
    assert server.post("/rank", rows=rows) == ranked | {"request_id": None}
    assert server.has("store_down 1.0", "unrecorded_rankings_total 1.0")
    yield
    server.tick()
    assert server.has("store_down 0.0")
    assert server.post("/feedback", **given) == {"accepted": 1}
    yield


def test_a_full_redis(worker, served, rows, redis_url):
    server = worker(served._scorer, redis_url)
    steps = ranks_but_takes_no_writes(server, rows, server.post("/rank", rows=rows))
    with redis.Redis.from_url(redis_url) as client:
        for limit in (1, 0):
            client.config_set("maxmemory", limit)
            next(steps)


def test_a_redis_that_hangs(worker, served, rows, redis_server, redis_url, monkeypatch):
    monkeypatch.setattr("deepcross.serving.store.redis.TIMEOUT", 0.5)
    server = worker(served._scorer, redis_url)
    steps = ranks_but_takes_no_writes(server, rows, server.post("/rank", rows=rows))
    redis_server[0].send_signal(signal.SIGSTOP)
    try:
        next(steps)
    finally:
        redis_server[0].send_signal(signal.SIGCONT)
    next(steps)


def test_a_locked_file(worker, served, rows, tmp_path, monkeypatch):
    monkeypatch.setattr("deepcross.serving.store.sqlite.TIMEOUT", 0.1)
    server = worker(served._scorer, tmp_path / "store.db")
    steps = ranks_but_takes_no_writes(server, rows, server.post("/rank", rows=rows))
    with closing(sqlite3.connect(tmp_path / "store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        next(steps)
    next(steps)
