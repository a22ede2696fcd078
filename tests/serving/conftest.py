import asyncio
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
import redis

import deepcross
from deepcross.serving.app import Service
from deepcross.serving.loading import Setup
from deepcross.serving.reload import Reloader
from deepcross.serving.store import open_store
from deepcross.serving.upkeep import Upkeep

FEATURES = {
    "ad": {"kind": "categorical"},
    "site": {"kind": "categorical"},
    "price": {"kind": "numeric"},
    "genres": {"kind": "tags"},
    "query": {"kind": "text"},
    "ts": {"kind": "time"},
    "history": {"kind": "sequence", "shares": "ad", "max_length": 4, "pooling": "attention"},
    "image": {"kind": "vector"},
    "position": {"kind": "categorical", "serve_as": 1},
}


@pytest.fixture(scope="session")
def log():
    """Rows with a column of every kind."""
    random = np.random.default_rng(0)
    return [
        {
            "click": int(random.random() < 0.2 + 0.4 * (row % 2)),
            "ad": row % 10,
            "site": ["news", "spiele", "新闻"][row % 3],
            "price": round(random.uniform(1, 50), 2),
            "genres": random.choice(["a", "b", "c"], 2, replace=False).tolist(),
            "query": ["red shoes", "café noir", "cheap flights"][random.integers(3)],
            "ts": 1_700_000_000 + 977 * row,
            "history": random.integers(10, size=row % 7).tolist(),
            "image": random.normal(size=3).round(3).tolist(),
            "position": 1 + row % 2,
        }
        for row in range(600)
    ]


@pytest.fixture
def rows(log):
    """As a client has them: with no label and no position."""
    return [{k: v for k, v in row.items() if k not in ("click", "position")} for row in log[:20]]


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("serving") / "model"


@pytest.fixture(scope="session")
def served(log, folder):
    config = {"features": FEATURES, "model": {"hidden": [8]}, "training": {"epochs": 2}}
    return deepcross.train(log, label="click", model="dcn", config=config, out=folder)


@pytest.fixture(scope="session")
def other(log):
    """A model of the same columns, with other scores."""
    config = {"features": FEATURES, "training": {"epochs": 1}}
    return deepcross.train(log[:200], label="click", model="logistic", config=config)


@pytest.fixture
def within():
    """Gives a client of a service in this process, to be used in an event loop."""
    return lambda service: httpx.AsyncClient(
        transport=httpx.ASGITransport(service.app), base_url="http://localhost"
    )


@contextmanager
def _started(model, prelude="", *flags):
    program = f"{prelude}\nfrom deepcross.cli import main\nmain()"
    command = [sys.executable, "-c", program, "serve", model, "--port", "0", "--threads", "1"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert " on http://127.0.0.1:" in line, line + process.stderr.read()
            with httpx.Client(base_url=line.split()[-1], trust_env=False, timeout=60) as client:
                yield process, client
        finally:
            process.kill()  # Any workers end with their parent.


@pytest.fixture(scope="session")
def started():
    """Starts `deepcross serve` after some Python code, and gives its process and a client."""
    return _started


@pytest.fixture(scope="session")
def client(served, folder):
    with _started(folder) as (_, client):
        yield client


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """A Redis of our own on loopback: its process and its URL."""
    if not shutil.which("redis-server") and not os.environ.get("CI"):
        pytest.skip("needs redis-server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    folder = tmp_path_factory.mktemp("redis")
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ready to accept" in line for line in process.stdout)
            yield process, f"redis://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture
def redis_url(redis_server):
    with redis.Redis.from_url(redis_server[1]) as client:
        client.config_set("maxmemory", 0)
        client.flushall()
    return redis_server[1]


@pytest.fixture(params=["sqlite", "redis"])
def any_store(request, tmp_path):
    """What `--store` takes, for an empty store of each kind."""
    redis_kind = request.param == "redis"
    return request.getfixturevalue("redis_url") if redis_kind else str(tmp_path / "store.db")


class Worker:
    """A service in this process, on a store that others may share. It reloads only when told to."""

    def __init__(self, model, store, within, join=(), events=(), times=(), load=None):
        """`model` is a scorer, or the path of one to load."""
        store, join = store and str(store), dict(join)
        if isinstance(model, Path):
            load = load or (lambda path: deepcross.load(path)._scorer)
            self.reloader = Reloader(Setup(model, load, join, dict(events), times, store))
            self.service = self.reloader.service
        else:
            self.service = Service(model, store=store and open_store(store, 86_400))
        self.client, self.tick = within(self.service), Upkeep(self.service, join).tick
        self.tick()

    def look(self, times=2):
        for _ in range(times):
            asyncio.run(self.reloader.look())
        return self.get("/health").json()["model_id"]

    def get(self, route):
        return asyncio.run(self.client.get(route))

    def post(self, route, status=200, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        answer = asyncio.run(self.client.post(route, json=body, headers=headers))
        assert answer.status_code == status, answer.text
        return answer.json() if status == 200 else answer.json()["error"]

    def has(self, *metrics):
        lines = self.get("/metrics").text.splitlines()
        return {f"deepcross_{metric}" for metric in metrics} <= set(lines)


@pytest.fixture
def worker(within):
    return lambda model, store=None, *flags, **more: Worker(model, store, within, *flags, **more)
