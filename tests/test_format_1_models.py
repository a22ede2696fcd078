"""Every model of the first release, as fixtures/make_format_1_models.py saved it."""

import json
import shutil
from pathlib import Path

import pytest

import deepcross
from deepcross.settings.recipe import Recipe

FIXTURES = Path(__file__).with_name("fixtures")
SAVED = FIXTURES / "format-1-models"
LOG, ROWS = FIXTURES / "format-1" / "log.parquet", FIXTURES / "format-1" / "rows.jsonl"
SCORES = json.loads((SAVED / "scores.json").read_text())
NAMES = [name for name in SCORES if not name.endswith("-new")]


@pytest.mark.parametrize("name", SCORES)
def test_a_saved_model_gives_its_scores_and_still_does_once_saved_again(name, tmp_path):
    model = deepcross.load(SAVED / name)
    model.save(tmp_path / "again")
    for each in (model, deepcross.load(tmp_path / "again")):
        assert each.predict(ROWS) == pytest.approx(SCORES[name], abs=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_is_updated_and_stays_about_as_good(name):
    parent = deepcross.load(SAVED / name)
    newer = parent.update(SAVED / "new.parquet", config={"training": {"epochs": 1}})
    before, after = (model.evaluate(SAVED / "new.parquet") for model in (parent, newer))
    assert before["auc"] - 0.03 < after["auc"] != before["auc"]
    assert newer.model_id != parent.model_id


def test_a_model_still_knows_the_rows_that_it_has_learned(tmp_path):
    import pyarrow.parquet as pq

    pq.write_table(pq.read_table(SAVED / "new.parquet"), tmp_path / "other-bytes.parquet")
    with pytest.raises(deepcross.DeepcrossError, match="already learned"):
        deepcross.load(SAVED / "auto-new").update(tmp_path / "other-bytes.parquet")


@pytest.mark.parametrize("name", ["auto", "wide-deep"])
def test_a_checkpoint_of_other_decisions_says_so_and_trains_from_the_log(name, tmp_path):
    shutil.copytree(SAVED / f"{name}-run.checkpoint", tmp_path / "run.checkpoint")
    config, seen = json.loads((SAVED / f"{name}-run.json").read_text()), []
    given = {"out": tmp_path / "run", "resume": True, "callbacks": [seen.append]}
    with pytest.warns(deepcross.DeepcrossWarning, match="Training starts again from the log"):
        deepcross.train(LOG, model=name, config=config, **given)
    assert [figures["epoch"] for figures in seen] == [1, 2, 3, 4]


def test_a_change_to_the_default_recipe_leaves_saved_models_and_their_updates_alone(
    monkeypatch, tmp_path
):
    config = {
        "model": {"hidden": [4]},
        "training": {"epochs": 1},
        "features": {"row": {"kind": "ignore"}},
    }
    deepcross.train(LOG, label="click", config=config, out=tmp_path / "today")

    def scores(path):
        model = deepcross.load(path)
        newer = model.update(SAVED / "new.parquet", config={"training": {"epochs": 1}})
        return [each.predict(ROWS).tolist() for each in (model, newer)]

    before = [scores(path) for path in (SAVED / "auto", tmp_path / "today")]
    other = Recipe(network="mlp", cross_smoothing=[1.0], count_scale=1)
    monkeypatch.setattr("deepcross.models.auto.AutoSettings.recipe", lambda self: other)
    assert [scores(path) for path in (SAVED / "auto", tmp_path / "today")] == before
