import pickle

import numpy as np
import pandas as pd
import pytest

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.cli import main

QUICK = {"training": {"epochs": 1}}


def test_training_with_joins_gives_the_model_of_the_joined_rows(stored):
    model, _, events, wide, _ = stored
    assert deepcross.train(wide, label=model.outcomes, config=QUICK).model_id == model.model_id
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(each.predict(events), model.predict(wide), atol=1e-6)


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
