import pickle

import numpy as np
import pandas as pd
import pytest

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.cli import main

QUICK = {"training": {"epochs": 1}}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Events, users and items as frames and as files, and a model that was trained on the files."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("stored")
    users = pd.DataFrame({"user": range(30), "city": random.choice(list("abc"), 30)})
    items = pd.DataFrame({"item": [f"i{n}" for n in range(20)], "price": random.random(20)})
    events = pd.DataFrame({"user": random.integers(30, size=400), "item": [*items.item] * 20})
    events["click"] = random.integers(2, size=400)
    events.to_csv(folder / "events.csv", index=False)
    users.to_csv(folder / "users.csv", index=False)
    items.to_parquet(folder / "items.parquet")
    join = {"user": folder / "users.csv", "item": folder / "items.parquet"}
    config = QUICK | {"data": {"join": join}}
    model = deepcross.train(folder / "events.csv", label="click", config=config, out=folder / "m")
    wide = events.merge(users, how="left").merge(items, how="left")
    return model, folder, events, wide, {"user": users, "item": items}


def test_training_with_joins_gives_the_model_of_the_joined_rows(stored):
    model, _, events, wide, _ = stored
    assert deepcross.train(wide, label="click", config=QUICK).model_id == model.model_id
    np.testing.assert_array_equal(model.predict(events), model.predict(wide))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(events), model.predict(wide)
    )


def test_a_saved_model_keeps_no_table_and_no_path(stored):
    _, folder, events, _, _ = stored
    for name in ("manifest.json", "settings.yaml"):
        assert str(folder) not in (folder / "m" / name).read_text()
    loaded = deepcross.load(folder / "m")
    for use in (loaded.predict, loaded.evaluate, loaded.update):
        with pytest.raises(DeepcrossError, match=r"--join user=users\.csv --join item=items"):
            use(events)


def test_scoring_uses_the_tables_that_it_is_given(stored):
    model, folder, events, wide, tables = stored
    fresher = tables | {"item": tables["item"].assign(price=0.5)[1:]}
    loaded = deepcross.load(folder / "m", config={"data": {"join": fresher}})
    with pytest.warns(DeepcrossWarning, match=r"20 of the 400 rows .* \(5.0%\)"):
        scores = loaded.predict(events)
    expected = model.predict(wide.assign(price=np.where(wide.item == "i0", np.nan, 0.5)))
    np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_a_key_in_the_context_brings_its_row(stored):
    model, _, _, wide, _ = stored
    own = wide[wide.user == 3]
    scores = model.predict(own[["item"]], context={"user": 3})
    np.testing.assert_allclose(scores, model.predict(own), atol=1e-6)


def test_the_command_keeps_a_joined_column_and_spares_the_table(stored, capfd):
    _, folder, _, wide, _ = stored
    joins = ["--join", f"user={folder}/users.csv", "--join", f"item={folder}/items.parquet"]
    command = ["predict", f"{folder}/m", f"{folder}/events.csv", *joins, "--keep", "City"]
    for name, status in (("scores", 0), ("users", 2)):
        with pytest.raises(SystemExit) as ended:
            main([*command, "--out", f"{folder}/{name}.csv"])
        assert ended.value.code == status
    assert pd.read_csv(folder / "scores.csv").City.tolist() == wide.city.tolist()
    assert "users.csv" in capfd.readouterr().err
