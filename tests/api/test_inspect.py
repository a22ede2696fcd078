import numpy as np
import pytest

import deepcross
from deepcross import DeepcrossError
from deepcross.prepare import scan
from deepcross.prepare.log import Log
from deepcross.prepare.process_group import ProcessGroup
from deepcross.runtime.progress import Progress
from deepcross.settings import DataSettings

RANDOM = np.random.default_rng(0)
CLICKS = RANDOM.integers(2, size=400)
CLEAN = {"y": CLICKS, "site": RANDOM.choice(["a", "b"], 400), "price": RANDOM.random(400)}


def test_columns_are_counted():
    rows = {
        "y": [0, 1, 0, 1],
        "site": ["a", "b", "a", None],
        "tags": ["a|b", "c|a", "", "a"],
        "image": [[0.5, 1], None, [0.5, 1], [1, 0.5]],
    }
    found = deepcross.inspect(rows, label="y")
    assert found["rows"] == 4
    assert {n: (c["kind"], c["missing"], c["distinct"]) for n, c in found["columns"].items()} == {
        "site": ("categorical", 1, 2),
        "tags": ("tags", 1, 3),
        "image": ("vector", 1, 2),
    }


def test_clean_log_gets_no_warning():
    assert deepcross.inspect(CLEAN, label="y")["warnings"] == []


@pytest.mark.parametrize(
    ("cells", "words", "remedy"),
    [
        (np.where(CLICKS, "sold", "unsold"), "almost perfectly", {"kind": "ignore"}),
        (np.where(CLICKS, CLEAN["price"], np.nan), "almost perfectly", {"kind": "ignore"}),
        (CLICKS + CLEAN["price"], "almost perfectly", {"kind": "ignore"}),
        ([f"r{i}" for i in range(400)], "different in every row", {"kind": "ignore"}),
        (np.arange(400) % 9, "ids or quantities", {"by_value": False}),
        (["free", *map(str, CLEAN["price"][1:])], "row 1: column 'c'", {"kind": "categorical"}),
    ],
)
def test_warning_names_the_setting_that_settles_it(cells, words, remedy):
    rows = CLEAN | {"c": cells}
    (warning,) = deepcross.inspect(rows, label="y")["warnings"]
    assert words in warning
    assert f"features.c.{next(iter(remedy))}" in warning
    assert deepcross.inspect(rows, label="y", config={"features": {"c": remedy}})["warnings"] == []


@pytest.mark.parametrize(("usual", "setting"), [(0, "keep_negatives"), (1, "data.positive")])
def test_extreme_click_rate_gets_a_warning(usual, setting):
    rows = CLEAN | {"y": [1 - usual] + [usual] * 399}
    (warning,) = deepcross.inspect(rows, label="y")["warnings"]
    assert setting in warning


def test_ignoring_a_misspelt_column_gets_a_warning():
    config = {"features": {"prize": {"kind": "ignore"}}}
    (warning,) = deepcross.inspect(CLEAN, label="y", config=config)["warnings"]
    assert "Did you mean 'price'" in warning


def test_written_settings_train_the_same_model(tmp_path):
    rows = CLEAN | {"no": ["a;b", "b"] * 200, "007": np.arange(400) % 9, "a.b: c": CLICKS * 0.5}
    config = {"features": {"*": {"min_count": 2}}, "training": {"epochs": 1}}
    deepcross.inspect(rows, label="y", config=config, out=tmp_path / "settings.yaml")
    with pytest.warns(deepcross.DeepcrossWarning, match="almost perfectly"):
        direct, written = (
            deepcross.train(rows, label="y", config=config),
            deepcross.train(rows, config=tmp_path / "settings.yaml"),
        )
    assert written.model_id == direct.model_id
    with pytest.raises(DeepcrossError, match="would overwrite the input"):
        deepcross.inspect(rows, config=tmp_path / "settings.yaml", out=tmp_path / "settings.yaml")


def test_long_vectors_make_a_smaller_sample(monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_BYTES", 1_000_000)
    rows = {"y": [0, 1] * 2500, "image": list(np.ones((5000, 100)))}
    found = scan.scan(
        Log(rows, DataSettings(label="y"), {}, ProcessGroup(), Progress()), ["image"], 0
    )
    assert found.rows == 5000
    assert len(found.sample()) == pytest.approx(1_000_000 / 800, rel=0.05)


def test_written_settings_say_what_was_seen_and_offer_the_time_column(tmp_path):
    rows, file = CLEAN | {"ts": 1_700_000_000 + np.arange(400)}, tmp_path / "settings.yaml"
    deepcross.inspect(rows, label="y", out=file)
    assert "  site: {kind: categorical}  # 2 distinct; values that are not" in file.read_text()
    assert "time: ts" in file.read_text()
    assert "add to data" not in file.read_text()
    deepcross.inspect(rows, label="y", config={"data": {"notice_time": False}}, out=file)
    assert "add to data: time: 'ts'" in file.read_text()


def test_a_settings_file_is_written_again_only_until_it_is_edited(tmp_path):
    rows, file = {"ad": ["a", "b", "c"] * 20, "y": [0, 1] * 30}, tmp_path / "settings.yaml"
    deepcross.inspect(rows, label="y", out=file)
    deepcross.inspect(rows | {"site": rows["ad"]}, label="y", out=file)
    assert "site:" in file.read_text()
    for edited in (file.read_text().replace("categorical}", "ignore}"), "data: {label: y}\n"):
        file.write_text(edited)
        with pytest.raises(deepcross.DeepcrossError, match="has been edited"):
            deepcross.inspect(rows, label="y", out=file)
        assert file.read_text() == edited


@pytest.mark.parametrize("adjacent", [True, False])
def test_a_lists_id_is_offered_as_the_group_in_a_note(adjacent):
    lists = np.arange(400) // 8 if adjacent else np.arange(400) // 4 % 50
    rows = CLEAN | {"list_id": lists, "time": 1_700_000_000 + 600 * np.arange(400)}
    found = deepcross.inspect(rows, label="y")
    assert ("pass --group list_id." in str(found["notes"])) == adjacent
    assert not adjacent or found["warnings"] == []
