"""What a released deepcross saved still works. fixtures/make.py made these files."""

import asyncio
import json
import shutil
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml
from scipy.special import expit, logit

import deepcross
from deepcross.serving.app import Service
from deepcross.settings import flat
from deepcross.settings.models import DCNSettings
from deepcross.settings.recipe import FORMAT


@pytest.fixture(autouse=True, params=range(1, FORMAT + 1), ids="format-{}".format)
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


def served_rows():
    """As a client has them: with no label and no position."""
    rows = map(json.loads, Path("rows.jsonl").read_text("utf-8").splitlines())
    return [{k: v for k, v in row.items() if k not in ("click", "position")} for row in rows]


def test_a_saved_model_is_summarised_explained_and_exported(quick_exports):
    model = deepcross.load("model")
    columns = {column["name"] for column in model.summary(svg="flow.svg")["columns"]}
    with pytest.warns(deepcross.DeepcrossWarning, match="rough"):
        features = model.explain("rows.jsonl")["features"]
    assert {feature["name"] for feature in features} == columns
    assert features[0]["importance"] > 0
    model.export("again.onnx")
    assert deepcross.load("again.onnx").predict("rows.jsonl") == scores("model", 1e-5)


@pytest.mark.parametrize("path", ["model", "model.onnx"])
def test_a_saved_model_ranks_and_serves(path):
    model, rows = deepcross.load(path), served_rows()
    context = {name: rows[0][name] for name in ("user", "site", "history")}
    ads = [{k: v for k, v in row.items() if k not in context} for row in rows]
    expected = model.predict([ad | context for ad in ads])
    order, best = model.rank(ads, context=context, top=3)
    assert best == pytest.approx(sorted(expected)[:-4:-1], abs=1e-5)
    assert best == pytest.approx(expected[order], abs=1e-5)

    async def ask(route, **body):
        transport = httpx.ASGITransport(Service(model._scorer).app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return (await client.post(route, json=body)).json()

    assert asyncio.run(ask("/predict", rows=rows))["probabilities"] == scores("model", 1e-5)
    assert asyncio.run(ask("/rank", context=context, rows=ads, top=3))["order"] == list(order)


@pytest.mark.parametrize("path", ["settings.yaml", "model/settings.yaml"])
def test_every_value_of_a_settings_file_is_taken(path):
    given = dict(flat(yaml.safe_load(Path(path).read_text("utf-8"))))
    model = deepcross.train("log.parquet", config=path)
    assert {key: value for key, value in flat(model.config) if key in given} == given


def resumed():
    """The model from the checkpoint, and the epochs that had to be trained."""
    seen = []
    model = deepcross.train(
        "log.parquet", config="settings.yaml", out="run", resume=True, callbacks=[seen.append]
    )
    return model, [figures["epoch"] for figures in seen]


def test_a_checkpoint_resumes_and_ends_with_the_unbroken_model():
    if json.loads(Path("model/manifest.json").read_text("utf-8"))["format"] == 1:
        pytest.skip("its release found no words or matches: see test_format_1_models.py")
    model, epochs = resumed()
    assert epochs == [4]
    # The last pass sets the intercept by today's rule. Another CPU rounds differently, and an
    # epoch of steps compounds that.
    expected, logits = scores("run", 2e-3), logit(model.predict("rows.jsonl"))
    shift = np.mean(logits - logit(expected.expected))
    assert abs(shift) < 0.02
    assert expit(logits - shift) == expected


def test_a_checkpoint_is_not_resumed_on_features_that_only_have_the_same_shape(monkeypatch):
    recipe = DCNSettings().recipe().model_copy(update={"count_scale": 0.5})
    monkeypatch.setattr(DCNSettings, "recipe", lambda self: recipe)
    with pytest.warns(deepcross.DeepcrossWarning, match="Training starts again from the log"):
        assert resumed()[1] == [1, 2, 3, 4]
