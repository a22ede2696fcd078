"""A released model with events and lists, a recommender and a store still work.

fixtures/make_events.py made these files.
"""

import json
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml

import deepcross
from deepcross.serving.collect import collect
from deepcross.serving.store import open_store
from deepcross.settings.recipe import FORMAT

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")

FIXTURES = Path(__file__).with_name("fixtures")
made = SimpleNamespace(**runpy.run_path(str(FIXTURES / "make_events.py")))


@pytest.fixture(autouse=True, params=range(3, FORMAT + 1), ids="format-{}".format)
def expected(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / f"format-{request.param}-events", tmp_path / "f"))
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("path", ["recent", "recent.onnx"])
def test_events_and_lists_give_their_scores(path, expected):
    assert made.loaded(path).predict("rows.parquet") == pytest.approx(expected["recent"], abs=1e-5)


def test_that_model_is_saved_again_and_updated(expected):
    model = made.loaded("recent")
    assert "price" in model.summary()["list_features"]
    shutil.rmtree("recent")
    model.save("recent")
    assert made.loaded("recent").predict("rows.parquet") == pytest.approx(
        expected["recent"], abs=1e-5
    )
    newer = model.update("rows.parquet", valid="rows.parquet", config={"training": {"epochs": 1}})
    assert newer.model_id != model.model_id
    assert newer.evaluate("rows.parquet")["auc"] > 0.9


def test_its_settings_make_the_same_event_features():
    config = yaml.safe_load(Path("recent/settings.yaml").read_text("utf-8"))
    for name, file in made.TABLES["recent"]["events"].items():
        config["data"]["events"][name]["data"] = file
    again = deepcross.train("log.parquet", config=config)
    assert again.config["data"]["events"] == made.loaded("recent").config["data"]["events"]


def test_a_recommender_gives_its_lists(expected):
    for name, found in made.lists_of(made.loaded("shop")).items():
        assert found.pop("score") == pytest.approx(expected[name].pop("score"), abs=1e-4)
        assert found == expected[name]


@pytest.mark.parametrize(
    "lost",
    [
        "DELETE FROM deepcross_values",
        "DELETE FROM deepcross_log WHERE id = (SELECT min(id) FROM deepcross_log)",
    ],
    ids=["from the entries alone", "from a snapshot of expired entries"],
)
def test_a_server_starts_from_a_store(expected, lost):
    with closing(sqlite3.connect("store.db")) as store, store:
        assert store.execute(lost).rowcount
    assert made.Server("store.db").scores() == pytest.approx(expected["served"], abs=1e-5)
    assert made.Server("empty.db").scores() != pytest.approx(expected["served"], abs=1e-3)


def test_a_stores_rankings_and_events_are_collected():
    collect(open_store("store.db"), Path("out"), wait=0)
    assert pd.read_parquet("out/log").click.tolist() == [0, 1, 0]
    assert len(pd.read_parquet("out/views")) == 60
