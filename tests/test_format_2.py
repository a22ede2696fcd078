"""What format 2 added still works: matches, several outcomes and fading counts."""

import json
from pathlib import Path

import numpy as np
import pytest

import deepcross

SAVED = Path(__file__).with_name("fixtures") / "format-2"
ROWS = SAVED / "rows.jsonl"


def scores(name):
    return np.array(json.loads((SAVED / "scores.json").read_text())[name])


@pytest.mark.parametrize("path", ["several", "several.onnx"])
def test_a_saved_model_gives_each_outcome(path):
    model = deepcross.load(SAVED / path)
    assert model.outcomes == ["click", "buy", "spend"]
    assert model.predict(ROWS) == pytest.approx(scores("several"), rel=1e-4)


def test_an_update_keeps_the_matches_and_goes_on_fading():
    newer = deepcross.load(SAVED / "several").update(ROWS, config={"training": {"epochs": 1}})
    summary = newer.summary()
    assert summary["matches"] == [["query", "title"], ["ad", "seen"]]
    assert summary["half_life"] == "60d"
    assert newer.predict(ROWS) != pytest.approx(scores("several"), rel=5e-3)
