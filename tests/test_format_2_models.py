"""All that the second release could save, as fixtures/make_format_2_models.py saved it."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
import yaml
from torch import nn

import deepcross
from deepcross.api.checks import for_training
from deepcross.data.batch import Batch
from deepcross.features.inference import column_settings
from deepcross.settings import flat

SAVED = Path(__file__).with_name("fixtures") / "format-2-models"
CASES = json.loads((SAVED / "cases.json").read_text())
ROWS = [json.loads(line) for line in (SAVED / "rows.jsonl").read_text().splitlines()]

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")


class Linear(nn.Linear):
    def __init__(self, layout):
        super().__init__(layout.dim, layout.outcomes)


@pytest.fixture(autouse=True)
def _beside_the_joined_table(monkeypatch):
    monkeypatch.chdir(SAVED)


def load(name, path=None):
    network = Linear if name == "custom" else None
    return deepcross.load(path or name, model=network, config=CASES[name]["config"])


def close_to(scores, tolerance=1e-4):
    return pytest.approx(np.array(scores), rel=tolerance, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_a_saved_model_gives_its_scores_and_still_does_once_saved_again(name, tmp_path):
    models = [load(name)]
    if not name.endswith(".onnx"):
        models[0].save(tmp_path / "again")
        models.append(load(name, tmp_path / "again"))
    for model in models:
        assert model.predict(CASES[name].get("rows", "rows.jsonl")) == close_to(
            CASES[name]["scores"]
        )


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith(".onnx")])
def test_the_settings_that_a_model_saved_are_all_taken(name):
    path = SAVED / name / "settings.yaml"
    taken = for_training(None, path, None, Linear if name == "custom" else None).saved()
    for column, values in taken["features"].items():
        taken["features"][column] = column_settings(column, values).model_dump()
    given = dict(flat(yaml.safe_load(path.read_text("utf-8"))))
    assert {key: value for key, value in flat(taken) if key in given} == given


def test_bins_only_still_leaves_the_value_out(tmp_path):
    (tmp_path / "ads.csv").write_text("ad,quality\nlow,0.1\nhigh,0.6\nhigher,0.9\n")
    model = deepcross.load("joined", config={"data": {"join": {"ad": tmp_path / "ads.csv"}}})
    low, high, higher = model.predict([ROWS[0] | {"ad": ad} for ad in ("low", "high", "higher")])
    assert high == higher != low


@pytest.mark.parametrize(
    ("column", "expected"), [("token", ["0E-9", "\\N", "7"]), ("site", ["0E-9", None, "7"])]
)
def test_a_later_spelling_rule_does_not_reach_a_saved_vocabulary(column, expected):
    form = pickle.loads(pickle.dumps(load("joined")._scorer.by_name[column].form))
    assert form.read(Batch({column: pa.array(["0E-9", "\\N", "7.0"])})).to_pylist() == expected


def test_each_column_keeps_its_own_normaliser_when_exported_again(quick_exports, tmp_path):
    """`token` comes first and leaves accents alone, while `site` composes them."""
    model = load("joined")
    model.export(tmp_path / "again.onnx")
    cells = {
        "site": ["caf\u00e9", "cafe\u0301", "caf\u00e9"],
        "token": ["t\u00e90-1", "t\u00e90-1", "te\u03010-1"],
    }
    expected = model.predict({name: [None] * 3 for name in ROWS[0]} | cells)
    assert expected[0] == expected[1] != pytest.approx(expected[2], abs=1e-4)

    session = onnxruntime.InferenceSession(tmp_path / "again.onnx")
    inputs = {
        slot.name: np.array(cells.get(slot.name, [""] * 3), object)
        if slot.type == "tensor(string)"
        else np.full([3, *slot.shape[1:]], np.nan)
        for slot in session.get_inputs()
    }
    assert session.run(["probability"], inputs)[0] == pytest.approx(expected, abs=1e-5)


def test_a_checkpoint_of_several_outcomes_resumes_and_ends_with_the_unbroken_model(tmp_path):
    shutil.copytree("run.checkpoint", tmp_path / "run.checkpoint")
    config, seen = json.loads(Path("run.json").read_text()), []
    model = deepcross.train(
        "log.parquet", config=config, out=tmp_path / "run", resume=True, callbacks=[seen.append]
    )
    assert [metrics["epoch"] for metrics in seen] == [3]
    # Another CPU rounds differently, and an epoch of steps compounds that.
    assert model.predict("rows.jsonl") == close_to(
        json.loads(Path("run-scores.json").read_text()), 1e-2
    )
