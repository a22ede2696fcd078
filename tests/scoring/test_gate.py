"""Comparing with the scores in production, by day, and the gate before shipping."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import deepcross
from deepcross import DeepcrossError
from deepcross.cli import main

MARCH_5 = 1_709_596_800


def log(rows, seed):
    random = np.random.default_rng(seed)
    ad, hidden = random.integers(6, size=rows), random.normal(size=rows)
    logit = 0.6 * ad - 2 + 1.5 * hidden
    seconds = MARCH_5 + random.integers(3 * 86_400, size=rows)
    return pa.table(
        {
            "click": random.random(rows) < 1 / (1 + np.exp(-logit)),
            "ad": np.array(list("abcdef"))[ad],
            "ts": seconds,
            "written": pa.array(seconds, pa.timestamp("s", "UTC")).cast(pa.string()),
            "query": random.integers(rows // 8, size=rows),
            "logit": logit,
            "truth": 1 / (1 + np.exp(-logit)),
            "noise": random.random(rows),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    config = {
        "data": {"time": "ts", "timezone": "Asia/Tokyo", "unlisted": "ignore"},
        "features": {"ad": {}},
        "training": {"epochs": 3, "learning_rate": 0.02},
    }
    deepcross.train(log(1000, 1), label="click", model="logistic", config=config, out=folder / "m")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return deepcross.load(folder / "m")


@pytest.fixture(scope="module")
def rows():
    return log(1200, 2)


@pytest.fixture
def run(folder, rows, tmp_path, capfd):
    def run(flags, rows=rows):
        pyarrow.csv.write_csv(rows, tmp_path / "rows.csv")
        with pytest.raises(SystemExit) as ended:
            main(["evaluate", str(folder / "m"), str(tmp_path / "rows.csv"), *flags.split()])
        return ended.value.code, *capfd.readouterr()

    return run


def test_a_column_of_probabilities_is_compared_on_every_metric(model, rows):
    result = model.evaluate(rows, baseline_column="truth", group="query")
    assert result["baseline"]["log_loss"] == pytest.approx(log_loss(rows["click"], rows["truth"]))
    assert set(result["comparison"]) == {"auc", "log_loss", "gauc", "ndcg", "mrr"}
    for key, gap in result["comparison"].items():
        assert gap["difference"] == pytest.approx(result[key] - result["baseline"][key])
    assert result["worse"]


def test_other_scores_are_compared_on_their_order_alone_in_every_part(model, rows):
    # Those of the ad "a" would pass for probabilities.
    scores = np.where(np.array(rows["ad"]) == "a", rows["truth"], rows["logit"])
    result = model.evaluate(rows.append_column("s", [scores]), baseline_column="s", by="ad")
    assert result["baseline"]["auc"] == pytest.approx(roc_auc_score(rows["click"], scores))
    for part in (result, *result["by"]):
        assert set(part["comparison"]) == {"auc"}
        assert set(part["baseline"]) == {"rows", "positives", "auc"}


def test_a_model_is_no_worse_than_its_own_scores_read_back_from_text(run, model, rows):
    own = rows.append_column("own", [model.predict(rows)])
    status, out, _ = run("--baseline-column own --group query --fail-if-worse --json", own)
    assert status == 0
    assert {gap["difference"] for gap in json.loads(out)["comparison"].values()} == {0}


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        ("--baseline-column noise --fail-if-worse", 0, "taken as probabilities"),
        ("--baseline-column logit", 0, "only their order counts"),
        ("--baseline-column logit --fail-if-worse", 3, "worse than the baseline in: AUC"),
        ("--baseline-column truth --fail-if-worse --json", 3, '"worse": true'),
        ("--fail-if-worse", 2, "needs something to compare with"),
        ("--baseline-column ad", 2, "row 2: column 'ad' is the baseline's score, but holds"),
        ("--baseline-column trutj", 2, "Did you mean 'truth'"),
    ],
)
def test_the_gate_ends_with_3_only_if_the_model_is_worse(run, flags, status, said):
    ended, out, err = run(flags)
    assert (ended, "auc" in out.lower()) == (status, status != 2)
    assert said in out + err


def test_the_gate_does_not_pass_a_model_on_no_rows(run, rows):
    status, _, err = run("--baseline-column truth --fail-if-worse", rows[:0])
    assert (status, "too few rows" in err) == (2, True)


def test_there_is_one_baseline_at_a_time(model, rows):
    with pytest.raises(DeepcrossError, match="one at a time"):
        model.evaluate(rows, baseline=model, baseline_column="truth")


def test_rows_without_a_group_are_in_no_list(model, rows):
    loose = [row | {"query": None} for row in rows[:50].to_pylist()]
    ours, plain = (model.evaluate(rows.to_pylist() + more, group="query") for more in (loose, []))
    assert (ours["ndcg"], ours["mrr"]) == pytest.approx((plain["ndcg"], plain["mrr"]))


@pytest.mark.parametrize("column", ["ts", "written"])
def test_a_time_is_taken_by_the_days_of_the_models_zone_in_order(model, rows, column):
    days = (rows["ts"].to_numpy() + 9 * 3600 - MARCH_5) // 86_400
    parts = model.evaluate(rows, by=column)["by"]
    assert [part["value"] for part in parts] == [f"2024-03-0{day}" for day in (5, 6, 7, 8)]
    assert [part["rows"] for part in parts] == np.bincount(days).tolist()


def test_dates_that_could_be_day_first_or_month_first_stay_plain_values(model, rows):
    dated = rows[:3].append_column("day", [["03/04/2024", "04/04/2024", "04/04/2024"]])
    parts = model.evaluate(dated, by="day")["by"]
    assert [part["value"] for part in parts] == ["04/04/2024", "03/04/2024"]
