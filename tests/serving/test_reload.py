import asyncio
import gc
import shutil
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import deepcross
from deepcross import DeepcrossWarning
from deepcross.serving import routes
from deepcross.serving.app import Service
from deepcross.serving.live.feed import Follower


@pytest.fixture
def loads():
    return []


@pytest.fixture
def start(worker, loads):
    """`after` is called whenever a model has been read."""

    def started(path, after=lambda: None):
        def load(path):
            loads.append(path)
            scorer = deepcross.load(path)._scorer
            after()
            return scorer

        return worker(path, load=load)

    return started


@pytest.fixture
def path(served, folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "model")


def point(link, target):
    link.with_name("next").symlink_to(target)
    link.with_name("next").replace(link)


def test_a_new_model_is_taken_up_once_it_is_at_rest(path, start, loads, served, other, rows):
    scene = start(path)
    asyncio.run(scene.client.post("/predict", json={"rows": [rows[0] | {"site": "new"}]}))
    assert scene.get("/openapi.json").json()["info"]["version"] == served.model_id
    assert (scene.look(), len(loads)) == (served.model_id, 1)
    old = weakref.ref(scene.service.scorer)
    other.save(path)
    assert scene.look(1) == served.model_id
    assert (scene.look(3), len(loads)) == (other.model_id, 2)
    assert scene.get("/openapi.json").json()["info"]["version"] == other.model_id
    assert scene.has(
        f'model_info{{model_id="{other.model_id}"}} 1.0',
        "reloads_total 1.0",
        "rows_total 1.0",
        'unseen_values_total{column="site"} 1.0',
        'unseen_share{column="site"} 0.0',
    )
    gc.collect()
    assert old() is None


def test_a_link_is_followed_forward_and_back(path, start, served, other, tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    path.rename(tmp_path / "old/model")
    other.save(tmp_path / "new/model")
    point(tmp_path / "current", "old")
    scene = start(tmp_path / "current/model")
    for name, model in (("new", other), ("old", served)):
        point(tmp_path / "current", name)
        assert scene.look() == model.model_id


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda path: (path / "weights.safetensors").write_bytes(b"half"), "its checksum"),
        (lambda path: (path / "manifest.json").write_text("{"), "is damaged"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_damaged_model_leaves_the_old_one_serving(
    path, start, served, other, capsys, harm, words
):
    scene = start(path)
    harm(path)
    assert scene.look(4) == served.model_id
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"warning: still serving {served.model_id}: ")
    assert words in line
    assert scene.has("reload_failures_total 1.0", "model_stale 1.0")
    other.save(path)
    assert scene.look() == other.model_id
    assert scene.has("reload_failures_total 1.0", "model_stale 0.0")


def test_a_model_that_changes_while_it_is_read_is_read_again(path, start, loads, served, other):
    scene = start(path, lambda: len(loads) > 1 and served.save(path))
    other.save(path)
    assert scene.look() == served.model_id
    assert scene.has("reloads_total 0.0", "reload_failures_total 0.0")


def test_an_onnx_file_may_follow_a_folder_and_new_columns_are_named(
    path, start, mixed_model, mixed_onnx, tmp_path
):
    point(tmp_path / "current", path)
    scene = start(tmp_path / "current")
    point(tmp_path / "current", mixed_onnx)
    with pytest.warns(DeepcrossWarning, match="also need the columns 'age', 'device'"):
        assert scene.look() == mixed_model.model_id


def test_a_request_ends_with_the_model_that_it_began_with(served, other, within, rows, monkeypatch):
    monkeypatch.setattr("deepcross.serving.request.SLICE_BYTES", 600)
    service, real = Service(served._scorer), routes.scored
    monkeypatch.setattr(
        routes, "scored", lambda *given: service.take_up(other._scorer, Follower()) or real(*given)
    )
    assert asyncio.run(within(service).post("/predict", json={"rows": rows})).json() == {
        "probabilities": pytest.approx(served.predict(rows), abs=1e-6),
        "model_id": served.model_id,
    }


def test_ten_reloads_under_sixteen_clients_give_no_failed_or_wrong_answer(
    started, path, served, other, rows
):
    expected = {model.model_id: model.predict(rows) for model in (served, other)}
    assert abs(expected[served.model_id] - expected[other.model_id]).min() > 1e-5
    done, seen = threading.Event(), set()

    def ask(row):
        while not done.is_set():
            answer = client.post("/predict", json={"rows": [rows[row]]}).raise_for_status().json()
            score = expected[answer["model_id"]][row]
            assert answer["probabilities"] == pytest.approx([score], abs=1e-6)
            seen.add(answer["model_id"])
            time.sleep(0.05)

    quick = "from deepcross.serving import reload; reload.POLL_SECONDS = 0.01"
    with started(path, quick, "--reload") as (process, client), ThreadPoolExecutor(16) as pool:
        clients = [pool.submit(ask, row) for row in range(16)]
        try:
            for model in [other, served] * 5:
                model.save(path)
                assert process.stderr.readline().startswith(f"serving {model.model_id}, in place")
                seen.clear()
                while model.model_id not in seen and not any(c.done() for c in clients):
                    time.sleep(0.005)
        finally:
            done.set()
        for each in clients:
            each.result()
        assert "deepcross_reloads_total 10.0" in client.get("/metrics").text
