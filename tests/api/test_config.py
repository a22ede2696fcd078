import gzip

import numpy as np
import pytest

import deepcross
from deepcross import DeepcrossError
from deepcross.api.config import assigned, layered

ONCE = {"training": {"epochs": 1}}
ROWS = {"y": [0, 1, 1] * 40, "site": [*"abcd"] * 30, "price": [i / 7 for i in range(120)]}


def test_later_layers_win_key_by_key():
    first = {"data": {"label": "y"}, "features": {"a": {"bins": 3}, "b": {"kind": "time"}}}
    second = assigned(["data.weight=a=b", "features.a.min_count=2", "features.c.d.kind=text"])
    merged = layered(first, second)
    assert merged["data"] == {"label": "y", "weight": "a=b"}
    assert merged["features"] == {
        "a": {"bins": 3, "min_count": "2"},
        "b": {"kind": "time"},
        "c.d": {"kind": "text"},
    }


def test_new_kind_drops_the_settings_of_the_old():
    first = {"features": {"a": {"kind": "numeric", "bins": 3}}}
    assert layered(first, assigned(["features.a.kind=ignore"]))["features"]["a"] == {
        "kind": "ignore"
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"config": {"traning": {}}}, "Did you mean 'training'"),
        ({"config": {"model": "dcn"}}, "model must hold keys and values"),
        ({"config": {"features": {"site": "text"}}}, "features.site must hold keys and values"),
        ({"config": {"features": {"*": {"kind": "text"}}}}, "cannot be set for all columns"),
        ({"config": {"features": {"sites": {}}}}, "no column 'sites'.*Did you mean 'site'"),
        ({"config": {"features": {"y": {}}}}, "cannot be a feature"),
        ({"config": "absent.yaml"}, "Cannot read the settings file absent.yaml"),
        ({"preset": "critio"}, "Did you mean 'criteo'"),
        ({"model": "fm", "config": {"model": {"cross_layers": 2}}}, "does not apply to the model"),
        (
            {"model": "logistic", "config": {"features": {"site": {"embedding_dim": 4}}}},
            "does not apply to the model 'logistic'",
        ),
        (
            {"model": "wide-deep", "config": {"model": {"crosses": [["site", "prices"]]}}},
            "Did you mean 'price'",
        ),
    ],
)
def test_faulty_settings_are_named(arguments, message):
    with pytest.raises(DeepcrossError, match=message):
        deepcross.train(ROWS, label="y", **arguments)


def test_criteo_preset_reads_files_without_a_header_or_a_label(tmp_path):
    rows = [[i % 7 % 2, *[i % 5 or ""] * 13, *[f"{i % 3}e{i % 4}0"] * 26] for i in range(60)]
    for name, first in (("train.txt.gz", 0), ("test.txt.gz", 1)):
        text = "".join("\t".join(map(str, row[first:])) + "\n" for row in rows)
        (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    model = deepcross.train(tmp_path / "train.txt.gz", preset="criteo", config=ONCE)
    kinds = {name: column["kind"] for name, column in model.config["features"].items()}
    assert kinds == {f"I{i}": "numeric" for i in range(1, 14)} | {
        f"C{i}": "categorical" for i in range(1, 27)
    }
    named = [dict(zip(["label", *kinds], row, strict=True)) for row in rows]
    assert model.predict(tmp_path / "test.txt.gz").tolist() == model.predict(named).tolist()

    # A model that was trained on named columns is told how to read such a file.
    other = deepcross.train(named, label="label", config=ONCE, out=tmp_path / "model")
    told = deepcross.load(tmp_path / "model", config={"data": {"columns": ["label", *kinds]}})
    assert told.predict(tmp_path / "test.txt.gz").tolist() == other.predict(named).tolist()


def test_avazu_preset_reads_the_hour_and_leaves_out_the_id():
    hours = [14102100 + i // 5 for i in range(100)]
    rows = {"id": [7, 8] * 50, "click": [0, 1] * 40 + [0] * 10 + [1] * 10, "hour": hours}
    model = deepcross.train(rows, preset="avazu", config=ONCE)
    assert model.valid["positives"] == 10
    assert model.predict([{"hour": 14102105}]) == model.predict([{"hour": "2014-10-21 05:00"}])


@pytest.mark.parametrize(
    ("preset", "name", "width"),
    # Four sites, the missing row and the unknown row: 6 * 6^(1/4) is 9.4.
    [("dcn-paper", "dcn", 9), ("deep-crossing-paper", "deep-crossing", None)],
)
def test_papers_preset_trains_and_yields_to_the_settings(preset, name, width):
    model = deepcross.train(
        ROWS, label="y", preset=preset, config=ONCE | {"model": {"hidden": [8]}}
    )
    assert (model.config["model"]["name"], model.config["model"]["hidden"]) == (name, [8])
    assert model.config["features"]["price"]["bins"] == 0
    assert model._scorer.manifest.widths.get("site") == width


def test_loading_changes_only_how_files_are_read(tmp_path):
    text = "y,site\n" + "0,café\n1,thé\n1,café\n" * 20
    (tmp_path / "old.csv").write_text(text, "cp1252")
    (tmp_path / "new.csv").write_text(text.replace("y,", "clicked,"), "utf-8")
    config = ONCE | {"data": {"encoding": "cp1252"}}
    model = deepcross.train(tmp_path / "old.csv", label="y", config=config, out=tmp_path / "model")
    renamed = deepcross.load(tmp_path / "model", config={"data": {"label": "clicked"}})
    assert renamed.evaluate(tmp_path / "new.csv") == model.evaluate(tmp_path / "old.csv")
    with pytest.raises(DeepcrossError, match=r"data\.bad_rows cannot be set for a trained model"):
        deepcross.load(tmp_path / "model", config={"data": {"bad_rows": "skip"}})


def test_numpy_values_are_settings_like_any_other(tmp_path):
    features = {"price": {"edges": np.linspace(1, 9, 3), "min_count": np.int64(2)}}
    config = {"features": features, "model": {"hidden": (np.int32(4),)}, **ONCE}
    deepcross.train(ROWS, label="y", model="mlp", config=config, out=tmp_path / "model")
    saved = deepcross.load(tmp_path / "model").config
    assert (saved["features"]["price"]["edges"], saved["model"]["hidden"]) == ([1, 5, 9], [4])
