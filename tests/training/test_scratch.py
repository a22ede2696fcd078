import errno
import signal
from pathlib import Path

import pytest

import deepcross
from deepcross import DeepcrossError
from deepcross.training.runtime.scratch import scratch_folder

CONFIG = {"model": {"name": "logistic"}, "training": {"epochs": 1, "scratch": "scratch"}}


def everything():
    return {str(path) for path in Path().rglob("*")}


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_log(tmp_path, monkeypatch, write_ads):
    monkeypatch.chdir(tmp_path)
    write_ads("log.csv", 400)


def test_rows_wait_in_the_chosen_folder_until_success():
    during = []
    deepcross.train(
        "log.csv", label="click", config=CONFIG, callbacks=[lambda _: during.extend(everything())]
    )
    assert any(Path(name).match("scratch/*/log/train/0") for name in during)
    assert everything() == {"log.csv", "scratch"}
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_fault_in_the_last_row_is_found_before_training_and_leaves_nothing():
    with Path("log.csv").open("a") as file:
        file.write("1,u1,30,ad1,free,,3,news,tv,text,top,US,hot,discount\n")
    seen, config = [], CONFIG | {"features": {"price": {"kind": "numeric"}}}
    with pytest.raises(DeepcrossError, match=r"log\.csv, row 40\d: column 'price'.*'free'"):
        deepcross.train("log.csv", label="click", config=config, out="m", callbacks=[seen.append])
    assert not seen
    assert everything() == {"log.csv", "scratch"}


def test_a_full_scratch_disk_gives_one_message(monkeypatch):
    opened = Path.open

    def full(path, mode="r", *rest, **named):
        if mode == "ab":
            raise OSError(errno.ENOSPC, "No space left on device")
        return opened(path, mode, *rest, **named)

    monkeypatch.setattr(Path, "open", full)
    with pytest.raises(DeepcrossError, match=r"\(training\.scratch\): the disk is full"):
        deepcross.train("log.csv", label="click", config=CONFIG, out="model")
    assert everything() == {"log.csv", "scratch"}


@pytest.mark.parametrize(
    ("name", "moment", "status"),
    [("SIGINT", "encoding:1", 130), ("SIGTERM", "step:2", 143), ("SIGTERM", "model:1", 143)],
)
def test_a_signal_leaves_no_scratch_and_no_half_model(doomed, name, moment, status):
    command = ["train", "log.csv", "--label", "click", "--out", "model", "--model", "logistic"]
    command += ["--set", "training.epochs=1", "--set", "training.scratch=scratch"]
    assert doomed(name, moment, *command) == status
    left = {name for name in everything() if not name.startswith("model.checkpoint")}
    assert left == {"log.csv", "scratch", "signalled"}
    assert Path("model.checkpoint").exists() == (moment == "model:1")


def test_a_run_leaves_the_scratch_of_a_living_one_alone():
    Path("scratch/mine").mkdir(parents=True)
    with scratch_folder("scratch") as first:
        with scratch_folder("scratch") as second:
            assert first != second
        assert set(Path("scratch").resolve().iterdir()) == {
            first.resolve(),
            Path("scratch/mine").resolve(),
        }
