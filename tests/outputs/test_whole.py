import errno
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors import SafetensorError
from safetensors.numpy import save_file

from deepcross.errors import DeepcrossError
from deepcross.outputs import check_file, check_folder, disk_errors, whole_file, whole_folder

MODEL = {"marker": "manifest.json", "owns": lambda name: name == "parts/weights"}
WRITERS = {
    "python": lambda path: path.write_bytes(bytes(4_000_000)),
    "numpy": lambda path: np.save(path, np.zeros(500_000)),
    "pyarrow": lambda path: pq.write_table(pa.table({"x": np.sin(np.arange(500_000))}), path),
    "safetensors": lambda path: save_file({"x": np.zeros(500_000)}, path),
}


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text()
        for path in folder.rglob("*")
        if path.is_file()
    }


def write(path, text, then=lambda: None):
    with whole_file(path) as draft:
        draft.write_text(text)
        then()


def save(path, text, then=lambda: None):
    with whole_folder(path, **MODEL) as draft:
        (draft / "parts").mkdir()
        (draft / "parts/weights").write_text(text)
        (draft / "manifest.json").write_text(text)
        then()


def interrupt():
    raise KeyboardInterrupt


def test_a_file_appears_only_when_finished_and_its_parents_are_made(tmp_path):
    path = tmp_path / "a/b" / f"{'long' * 60}.csv.gz"
    with whole_file(path) as draft:
        draft.write_text("new")
        assert draft.name.endswith(".csv.gz")
        assert not path.exists()
    assert contents(path.parent) == {path.name: "new"}


@pytest.mark.parametrize("output", [write, save])
def test_an_interrupt_leaves_the_earlier_output_and_nothing_else(tmp_path, output):
    output(tmp_path / "out", "old")
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        output(tmp_path / "out", "new", then=interrupt)
    assert contents(tmp_path) == before
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


@pytest.mark.parametrize("output", [write, save])
def test_a_link_stays_and_what_it_points_to_is_replaced(tmp_path, output):
    output(tmp_path / "real", "old")
    (tmp_path / "link").symlink_to("real")
    output(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert set(contents(tmp_path).values()) == {"new"}


@pytest.mark.parametrize("output", [write, save])
def test_a_replaced_output_keeps_its_permissions(tmp_path, output):
    output(tmp_path / "out", "old")
    (tmp_path / "out").chmod(0o710)
    output(tmp_path / "out", "new")
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o710


def test_new_outputs_have_ordinary_permissions_whoever_writes_them(tmp_path):
    (tmp_path / "plain").touch()
    with whole_file(tmp_path / "file") as file, whole_folder(tmp_path / "model", **MODEL) as folder:
        for path in (file, folder / "weights"):
            save_file({"x": np.zeros(1)}, path)
    assert len({(tmp_path / n).stat().st_mode for n in ("plain", "file", "model/weights")}) == 1


def test_a_named_pipe_gets_the_output_and_stays_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        write(pipe, "scores")
    assert read.result() == "scores"
    assert pipe.is_fifo()


def test_standard_output_is_appended_to_if_the_shell_opened_it_so(tmp_path):
    code = """from deepcross.outputs import whole_file
with whole_file("/dev/stdout") as draft: draft.write_text("second")"""
    (tmp_path / "log").write_text("first ")
    with (tmp_path / "log").open("a") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert contents(tmp_path) == {"log": "first second"}


def test_a_closed_pipe_is_left_to_the_caller():
    reader, writer = os.pipe()
    os.close(reader)
    with pytest.raises(BrokenPipeError):
        write(f"/dev/fd/{writer}", "scores")
    os.close(writer)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_that_runs_out_of_room_gives_one_message_and_leaves_nothing(tmp_path, writer):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with (
            pytest.raises(DeepcrossError, match=r"Cannot write to .*out\.npy: the (disk|file) is"),
            whole_file(tmp_path / "out.npy") as draft,
        ):
            WRITERS[writer](draft)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_is_called_so():
    with pytest.raises(DeepcrossError, match="scratch: the disk is full"), disk_errors("scratch"):
        raise OSError(errno.ENOSPC, "failed")


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_is_known_by_its_number_in_any_language(code):
    with pytest.raises(DeepcrossError, match="x: the disk is full"), disk_errors("x"):
        raise SafetensorError(f"Error while serializing: I/O error: Kein Platz (os error {code})")


def test_a_folder_is_replaced_where_pathlib_knows_no_mounts(tmp_path, monkeypatch):
    monkeypatch.delattr(Path, "is_mount")  # On Windows it raises, before Python 3.12.
    save(tmp_path / "model", "old")
    save(tmp_path / "model", "new")
    with pytest.raises(DeepcrossError, match="mount point"):
        check_folder(tmp_path.anchor, **MODEL)


@pytest.mark.parametrize("spelling", ["logs/day.csv", "logs/../logs/day.csv", "soft", "hard"])
def test_a_file_never_replaces_an_input(tmp_path, spelling):
    log = tmp_path / "logs/day.csv"
    write(log, "rows")
    (tmp_path / "soft").symlink_to(log)
    (tmp_path / "hard").hardlink_to(log)
    with pytest.raises(DeepcrossError, match=r"overwrite the input .*day\.csv"):
        check_file(tmp_path / spelling, [tmp_path / "absent", log])


def test_a_file_may_join_an_input_folder_but_not_replace_part_of_it(tmp_path):
    save(tmp_path / "model", "old")
    check_file(tmp_path / "model/scores.csv", [tmp_path / "model"])
    with pytest.raises(DeepcrossError, match="overwrite the input"):
        check_file(tmp_path / "model/manifest.json", [tmp_path / "model"])


@pytest.mark.parametrize("source", ["model", "model/parts/weights"])
def test_a_folder_never_replaces_an_input(tmp_path, source):
    save(tmp_path / "model", "old")
    with pytest.raises(DeepcrossError, match="overwrite the input"):
        check_folder(tmp_path / "model", **MODEL, inputs=[tmp_path / source])


@pytest.mark.parametrize(
    ("output", "name", "cause"),
    [
        (write, "photos", "is a folder"),
        (write, "photos/cat/scores.csv", "Not a directory"),
        (save, "photos/cat", "is a file"),
        (save, "photos", "has no manifest.json"),
        (save, ".", "current folder"),
    ],
)
def test_an_output_that_is_something_else_is_refused(tmp_path, monkeypatch, output, name, cause):
    monkeypatch.chdir(tmp_path)
    write("photos/cat", "mine")
    with pytest.raises(DeepcrossError, match=cause):
        output(name, "new", then=interrupt)
    assert contents(tmp_path) == {"photos/cat": "mine"}


def test_an_empty_folder_and_an_earlier_model_are_replaced(tmp_path):
    (tmp_path / "model").mkdir()
    save(tmp_path / "model", "old")
    (tmp_path / "model/.DS_Store").touch()
    save(tmp_path / "model", "new")
    assert contents(tmp_path) == {"model/manifest.json": "new", "model/parts/weights": "new"}


def test_a_file_that_a_user_adds_even_during_the_save_is_named_and_kept(tmp_path):
    save(tmp_path / "model", "old")
    notes = tmp_path / "model/parts/notes.txt"
    with pytest.raises(DeepcrossError, match=r"holds parts/notes\.txt"):
        save(tmp_path / "model", "new", then=lambda: notes.write_text("mine"))
    assert sorted(contents(tmp_path).values()) == ["mine", "old", "old"]


def test_an_interrupt_between_the_two_renames_restores_the_earlier_folder(tmp_path, monkeypatch):
    save(tmp_path / "model", "old")
    rename = Path.rename
    monkeypatch.setattr(
        Path, "rename", lambda path, to: interrupt() if path.name == "new" else rename(path, to)
    )
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path / "model", "new")
    assert contents(tmp_path) == {"model/manifest.json": "old", "model/parts/weights": "old"}
