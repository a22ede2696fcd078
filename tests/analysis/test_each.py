import json

import numpy as np
import pytest
import torch

import deepcross
from deepcross.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")


def total(row):
    return row["base"] + sum(row["contributions"].values())


def logit(probabilities):
    return np.log(probabilities / (1 - probabilities))


def test_the_shares_add_up_to_the_logit_whatever_rows_are_beside(mixed_model, mixed_log):
    rows = [
        {k: v for k, v in row.items() if k not in ("click", "position")} for row in mixed_log[:5]
    ]
    found = mixed_model.explain(rows, each=True)["rows"]
    assert list(map(total, found)) == pytest.approx(logit(mixed_model.predict(rows)), abs=1e-5)
    assert found[3]["values"]["site"] == rows[3]["site"]
    assert found[3]["values"]["position"] == "1"
    (alone,) = mixed_model.explain(rows[3:4], each=True)["rows"]
    assert alone["contributions"] == pytest.approx(found[3]["contributions"], abs=1e-5)


class Known(torch.nn.Module):
    """``2 a + 3 b c``, of three numbers and an id that plays no part."""

    def __init__(self, layout):
        super().__init__()
        self.places, self.unused = list(layout.continuous), torch.nn.Parameter(torch.zeros(1))

    def forward(self, x):
        a, b, c = x[:, self.places].T
        return 2 * a + 3 * b * c + 0 * self.unused


def test_a_column_gets_its_own_effect_and_half_of_a_pairs():
    random = np.random.default_rng(0)
    log = {name: random.normal(size=200) for name in "abc"}
    log |= {"d": random.choice(["x", "y"], 200), "y": np.arange(200) % 2}
    config = {"training": {"epochs": 1}, "model": {"matches": []}}
    model = deepcross.train(log, label="y", model=Known, config=config)
    row = {"a": 0.5, "b": -0.3, "c": 0.4, "d": "x"}
    columns, (slope, _) = model._scorer.by_name, model._scorer.manifest.outcomes[0].calibration
    a, b, c = (
        (np.sign(row[n]) * np.log1p(abs(row[n])) - columns[n].state["mean"])
        / columns[n].state["scale"]
        for n in "abc"
    )
    expected = {"a": slope * 2 * a, "b": slope * 1.5 * b * c, "c": slope * 1.5 * b * c, "d": 0}
    assert slope > 0
    found = model.explain([row], each=True)["rows"][0]["contributions"]
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-7)


def test_the_command_explains_each_outcome_in_the_joined_columns(
    stored, capfd, monkeypatch, tmp_path
):
    model, folder, _, wide, _ = stored
    monkeypatch.chdir(folder)
    wide[["user", "item"]][:3].to_csv(tmp_path / "rows.csv", index=False)
    joins = "--join user=users.csv --join item=items.parquet"

    def run(more):
        with pytest.raises(SystemExit):
            main(f"explain m {tmp_path}/rows.csv --each {joins} {more}".split())
        return capfd.readouterr().out

    rows, predictions = json.loads(run("--json"))["rows"], model.predict(wide[:3])
    assert [row["values"]["city"] for row in rows] == wide.city[:3].tolist()
    assert list(map(total, rows)) == pytest.approx(logit(predictions[:, 0]), abs=1e-5)
    likes = [total(row["outcomes"]["like"]) for row in rows]
    assert likes == pytest.approx(logit(predictions[:, 1]), abs=1e-5)
    assert f"Row 3: like {predictions[2, 1]:.4g}, against" in run("")
