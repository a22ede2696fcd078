"""inspect, train and predict as commands."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
import torch

import deepcross
from deepcross.cli import main
from deepcross.features.stages.columns import Columns
from deepcross.serving.collect import Collected

LOG = "y,[b]site,price\n" + "".join(f"{i % 3 % 2},s{i % 4},{i / 7}\n" for i in range(120))
TRAIN = "train log.csv --label y --out model --set training.epochs=1"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    (folder / "log.csv").write_text(LOG)
    config = {"training": {"epochs": 1}}
    deepcross.train(folder / "log.csv", label="y", config=config, out=folder / "model")
    return folder


@pytest.fixture
def run(prepared, tmp_path, monkeypatch, capfd):
    """Runs a command in a folder that holds log.csv and a model."""
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "work"))

    def run(command):
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        return ended.value.code, *capfd.readouterr()

    return run


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_train_gives_json_on_standard_output_and_progress_on_standard_error(run):
    status, out, err = run(f"{TRAIN} --json --set training.epochs=2")
    result = json.loads(out)
    assert (status, set(result)) == (0, {"model_id", "valid", "history", "seconds"})
    assert result["model_id"] == deepcross.load("model").model_id
    assert (result["valid"]["rows"], len(result["history"]), err.count("valid loss")) == (12, 2, 2)


def test_validation_rows_of_one_class_have_an_undefined_auc(run):
    Path("valid.csv").write_text("y,[b]site,price\n0,s1,1\n")
    status, out, _ = run(f"{TRAIN} --valid valid.csv")
    assert status == 0
    assert ["AUC", "undefined"] in map(str.split, out.splitlines())


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ("log.csv --valid a.csv b.csv", "so b.csv is trained on"),
        ("log.csv --valid ./log.csv", "holds the training rows again"),
        ("--valid a.csv log.csv b.csv", None),
        ("log.csv --valid a.csv --valid b.csv", None),
    ],
)
def test_validation_file_that_would_be_trained_on_gets_a_warning(run, files, warning):
    for number, name in enumerate(["a.csv", "b.csv"]):
        Path(name).write_text(LOG.replace(".", f".{number}"))
    status, _, err = run(f"train {files} --label y --out model --set training.epochs=1")
    warned = err.count("warning: ") - err.count(" was learned of ")
    assert (status, warned) == (0, bool(warning))
    assert (warning or "") in err


def test_a_warning_that_every_batch_raises_is_shown_once(run):
    Path("times.csv").write_text("y,ts\n" + "0,1.65191E+12\n1,1.65192E+12\n" * 30)
    for _ in range(2):
        status, _, err = run("train times.csv --label y --out model --set training.epochs=1")
        assert (status, err.count("a spreadsheet has rounded")) == (0, 1)


def test_scoring_takes_from_a_settings_file_only_how_to_read(run):
    Path("bare.csv").write_text("1.5!s1\n")
    Path("named.csv").write_text("price,[b]site\n1.5,s1\n")
    settings = "data: {delimiter: '!', columns: [price, '[b]site']}\nmodel: {name: fm}"
    Path("my.yaml").write_text(settings)
    assert run("predict model bare.csv")[0] == 2
    assert run("predict model bare.csv --config my.yaml") == run("predict model named.csv")
    for command in ("predict", "report"):
        assert (
            "would overwrite" in run(f"{command} model log.csv --config my.yaml --out my.yaml")[2]
        )


def test_short_help_gives_each_commands_whole_sentence(run):
    status, out, _ = run("-h")
    assert status == 0
    assert "and the pairs that it crosses." in " ".join(out.split())


def test_flags_win_over_the_file_and_the_file_over_the_preset(run):
    Path("my.yaml").write_text("model: {hidden: [4], cross_layers: 1}\ntraining: {seed: 1}")
    run(f"{TRAIN} --preset dcn-paper --config my.yaml --set model.cross_layers=2 --seed 3")
    config = deepcross.load("model").config
    assert [config["model"][k] for k in ("batch_norm", "hidden", "cross_layers")] == [True, [4], 2]
    assert config["training"]["seed"] == 3


def test_inspect_prints_names_as_they_are_with_no_trailing_spaces(run):
    status, out, _ = run("inspect log.csv --label y --out my.yaml")
    assert status == 0
    assert ["[b]site", "categorical", "0.0%", "4"] in [row.split()[:4] for row in out.splitlines()]
    assert " \n" not in out
    assert run("train log.csv --config my.yaml --out model --set training.epochs=1")[0] == 0


def test_inspect_names_the_time_column_and_counts_the_event_features_tried(run):
    rows = (f"{1_700_000_000 + 600 * i},u{i * i % 11},{i % 3 % 2}\n" for i in range(300))
    Path("timed.csv").write_text("time,user,y\n" + "".join(rows))
    status, out, err = run("inspect timed.csv --label y --events log=timed.csv")
    assert status == 0
    assert "The event's time is in the column 'time', so the newest rows are held out" in out
    kept = out.count("made from the events") or "none"
    assert re.search(rf"Tried \d+ event features and kept {kept}: ", err)


@pytest.mark.parametrize(
    ("written", "waiting", "said"),
    [
        ({"a": 1, "b": 1200}, 0, "Wrote 1 row to a.\nWrote 1,200 rows to b.\n"),
        ({}, 1, "Left 1 row from the last 1h for a later run"),
        ({}, 0, "There are no new rows.\n"),
    ],
)
def test_collect_says_what_it_wrote_and_what_it_left(run, monkeypatch, written, waiting, said):
    monkeypatch.setattr("deepcross.serving.store.open_store", lambda name: None)
    monkeypatch.setattr("deepcross.serving.collect.collect", lambda *_: Collected(written, waiting))
    status, _, err = run("collect store.db --out logs")
    assert (status, err[: len(said)]) == (0, said)


def test_predict_writes_one_line_for_each_row_and_warns_on_standard_error(run):
    Path("new.csv").write_text("price,[b]site\n" + "".join(f"1.50,new{n}\n" for n in range(60)))
    status, out, err = run("predict model new.csv --keep price")
    header, *lines = out.splitlines()
    assert (status, header, len(lines)) == (0, "price,probability", 60)
    assert lines[0].startswith("1.50,0.")
    assert err.startswith("warning: Column '[b]site' is unseen")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "log.csv is empty"),
        ("y,a\n", "log.csv has no rows"),
        ("y\n0\n1\n", "no column to learn from"),
        ("yy,a\n0,u\n1,v\n", "Did you mean 'yy'"),
        ("y,a\n0,u\n0,v\n", "one class only"),
        ("y,a\ncat,u\ndog,v\n", "data.positive"),
        ("y,a,a\n0,u,u\n", "2 columns named 'a'"),
        ("0,1,2\n1,2,3\n", "data.columns"),
        ("y,day\n0,05/03/2024\n1,06/03/2024\n", "day-first and month-first"),
        ("PK\x03\x04", "not a zip file"),
        (LOG + ",s1,1\n", "log.csv, row 122: column 'y' is the label, but is blank"),
        (LOG + "2,s1,1\n", "log.csv, row 122: the label 'y' holds '2'"),
        (LOG + "1,s1,free\n", "log.csv, row 122: column 'price' is numeric, but holds 'free'"),
        (LOG + "1,s1\n", "log.csv, row 122: 2 cells"),
        (LOG + '1,"s1,1\n0,s2,1\n', "log.csv, row 122: a quote is not closed"),
        (LOG + "1,caf\xe9,1\n", "data.encoding"),
    ],
    ids=lambda value: value[-20:],
)
def test_faulty_log_gets_one_message_and_the_model_stays(run, text, words):
    Path("log.csv").write_text(text, "latin-1")
    before = contents()
    status, out, err = run(TRAIN)
    assert (status, out, err.count("error: ")) == (2, "", 1)
    assert words in err
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train absent.csv --label y --out model", "absent.csv matches no file"),
        ("train log.csv --out model", "No label is named"),
        (f"{TRAIN} --label y", "Name each of them once"),
        (f"{TRAIN} --set epochs=3", "not KEY=VALUE with a full key"),
        (f"{TRAIN} --set training.epoch=3", "Did you mean 'epochs'"),
        (f"{TRAIN} --device tpu", "training.device"),
        ("train log.csv --label y --out log.csv", "would overwrite the input"),
        ("train log.csv --label y --out log.csv/model", "Cannot write"),
        (f"{TRAIN} --model dcn --set training.learning_rate=1e30", "stopped being finite"),
        ("inspect log.csv --label y --out log.csv", "would overwrite the input"),
        (
            "inspect log.csv --config model/settings.yaml --out model/settings.yaml",
            "would overwrite the input",
        ),
        ("predict model log.csv --out model/manifest.json", "would overwrite the input"),
        ("predict log.csv model", "Give the model first"),
        ("explain model log.csv --seed -1", "The seed is -1"),
        ("predict model model/vocabularies/0.parquet", "no column '[b]site' in 0.parquet"),
    ],
)
def test_faulty_command_gets_one_message_and_changes_nothing(run, command, words):
    before = contents()
    status, out, err = run(command)
    assert (status, out, err.count("error: ")) == (2, "", 1)
    assert words in err
    assert contents() == before


def test_disk_that_fills_while_saving_leaves_the_earlier_model(run, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents()
    monkeypatch.setattr("deepcross.trained.folder.pq.write_table", full)
    status, _, err = run(f"{TRAIN} --seed 5")
    assert status == 2
    assert "Cannot write to model: the disk is full" in err
    assert before.items() <= contents().items()


@pytest.mark.parametrize("command", [TRAIN, "predict model log.csv"])
def test_threads_are_bound_while_working_and_then_put_back(run, monkeypatch, command):
    seen, read = set(), Columns.read

    def pools():
        return torch.get_num_threads(), pa.cpu_count()

    monkeypatch.setattr(Columns, "read", lambda *args: seen.add(pools()) or read(*args))
    before = pools()
    run(f"{command} --threads 3")
    assert (seen, pools()) == ({(3, 3)}, before)


def started(command, folder, **streams):
    return subprocess.Popen(
        [sys.executable, *command.split()], cwd=folder, stderr=subprocess.PIPE, text=True, **streams
    )


def test_predict_into_a_closed_pipe_ends_quietly(prepared):
    process = started("-m deepcross predict model log.csv", prepared, stdout=subprocess.PIPE)
    process.stdout.close()
    with process:
        assert process.stderr.read() == ""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["predict model log.csv", "inspect log.csv --label y"])
def test_standard_output_on_a_full_disk_gets_one_message(prepared, command):
    with Path("/dev/full").open("w") as full:
        process = started(f"-m deepcross {command}", prepared, stdout=full)
    _, err = process.communicate()
    assert process.returncode == 2
    assert err.startswith("error: Cannot write to standard output: the disk is full.")
    assert len(err.splitlines()) == 2


@pytest.mark.parametrize("command", ["--help", "inspect log.csv --label y"])
def test_help_and_inspect_import_no_torch(prepared, command):
    process = started(f"-X importtime -m deepcross {command}", prepared, stdout=subprocess.PIPE)
    _, err = process.communicate()
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert process.returncode == 0
    assert "deepcross.errors" in imported
    assert not imported & {"torch", "numba", "sklearn"}


@pytest.mark.parametrize(
    "command",
    [
        "evaluate model log.csv --group price --group=y",
        "predict model log.csv --out a.csv --out b.csv",
        f"{TRAIN} --seed 1 --seed 2",
        "demo --out a --out b",
    ],
)
def test_an_option_of_one_value_is_refused_twice(run, command):
    before = contents()
    status, _, err = run(command)
    assert (status, contents()) == (2, before)
    assert f"{command.split(' --')[-1].replace('=', ' ').split()[0]} is given 2 times" in err


def test_by_repeats_and_each_table_names_its_column(run):
    status, out, _ = run("evaluate model log.csv --by y --by [b]site --group [b]site")
    headers = [line.split()[0] for line in out.splitlines() if "rows" in line and "AUC " in line]
    assert (status, headers[-2:]) == (0, ["y", "[b]site"])
    assert "groups by [b]site" in out
