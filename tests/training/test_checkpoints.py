import errno
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import safetensors.torch
import torch

import deepcross
from deepcross import DeepcrossError
from deepcross.cli import main
from deepcross.prepare.process_group import ProcessGroup
from deepcross.training.checkpoints import Checkpoints

SMALL = {"model": {"name": "dcn", "hidden": [16], "dropout": 0.2}}


class Interrupted(DeepcrossError):
    """As a callback's own use of deepcross may raise. The checkpoints must outlive it."""


def interrupt_at(epoch):
    def callback(figures):
        if figures["epoch"] == epoch:
            raise Interrupted

    return callback


def train(data="log.csv", training=None, **arguments):
    config = SMALL | {"training": {"epochs": 3} | (training or {})}
    return deepcross.train(data, label="click", config=config, out="model", **arguments)


def states():
    return sorted(path.name for path in Path("model.checkpoint").glob("*/step-*"))


def untimed(history):
    return [{k: v for k, v in figures.items() if k != "rows_per_second"} for figures in history]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_log(tmp_path, monkeypatch, write_ads):
    monkeypatch.chdir(tmp_path)
    write_ads("log.csv", 600)


@pytest.fixture
def interrupted():
    with pytest.raises(Interrupted):
        train(callbacks=[interrupt_at(2)])
    assert len(states()) == 1


def test_a_run_killed_again_and_again_ends_with_the_unbroken_model(doomed, capsys, write_ads):
    write_ads("log.csv", 2000)  # 1,800 rows to train on, so 50 steps an epoch.
    Path("small.yaml").write_text(json.dumps(SMALL))
    command = ["train", "log.csv", "--label", "click", "--config", "small.yaml", "--json"]
    command += ["--set", "training.batch_size=36", "--set", "training.scratch=scratch"]
    command += ["--resume", "--out"]

    def finished(out):
        with pytest.raises(SystemExit) as ending:
            main([*command, out])
        assert ending.value.code == 0
        output = capsys.readouterr()
        return json.loads(output.out), output.err

    unbroken, messages = finished("unbroken")
    assert "resuming" not in messages

    def killed(moment):
        assert doomed("SIGKILL", moment, *command, "model") == -signal.SIGKILL
        assert not Path("model").exists()
        assert len(list(Path("scratch").iterdir())) == 1  # Its own: the last one's is gone.

    killed("step:40")
    assert states() == ["step-32.safetensors"]  # Within the first epoch.
    killed("checkpoint:2")
    assert states() == ["step-50.safetensors"]
    assert len(list(Path("model.checkpoint/process-0").iterdir())) == 2  # And half of step 64.
    killed("model:1")

    resumed, messages = finished("model")
    assert f"resuming from step {unbroken['history'][-1]['step']:,}" in messages
    assert resumed["model_id"] == unbroken["model_id"]
    assert untimed(resumed["history"]) == untimed(unbroken["history"])
    weights = [Path(out, "weights.safetensors").read_bytes() for out in ("model", "unbroken")]
    assert weights[0] == weights[1]
    left = {str(path) for path in [*Path().iterdir(), *Path("scratch").iterdir()]}
    assert left == {"log.csv", "small.yaml", "signalled", "scratch", "model", "unbroken"}


def test_an_update_resumes_within_a_shard_with_fewer_negatives(write_ads, monkeypatch):
    monkeypatch.setattr("deepcross.prepare.shards.SHARD_ROWS", 200)
    parent, new = train(), write_ads("new.csv", 900, seed=1)
    given = {"config": {"training": {"epochs": 3, "keep_negatives": 0.5}}, "out": "newer"}
    unbroken = parent.update(new, **given)
    with pytest.raises(Interrupted):
        parent.update(new, callbacks=[interrupt_at(3)], **given)
    with pytest.raises(DeepcrossError, match=f"the parent model was '{parent.model_id}'"):
        train(training={"seed": 1}).update(new, resume=True, **given)
    seen = []
    resumed = parent.update(new, resume=True, callbacks=[seen.append], **given)
    assert [figures["epoch"] for figures in seen] == [3]
    assert resumed.model_id == unbroken.model_id


def test_a_match_two_outcomes_and_fading_counts_resume(mixed_log):
    outcomes = {"score": {"kind": "amount", "blank": "unknown"}}
    config = {
        "data": {"label": "click", "outcomes": outcomes, "time": "ts", "unlisted": "ignore"},
        "features": {"ad": {}, "query": {"kind": "text"}, "title": {"kind": "text"}},
        "model": {"hidden": [16], "half_life": "10d", "matches": [["query", "title"]]},
        "training": {"epochs": 3},
    }
    given, seen = {"data": mixed_log, "config": config, "out": "model"}, []
    unbroken = deepcross.train(**given)
    with pytest.raises(Interrupted):
        deepcross.train(**given, callbacks=[interrupt_at(3)])
    resumed = deepcross.train(**given, resume=True, callbacks=[seen.append])
    assert [figures["epoch"] for figures in seen] == [3]
    assert resumed.model_id == unbroken.model_id


@pytest.mark.usefixtures("interrupted")
def test_another_run_is_refused_by_name_and_the_checkpoint_stays(write_ads):
    before = states()
    with pytest.raises(DeepcrossError, match=r"training\.seed was 0 there, and is 5 here"):
        train(training={"seed": 5}, resume=True)
    with pytest.raises(DeepcrossError, match=r"validation input 1 was not given .* 'valid\.csv"):
        train(valid=write_ads("valid.csv", 50, seed=1), resume=True)
    write_ads("log.csv", 600, seed=2)
    with pytest.raises(DeepcrossError, match=r"training input 1 was 'log\.csv \(SHA-256 "):
        train(resume=True)
    assert states() == before

    write_ads("log.csv", 600)
    seen = []
    train(training={"scratch": "elsewhere", "threads": 1}, resume=True, callbacks=[seen.append])
    assert [figures["epoch"] for figures in seen] == [2, 3]


@pytest.mark.usefixtures("interrupted")
def test_a_checkpoint_of_another_plan_is_named_and_training_starts_again(monkeypatch):
    monkeypatch.setattr("deepcross.prepare.split.HELD_SHARE", 0.2)
    seen = []
    with pytest.warns(deepcross.DeepcrossWarning, match=r"differ in .*\. Training starts again"):
        again = train(resume=True, callbacks=[seen.append])
    assert [figures["epoch"] for figures in seen] == [1, 2, 3]
    assert again.model_id == train().model_id


@pytest.mark.usefixtures("interrupted")
def test_a_damaged_checkpoint_is_named_and_a_fresh_start_replaces_it():
    (path,) = Path("model.checkpoint").glob("*/step-*")
    assert "progress.steps" in safetensors.torch.load_file(path)  # No pickle.
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DeepcrossError, match=rf"{path.name} is damaged\.\nLeave out --resume"):
        train(resume=True)
    Path("model.checkpoint/process-1").mkdir()  # As a run of two processes would leave it.
    seen = []
    train(callbacks=[seen.append])
    assert [figures["epoch"] for figures in seen] == [1, 2, 3]
    assert not Path("model.checkpoint").exists()


@pytest.mark.usefixtures("interrupted")
def test_a_full_disk_keeps_the_last_checkpoint(monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = states()
    monkeypatch.setattr(safetensors.torch, "save_file", full)
    step = before[0].removeprefix("step-").removesuffix(".safetensors")
    safe = f"That of step {step} is whole, and --resume goes on from it"
    with pytest.raises(DeepcrossError, match=f"(?s)model.checkpoint.*the disk is full.*{safe}"):
        train(resume=True)
    assert states() == before
    with pytest.raises(DeepcrossError, match=r"None was written before it.*No saved model"):
        train()


def test_every_other_writer_of_the_model_is_refused_while_a_job_runs(write_ads):
    earlier, given = train(), {"label": "click", "out": "./model"}
    other = deepcross.train("log.csv", label="click", model="logistic")
    jobs = [
        lambda: train(training={"seed": 1}, resume=True),
        lambda: other.update(write_ads("new.csv", 100, seed=1), out="model"),
        lambda: deepcross.tune("log.csv", **given),
        lambda: other.save("model"),
    ]

    def meet(figures):
        while jobs and figures["epoch"] == 2:
            with ThreadPoolExecutor(1) as pool:
                assert "Another job is writing" in str(pool.submit(jobs.pop()).exception())

    assert train(callbacks=[meet]).model_id == earlier.model_id
    assert not jobs
    assert sorted(map(str, Path().iterdir())) == ["log.csv", "model", "new.csv"]


def test_a_job_restores_no_state_but_its_own():
    mine, other = (Checkpoints(Path("m.checkpoint"), {}, ProcessGroup()) for _ in range(2))
    state = {"weight": torch.zeros(2)}
    mine.save(5, state, {}, best=5)
    other.save(5, {"weight": torch.ones(2)}, {}, best=5)
    with pytest.raises(DeepcrossError, match="Another job has replaced the checkpoint"):
        mine.restore(5, state)
    assert not state["weight"].any()
    other.clear()
    with pytest.raises(DeepcrossError, match="is gone") as told:
        mine.restore(5, state)
    assert "--resume" not in str(told.value)


def test_resume_needs_a_place_for_its_checkpoints():
    with pytest.raises(DeepcrossError, match="resume needs out"):
        deepcross.train("log.csv", label="click", resume=True)
