import json
import re
import time
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import pytest

from deepcross.api import demo
from deepcross.cli import main


@pytest.fixture(scope="module")
def folder(kinds_model, kinds_rows, train_kinds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    kinds_model.save(folder / "model")
    train_kinds("logistic").save(folder / "linear")
    pyarrow.parquet.write_table(kinds_rows[:1000], folder / "rows.parquet")
    return folder


@pytest.fixture
def run(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)

    def run(command, status=0):
        with pytest.raises(SystemExit) as ended:
            main([*command.split(), "--threads", "1"])
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        return err if status else out

    return run


def test_summary_prints_and_draws(run, folder, kinds_model):
    printed = run("summary model --svg flow.svg")
    assert re.search(r"^genres +tags +3 +4$", printed, re.M)
    assert re.search(r"Linear +16 x 32 +528$", printed, re.M)
    assert re.search(rf"^AUC +{kinds_model.valid['auc']:.4f}$", printed, re.M)
    assert "position (served as 1)" in printed
    assert "Cross network" in (folder / "flow.svg").read_text("utf-8")
    assert json.loads(run("summary model --json")) == kinds_model.summary()


def test_explain_prints_values_and_json(run, kinds_model, kinds_rows):
    printed = run("explain model rows.parquet")
    assert re.search(r"^side=\w+ with .* \d\.\d\d times the odds +\d+$", printed, re.M)
    result = json.loads(run("explain model rows.parquet --json --seed 3"))
    assert result == kinds_model.explain(kinds_rows[:1000], seed=3)


def test_evaluate_says_which_model_is_better(run):
    printed = run("evaluate model rows.parquet --baseline linear --group ad --by side")
    assert len(re.findall(r"^(?:AUC|log loss|left|right) .* better *$", printed, re.M)) == 4
    assert "rests on the 2 groups" in printed
    assert run("evaluate linear rows.parquet --baseline model").count("worse") == 2
    assert run("evaluate model rows.parquet --baseline model").count("within the noise") == 2


def test_the_report_takes_a_baseline_and_leaves_its_files_alone(run, folder):
    command = "report linear rows.parquet --baseline model --group ad --json --out"
    expected = run("evaluate linear rows.parquet --baseline model --group ad --json")
    assert json.loads(run(f"{command} beside.html"))["evaluate"] == json.loads(expected)
    assert "The baseline captures" in (folder / "beside.html").read_text("utf-8")
    assert "would overwrite" in run(f"{command} model/manifest.json", 2)


def test_outputs_never_replace_a_file_of_the_model(run, folder):
    own = f"model/{next((folder / 'model').glob('*.json')).name}"
    assert "would overwrite" in run(f"report model rows.parquet --out {own}", status=2)
    assert "would overwrite" in run(f"summary model --svg {own}", status=2)
    assert "page.html" in run("report model rows.parquet --out page.html")
    assert (folder / "page.html").read_text("utf-8").startswith("<!doctype html>")


def test_the_demo_shows_its_crosses_and_leaves_files_that_suit_the_readme(run, folder, monkeypatch):
    monkeypatch.setattr(demo, "TRAIN_ROWS", 3000)
    monkeypatch.setattr(demo, "TEST_ROWS", 1000)
    printed = run("demo --out demo")
    found = json.loads(
        run("explain demo/model demo/test.csv --events views=demo/views.csv --json")
    )["crosses"]
    pairs = [" x ".join(cross["features"]) for cross in found]
    for pair, planted in (("site x device",) * 2, ("weather x offer", "country x weather x offer")):
        assert re.search(rf"^ *{pairs.index(pair) + 1} +{pair} +[\d.]+ +{planted}", printed, re.M)
    assert (folder / "demo" / "report.html").stat().st_size > 10_000
    # A server warns of old events, and an update refuses a jump in time.
    for name in ("test", "views", "purchases"):
        newest = pyarrow.csv.read_csv(folder / "demo" / f"{name}.csv")["time"][-1].value
        assert 0 < time.time() - newest < 12 * 3600, name
    readme = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
    overwritten = [out for out in re.findall(r"--out (\S+)", readme) if Path("demo", out).exists()]
    assert overwritten == []
