"""What a released deepcross saved still works. fixtures/make.py made these files."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import deepcross
from deepcross.recipe import FORMAT
from deepcross.settings import flat


@pytest.fixture(autouse=True, params=range(1, FORMAT), ids="format-{}".format)
def _in_a_copy_of_the_fixtures(request, tmp_path, monkeypatch):
    saved = Path(__file__).with_name("fixtures") / f"format-{request.param}"
    monkeypatch.chdir(shutil.copytree(saved, tmp_path / "saved"))


def scores(name, tolerance):
    return pytest.approx(json.loads(Path("scores.json").read_text())[name], abs=tolerance)


@pytest.mark.parametrize("path", ["model", "model.onnx"])
def test_a_saved_model_gives_its_scores(path):
    assert deepcross.load(path).predict("rows.jsonl") == scores("model", 1e-5)


def test_a_saved_model_can_be_saved_again_and_updated():
    deepcross.load("model").save("again")
    model = deepcross.load("again")
    assert model.predict("rows.jsonl") == scores("model", 1e-5)
    newer = model.update("rows.jsonl", valid="log.parquet", config={"training": {"epochs": 1}})
    before, after = (each.evaluate("log.parquet")["auc"] for each in (model, newer))
    assert after == pytest.approx(before, abs=0.02)
    assert newer.model_id != model.model_id


@pytest.mark.parametrize("path", ["settings.yaml", "model/settings.yaml"])
def test_every_value_of_a_settings_file_is_taken(path):
    given = dict(flat(yaml.safe_load(Path(path).read_text("utf-8"))))
    model = deepcross.train("log.parquet", config=path)
    assert {key: value for key, value in flat(model.config) if key in given} == given


def test_a_checkpoint_resumes_and_ends_with_the_unbroken_model():
    seen = []
    model = deepcross.train(
        "log.parquet", config="settings.yaml", out="run", resume=True, callbacks=[seen.append]
    )
    assert [figures["epoch"] for figures in seen] == [4]
    # Another CPU rounds differently, and an epoch of steps compounds that.
    assert model.predict("rows.jsonl") == scores("run", 2e-3)
