"""The choice of device and precision. Tests marked `cuda` are skipped without a GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.api.checks import for_training
from deepcross.cli import main
from deepcross.prepare.process_group import ProcessGroup
from deepcross.settings import TrainingSettings
from deepcross.training import hyperparameters
from deepcross.training.checkpoints import Checkpoints
from deepcross.training.hyperparameters import Hyperparameters
from deepcross.training.learner import Learner
from deepcross.training.runtime.hardware import claimed

TRAIN = "train log.csv --label click --out model --set training.epochs=1"


@pytest.fixture
def fails(tmp_path, monkeypatch, write_ads, capsys):
    """Runs a command that must end with status 2 and no model, and gives its message."""
    monkeypatch.chdir(tmp_path)
    write_ads("log.csv", 200)

    def run(command):
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        assert ended.value.code == 2
        assert not Path("model").exists()
        return capsys.readouterr().err.partition("error: ")[2]

    return run


@pytest.fixture
def train(mixed_log, mixed_features):
    def run(rows=mixed_log, **training):
        config = {
            "data": {"unlisted": "ignore"},
            "features": mixed_features,
            "model": {"hidden": [16], "dropout": 0},
            "training": {"epochs": 3, "device": "cpu", "precision": "float32"} | training,
        }
        return deepcross.train(rows, label="click", model="dcn", config=config)

    return run


def test_cuda_without_a_gpu_gets_one_message(fails, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    cause, remedy = fails(f"{TRAIN} --device cuda").splitlines()
    assert "finds no GPU" in cause
    assert "--device cpu" in remedy


@pytest.fixture
def unfit_card(monkeypatch):
    """torch lists a card, and has no kernels for it."""

    def fail(_):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with more detail")

    for name, answer in {"is_available": True, "current_device": 0, "device_count": 1}.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    monkeypatch.setattr(torch.cuda, "set_device", fail)


def test_auto_trains_on_the_cpu_when_torch_cannot_drive_the_card(unfit_card, train, mixed_log):
    with pytest.warns(
        DeepcrossWarning, match=r"on the CPU, since .*no kernel image is available\)"
    ):
        fallen_back = train(mixed_log[:200], epochs=1, device="auto")
    assert fallen_back.model_id == train(mixed_log[:200], epochs=1).model_id


def test_cuda_on_a_card_that_torch_cannot_drive_gets_one_message(unfit_card, fails):
    assert "cannot drive the GPU (CUDA error" in fails(f"{TRAIN} --device cuda")


@pytest.mark.parametrize(
    ("driver", "visible", "warnings"),
    [("nvidia-smi", "0", 1), ("nvidia-smi", "", 0), (None, "0", 0)],
)
def test_auto_tells_of_a_card_that_torch_does_not_see(
    driver, visible, warnings, monkeypatch, recwarn
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(shutil, "which", lambda _: driver)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with claimed(TrainingSettings()) as device:
        assert (device.type, len(recwarn)) == ("cpu", warnings)


def test_a_gpu_gets_larger_batches_but_still_a_hundred_steps_an_epoch():
    config = for_training(None, None, "click", None)
    sizes = [
        [
            Hyperparameters.of(config, rows, 1, None, device=device).batch_size
            for rows in (500, 300_000, 10**7)
        ]
        for device in ("cpu", "cuda")
    ]
    assert sizes == [[128, 1200, 4096], [128, 3000, 8192]]


def test_a_run_resumes_with_the_batches_of_the_device_on_which_it_began(tmp_path):
    begun, resumed = (Checkpoints(tmp_path, {}, ProcessGroup()) for _ in range(2))
    begun.device = "cuda"
    begun.save(1, {"weight": torch.zeros(1)}, {}, best=1)
    assert (resumed.latest(), resumed.device) == (1, "cuda")


def test_the_kernels_learn_what_the_torch_operations_of_a_gpu_do(train, mixed_log, monkeypatch):
    plain = train(epochs=1).predict(mixed_log)
    monkeypatch.setattr(hyperparameters, "COMPILED_IDS", 0)
    assert 0 < np.abs(train(epochs=1).predict(mixed_log) - plain).max() < 1e-3


def test_more_processes_than_gpus_get_one_message(train, monkeypatch):
    for name, answer in {"is_available": True, "current_device": 0, "device_count": 2}.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(DeepcrossError, match="more processes than its 2 GPUs"):
        train(device="auto")


def test_running_out_of_device_memory_gets_one_message(fails, monkeypatch):
    def step(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Learner, "step", step)
    cause, remedy = fails(TRAIN).splitlines()
    assert "ran out of memory" in cause
    assert "training.batch_size" in remedy


def test_bfloat16_changes_the_rounding_and_not_what_is_learned(train, mixed_log):
    # One pass, since over several the two runs drift apart. Another seed moves a row by 0.03.
    exact, rounded = (
        train(precision=p, epochs=1).predict(mixed_log) for p in ("float32", "bfloat16")
    )
    assert 0 < np.abs(exact - rounded).mean() < 0.005


def test_training_leaves_the_callers_random_state_and_denormals_alone(train, mixed_log):
    before = torch.get_rng_state()
    train(mixed_log[:200], epochs=1)
    assert torch.equal(torch.get_rng_state(), before)
    assert (torch.tensor(1e-30) * 1e-10).item() > 0


@pytest.mark.cuda
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.002), ("auto", 0.01)])
def test_a_gpu_learns_what_the_cpu_does(train, mixed_log, precision, tolerance):
    torch.cuda.reset_peak_memory_stats()
    idle = torch.cuda.max_memory_allocated()
    on_gpu = train(device="auto", precision=precision)
    assert torch.cuda.max_memory_allocated() > idle
    assert np.abs(on_gpu.predict(mixed_log) - train().predict(mixed_log)).mean() < tolerance


@pytest.mark.cuda
def test_a_model_from_a_gpu_scores_the_same_where_there_is_none(write_ads, tmp_path):
    log, out = write_ads(tmp_path / "log.csv", 1000), tmp_path / "model"
    model = deepcross.train(log, label="click", config={"training": {"device": "cuda"}}, out=out)
    command = [sys.executable, "-m", "deepcross", "predict", out, log]
    printed = subprocess.check_output(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert list(map(float, printed.split()[1:])) == pytest.approx(model.predict(log), abs=1e-6)


@pytest.mark.cuda
@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_saved_model_is_updated_on_the_other_device(train, mixed_log, tmp_path, first, then):
    train(mixed_log[:600], device=first).save(tmp_path / "model")
    same, other = (
        deepcross.load(tmp_path / "model")
        .update(mixed_log[600:], config={"training": {"device": device, "epochs": 2}})
        .predict(mixed_log)
        for device in (first, then)
    )
    assert np.abs(same - other).mean() < 0.002
