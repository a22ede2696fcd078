"""Real processes under torchrun, all on loopback."""

import gzip
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import deepcross
from deepcross.training.runtime.processes import _round, joined

HERE = Path(__file__).parent
ADS = {
    "data": {"label": "click"},
    "model": {"name": "dcn", "hidden": [16], "dropout": 0.2},
    "training": {"epochs": 3, "scratch": "scratch"},
}
pytestmark = pytest.mark.xdist_group("distributed")


@contextmanager
def torchrun(folder, *arguments, port=0):
    loopback = [
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint=127.0.0.1:{port}",
        "--local-addr=127.0.0.1",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "torch.distributed.run", *loopback, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def ending(process):
    out, err = process.communicate(timeout=240)
    return SimpleNamespace(status=process.returncode, out=out, err=err)


@pytest.fixture(scope="module")
def process_group(tmp_path_factory, mixed_log, mixed_features, write_ads):
    folder = tmp_path_factory.mktemp("distributed")
    parts = {"a": (0, 500), "b": (500, 570), "c": (600, 640), "d": (640, 1000), "v": (1000, 1200)}
    for name, (start, end) in parts.items():
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, mixed_log[start:end])))
    for name, rows in (("small", 1000), ("large", 34_000)):
        plain = write_ads(folder / f"{name}.csv", rows)
        plain.with_suffix(".csv.gz").write_bytes(gzip.compress(plain.read_bytes(), 1))
    write_ads(folder / "other.csv", 300, seed=1)
    (folder / "logs").mkdir()
    write_ads(folder / "logs/a.csv", 300)
    with write_ads(folder / "logs/b.csv", 300, seed=1).open("a") as file:
        file.write("1,u1,30,ad1,free,,3,news,tv,text,top,US,hot,discount\n")

    # One batch holds all the rows, so both sides take the same steps, whatever their order.
    exact = {"epochs": 3, "batch_size": 1000, "precision": "float32", "clip_norm": 0.05}
    steps = {
        "data": {"label": "click", "unlisted": "ignore"},
        "features": mixed_features,
        "model": {"name": "dcn", "hidden": [16], "dropout": 0, "counting": False},
        "training": exact,
    }
    time_decay = steps | {
        "data": steps["data"]
        | {"time": "ts", "outcomes": {"score": {"kind": "amount", "blank": "unknown"}}},
        "features": {"ad": {}, "query": {"kind": "text"}, "title": {"kind": "text"}},
        "model": {
            "hidden": [16],
            "dropout": 0,
            "half_life": "10d",
            "matches": [["query", "title"]],
        },
    }
    for name in "abv":  # With events, every row needs a time.
        lines = (folder / f"{name}.jsonl").read_text().splitlines()
        timed = [line for line in lines if json.loads(line).get("ts")]
        (folder / f"timed-{name}.jsonl").write_text("\n".join(timed))
    history = [{"stat": "rate", "by": ["ad"], "of": "click", "half_life": "10d"}]
    past = {"log": {"data": "timed-*.jsonl", "features": history}}
    events = steps | {
        "data": steps["data"] | {"time": "ts", "events": past},
        "features": {"ad": {}},
    }
    one_epoch = ADS | {"training": {"epochs": 1, "batch_size": 1024}}
    small = {"data": "small.csv.gz", "config": ADS}
    jobs = {
        "steps": {"data": ["a.jsonl", "b.jsonl"], "valid": "v.jsonl", "config": steps},
        "update": {
            "parent": "steps",
            "data": ["c.jsonl", "d.jsonl"],
            "valid": "v.jsonl",
            "config": {"training": exact},
        },
        "fading": {"data": ["a.jsonl", "b.jsonl"], "valid": "v.jsonl", "config": time_decay},
        "events": {"data": "timed-[ab].jsonl", "valid": "timed-v.jsonl", "config": events},
        "old rows": {"parent": "steps", "data": ["c.jsonl", "b.jsonl"]},
        "large": {"data": "large.csv.gz", "config": one_epoch},
        "small": small,
        "unbroken": {"data": ["small.csv", "other.csv"], "config": ADS},
        "own": {"data": "small.csv", "label": "click", "own group and network": True},
        "other files": small | {"on_the_second": {"data": "other.csv"}},
        "bad scratch": small
        | {"on_the_second": {"config": ADS | {"training": {"scratch": "small.csv"}}}},
        "bad row": {
            "command": "train logs --label click --out refused --set training.scratch=scratch"
        },
        "full disk": small | {"on_the_second": {"fault": "disk"}},
        "death": small | {"on_the_second": {"fault": "kill"}},
    }
    (folder / "jobs.json").write_text(json.dumps(jobs))
    with torchrun(folder, "--nproc-per-node=2", HERE / "distributed_jobs.py") as process:
        ended = ending(process)
    assert (folder / "results-1.json").exists(), ended.err
    results = [json.loads((folder / f"results-{rank}.json").read_text()) for rank in (0, 1)]
    assert list(results[1]) == list(jobs)[:-1], ended.err

    def alone(name):
        job = dict(jobs[name])
        with chdir(folder):
            fit = deepcross.load(job.pop("parent")).update if "parent" in job else deepcross.train
            return fit(job.pop("data"), out=f"{name}-alone", **job)

    left = list((folder / "scratch").iterdir())
    return SimpleNamespace(folder=folder, results=results, ended=ended, alone=alone, left=left)


@pytest.mark.parametrize("job", ["steps", "update"])
def test_steps_on_two_uneven_shares_equal_the_same_steps_on_one(process_group, mixed_log, job):
    one, two = process_group.alone(job), deepcross.load(process_group.folder / job)
    assert [figures["step"] for figures in two.history] == [1, 2, 3]
    for key in ("train_log_loss", "log_loss", "rows"):
        assert [f[key] for f in two.history] == pytest.approx([f[key] for f in one.history], 1e-5)
    weights = (
        load_file(process_group.folder / n / "weights.safetensors") for n in (job, f"{job}-alone")
    )
    torch.testing.assert_close(*weights, rtol=1e-3, atol=2e-5)
    unplaced = [{k: v for k, v in row.items() if k != "position"} for row in mixed_log[:100]]
    np.testing.assert_allclose(two.predict(unplaced), one.predict(unplaced), atol=1e-5)


def test_a_match_two_outcomes_and_fading_counts_are_the_same_on_two_processes(
    process_group, mixed_log
):
    one, two = process_group.alone("fading"), deepcross.load(process_group.folder / "fading")
    found = two.summary()
    assert (found["matches"], found["half_life"]) == ([["query", "title"]], "10d")
    count_statistics = (
        np.sort(model._scorer.pipeline.counts.statistics, axis=0) for model in (one, two)
    )
    np.testing.assert_allclose(*count_statistics, rtol=1e-4)
    assert two.valid["loss"] == pytest.approx(one.valid["loss"], 1e-4)
    np.testing.assert_allclose(two.predict(mixed_log[:100]), one.predict(mixed_log[:100]), 1e-3)


def test_event_features_are_the_same_on_two_processes(process_group):
    one, two = process_group.alone("events"), deepcross.load(process_group.folder / "events")
    assert "rate(log.click by ad, 10d)" in two.config["features"]
    assert two.valid["log_loss"] == pytest.approx(one.valid["log_loss"], 1e-4)


def test_a_callers_group_for_gpus_alone_and_a_network_with_an_unused_parameter_train(process_group):
    first, second = (results["own"] for results in process_group.results)
    assert first.get("model"), first
    assert (second["model"], first["group is left"], second["group is left"]) == (None, True, True)


@pytest.mark.parametrize("job", ["small", "large"], ids=["one has no rows", "both have some"])
def test_one_gzip_file_is_read_exactly_once(process_group, job):
    one, two = process_group.alone(job)._scorer, deepcross.load(process_group.folder / job)._scorer
    assert two.manifest.rows == {"small": 1000, "large": 34_000}[job]
    assert [f["step"] for f in two.manifest.history] == [f["step"] for f in one.manifest.history]
    for name, vocabulary in one.pipeline.columns.vocabularies.items():
        counts = (
            v.to_table().select(["value", "count"]).sort_by("value")
            for v in (vocabulary, two.pipeline.columns.vocabularies[name])
        )
        assert next(counts) == next(counts)
    np.testing.assert_array_equal(
        np.sort(two.pipeline.counts.statistics, axis=0),
        np.sort(one.pipeline.counts.statistics, axis=0),
    )


def test_one_process_gets_the_model_and_the_callbacks(process_group):
    first, second = (results["small"] for results in process_group.results)
    assert first == {
        "model": deepcross.load(process_group.folder / "small").model_id,
        "callbacks": 3,
    }
    assert second == {"model": None, "callbacks": 0}
    assert not (process_group.folder / "small.checkpoint").exists()


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("old rows", "already learned from the rows of b.jsonl"),
        ("other files", "The processes disagree: training file 1 is 'small.csv.gz"),
        ("bad scratch", "Cannot write to the scratch folder small.csv"),
        ("full disk", "the disk is full"),
    ],
)
def test_a_fault_of_the_second_process_reaches_the_first(process_group, job, message):
    first, second = (results[job]["error"] for results in process_group.results)
    assert message in first
    assert second == f"EchoedError: {first.partition(': ')[2]}"
    assert not (process_group.folder / job).exists()


def test_each_process_holds_half_of_the_table_and_a_full_disk_keeps_it(process_group):
    whole = len(load_file(process_group.folder / "small/weights.safetensors")["table.0"])
    paths = sorted((process_group.folder / "full disk.checkpoint").glob("*/step-8.safetensors"))
    halves = [len(load_file(path)["table.0.weights"]) for path in paths]
    assert halves == [whole - whole // 2, whole // 2]


def test_a_dead_worker_fails_the_job(process_group):
    assert process_group.ended.status != 0
    assert process_group.results[0]["death"]["error"].startswith("RuntimeError")
    assert not (process_group.folder / "death").exists()
    assert len(process_group.left) == 1  # The dead one's.


def test_two_nodes_restart_after_a_kill_and_end_with_the_unbroken_model(process_group, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "ads.yaml").write_text(json.dumps(ADS))
    launcher = ["--nnodes=2", "--max-restarts=2", HERE / "doomed.py", "SIGKILL", "checkpoint:2"]
    command = [
        "train",
        process_group.folder / "small.csv",
        process_group.folder / "other.csv",
        "--out",
        "model",
    ]
    command += ["--config", tmp_path / "ads.yaml", "--resume", "--json"]
    nodes = [tmp_path / "one", tmp_path / "two"]
    for node in nodes:
        node.mkdir()
    with (
        torchrun(nodes[0], *launcher, *command, port=port) as first,
        torchrun(nodes[1], *launcher, *command, port=port) as second,
    ):
        leader, other = sorted(map(ending, (first, second)), key=lambda ended: not ended.out)
    assert (leader.status, other.status, other.out) == (0, 0, ""), leader.err + other.err
    # The leader had finished the second checkpoint, and the other had not.
    assert "resuming from step 10\n" in leader.err
    assert "epoch" not in other.err
    assert json.loads(leader.out)["model_id"] == process_group.results[0]["unbroken"]["model"]
    left = sorted(sorted(path.name for path in node.iterdir()) for node in nodes)
    assert left == [["model", "scratch"], ["scratch", "signalled"]]
    assert not list(tmp_path.glob("*/scratch/*"))


def test_bad_input_on_one_worker_gives_one_message(process_group):
    assert all(results["bad row"]["status"] for results in process_group.results)
    err = process_group.ended.err
    assert err.count("error: b.csv, row 30") == err.count("holds 'free'") == 1
    assert not list(process_group.folder.glob("refused*"))


def test_each_round_agrees_on_a_new_name_despite_workers_that_died_while_asking():
    store, names = torch.distributed.HashStore(), []
    for _ in range(2):
        store.add("asked", 1)
        with ThreadPoolExecutor(3) as pool:
            names += set(pool.map(lambda rank: _round(store, rank, 3), range(3)))
    assert len(names) == len(set(names)) == 2


@pytest.mark.parametrize("error", [None, MemoryError, KeyboardInterrupt, deepcross.DeepcrossError])
def test_a_process_that_fails_aborts_its_group_before_the_shutdown_that_would_wait(
    monkeypatch, error
):
    dist, calls = torch.distributed, []
    abort, destroy = dist.ProcessGroup.abort, dist.destroy_process_group
    monkeypatch.setattr(dist, "rendezvous", lambda _: iter([(dist.HashStore(), 0, 1)]))
    monkeypatch.setattr(dist.ProcessGroup, "abort", lambda g: calls.append("abort") or abort(g))
    monkeypatch.setattr(dist, "destroy_process_group", lambda g: calls.append("end") or destroy(g))
    with pytest.raises(error) if error else nullcontext(), joined(torch.device("cpu")):
        if error:
            raise error("in this process alone")
    assert calls == (["abort", "end"] if error else ["end"])
    assert not dist.is_initialized()
