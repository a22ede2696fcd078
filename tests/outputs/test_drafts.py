"""Writers that are killed, and writers that meet."""

import errno
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from deepcross.errors import DeepcrossError, DeepcrossWarning
from deepcross.outputs import drafts, read_whole, reserved, whole_file, whole_folder

MODEL = {"marker": "a", "owns": lambda name: name == "b"}
# A writer that says when it has made its n-th rename, or with 0 its draft, and waits there.
WRITER = """
import pathlib, sys
from deepcross.outputs import whole_file, whole_folder

def reach(moment):
    if moment == int(sys.argv[1]):
        print(flush=True), input()

def rename(path, to, real=pathlib.Path.rename, done=[]):
    done.append(real(path, to))
    reach(len(done))

pathlib.Path.rename = rename
with whole_file("scores.csv"), whole_folder("model", marker="a", owns=lambda name: True) as draft:
    for name in "ab":
        (draft / name).write_text("new")
    reach(0)
"""


@pytest.fixture(autouse=True)
def _beside_an_earlier_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("old")


def save(text, path="model"):
    with whole_folder(path, **MODEL) as draft:
        for name in "ab":
            (draft / name).write_text(text)


def load(between=lambda: None):
    def read():
        first = Path("model/a").read_text()
        between()
        return first, Path("model/b").read_text()

    return read_whole(Path("model"), read)


def names():
    return sorted(path.name for path in Path().iterdir())


@contextmanager
def writer_at(moment):
    command = [sys.executable, "-c", WRITER, str(moment)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"\n"
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("moment", "found"), [(0, "old"), (2, "new")])
def test_a_killed_writer_leaves_a_whole_model_and_the_next_clears_up(moment, found):
    with writer_at(moment):
        pass
    assert load() == (found, found)
    assert len(names()) == 4  # The model, two writers' folders, and a lock that nobody holds.
    save("newest")
    assert names() == ["model"]


@pytest.mark.parametrize("next_job", ["reads", "starts", "writes another file"])
def test_a_kill_between_the_two_renames_is_undone_by_the_next_job(next_job):
    with writer_at(1):
        assert not Path("model").exists()
    with pytest.warns(DeepcrossWarning, match="The earlier one is put back"):  # noqa: PT031
        if next_job == "reads":
            load()
        else:
            with reserved("model") if next_job == "starts" else whole_file("other.csv"):
                pass
    assert Path("model/b").read_text() == "old"
    assert not any(Path(name).is_dir() for name in names() if name != "model")


def test_a_reader_that_may_not_write_is_told_where_the_model_is(monkeypatch):
    def refuse(*_):
        raise PermissionError

    with writer_at(1):
        monkeypatch.setattr(Path, "rename", refuse)
    with pytest.raises(DeepcrossError, match=r"Move (.*) to ") as told:
        load()
    assert Path(str(told.value).split()[-3], "b").read_text() == "old"


def test_a_reader_waits_for_a_living_writer_between_its_renames(monkeypatch):
    with writer_at(1) as process:

        def wait_for(folder, seconds, real=drafts.wait_for):
            process.stdin.write(b"\n")
            process.stdin.flush()
            real(folder, seconds)

        monkeypatch.setattr(drafts, "wait_for", wait_for)
        assert load() == ("new", "new")
        assert process.wait(60) == 0
    assert names() == ["model", "scores.csv"]


def test_a_reader_never_gets_parts_of_two_models():
    texts = ["new"]
    assert load(between=lambda: texts and save(texts.pop())) == ("new", "new")


def test_sigterm_leaves_nothing():
    with writer_at(0) as process:
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
    assert names() == ["model"]


def test_a_living_writer_keeps_its_drafts_and_its_model():
    with writer_at(0) as process:
        Path("link").symlink_to("model")
        for spelling in ("model", "link", Path.cwd() / "model/../model"):
            with pytest.raises(DeepcrossError, match="Another job is writing"):
                save("second", spelling)
        save("second", "other")
        with whole_file("scores.csv"):
            pass
        process.communicate(b"\n", 60)
        assert process.returncode == 0
    assert load() == ("new", "new")
    assert names() == ["link", "model", "other", "scores.csv"]


def test_only_the_job_that_reserved_a_model_may_save_it():
    with reserved("model"), ThreadPoolExecutor() as pool:
        with pytest.raises(DeepcrossError, match="Another job"):
            pool.submit(save, "other thread").result()
        with pytest.raises(DeepcrossError, match="Another job"), reserved("model"):
            pass
        save("mine")
    assert load() == ("mine", "mine")
    assert names() == ["model"]


def test_locks_work_on_nfs_with_no_lock_daemon(monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with reserved("model"):
        with ThreadPoolExecutor(1) as pool, pytest.raises(DeepcrossError, match="Another job"):
            pool.submit(save, "other").result()
        save("new")
    assert Path("model/a").read_text() == "new"
    assert [path.name for path in Path().iterdir()] == ["model"]
