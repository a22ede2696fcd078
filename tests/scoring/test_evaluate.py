import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning


def log(rows, seed):
    random = np.random.default_rng(seed)
    ad, position, user = (random.integers(count, size=rows) for count in (6, 3, 40))
    logit = 0.5 * ad - position - 0.5
    return pa.table(
        {
            "click": random.random(rows) < 1 / (1 + np.exp(-logit)),
            "ad": np.array(list("abcdef"))[ad],
            "position": position + 1,
            "price": random.random(rows),
            "w": random.integers(1, 9, rows) / 2,
            "user": pa.array([f"u{number}" for number in user], mask=user < 2),
            "country": random.choice(np.array(["de", "[red]fr", None]), rows, p=[0.6, 0.3, 0.1]),
        }
    )


def fitted(**features):
    config = {
        "data": {"weight": "w", "unlisted": "ignore"},
        "features": features,
        "training": {"epochs": 4, "learning_rate": 0.02},
    }
    return deepcross.train(log(2000, 1), label="click", model="logistic", config=config)


@pytest.fixture(scope="module")
def model():
    return fitted(ad={"kind": "categorical"}, price={"kind": "numeric"})


@pytest.fixture(scope="module")
def weak():
    return fitted(position={"kind": "categorical"})


@pytest.fixture(scope="module")
def rows():
    return log(1500, 2)


@pytest.fixture(scope="module")
def files(rows, tmp_path_factory):
    """The rows in several batches, whose dictionaries differ."""
    folder = tmp_path_factory.mktemp("rows")
    for part in range(3):
        pyarrow.csv.write_csv(rows.slice(500 * part, 500), folder / f"{part}.csv")
    return folder


def expected(rows, probabilities):
    labels = rows["click"].to_numpy()
    weights = rows["w"].to_numpy() if "w" in rows.column_names else None
    rate = np.average(labels, weights=weights)
    loss, entropy = (
        log_loss(labels, p, sample_weight=weights)
        for p in (probabilities.astype(float), np.full(len(labels), rate))
    )
    return {
        "rows": len(labels),
        "positives": labels.sum(),
        "auc": roc_auc_score(labels, probabilities, sample_weight=weights),
        "log_loss": loss,
        "normalized_entropy": loss / entropy,
        "calibration_ratio": np.average(probabilities, weights=weights) / rate,
    }


def assert_figures(result, figures):
    assert {key: result[key] for key in figures} == pytest.approx(figures, rel=1e-5)


def where(rows, column, value):
    return rows.filter([cell == value for cell in rows[column].to_pylist()])


@pytest.mark.parametrize("dropped", [[], ["w"]])
def test_figures_are_those_of_scikit_learn(model, rows, dropped):
    rows = rows.drop_columns(dropped)
    result = model.evaluate(rows)
    assert_figures(result, expected(rows, model.predict(rows)))
    assert len(result["intervals"]) == 4
    assert all(low < result[key] < high for key, (low, high) in result["intervals"].items())


def test_group_auc_leaves_out_rows_without_a_group_and_groups_of_one_label(model, rows, files):
    parts = [where(rows, "user", f"u{number}") for number in range(2, 40)]
    aucs = [expected(part, model.predict(part))["auc"] for part in parts]
    figures = {
        "gauc": np.average(aucs, weights=[part["w"].to_numpy().sum() for part in parts]),
        "gauc_groups": 38,
        "gauc_rows": sum(map(len, parts)),
    }
    assert_figures(model.evaluate(files, group="user"), figures)
    loners = [row | {"user": "loner", "click": True} for row in rows[:5].to_pylist()]
    assert_figures(model.evaluate(rows.to_pylist() + loners, group="user"), figures)


def test_by_gives_the_figures_of_each_value_commonest_first(model, weak, rows, files):
    result = model.evaluate(files, by="country", group="user", baseline=weak)
    assert [part["value"] for part in result["by"]] == ["de", "[red]fr", None]
    for part in result["by"]:
        own = where(rows, "country", part["value"])
        assert_figures(part, expected(own, model.predict(own)))
        assert_figures(part["baseline"], expected(own, weak.predict(own)))
        assert part["gauc"] == pytest.approx(model.evaluate(own, group="user")["gauc"])


def test_a_baseline_with_other_columns_is_compared_row_by_row(model, rows):
    noise = fitted(price={"kind": "numeric"}, country={"kind": "categorical"})
    result = model.evaluate(rows, baseline=noise)
    ours, theirs = (expected(rows, one.predict(rows)) for one in (model, noise))
    for key, gap in result["comparison"].items():
        assert gap["difference"] == pytest.approx(ours[key] - theirs[key], rel=1e-4)
        assert gap["significant"]
    same = model.evaluate(rows, baseline=model)["comparison"]
    assert [(gap["difference"], gap["significant"]) for gap in same.values()] == [(0, False)] * 2


def test_a_baseline_of_another_label_gets_a_warning(model, rows):
    renamed = rows.select(["click", "ad"]).rename_columns(["bought", "ad"])
    other = deepcross.train(renamed, label="bought", config={"training": {"epochs": 1}})
    with pytest.warns(DeepcrossWarning, match="baseline predicts 'bought'"):
        model.evaluate(rows, baseline=other)


def test_a_serve_as_column_is_evaluated_as_it_was_logged(weak, rows):
    served = fitted(position={"kind": "categorical", "serve_as": "1"})
    assert np.ptp(served.predict(rows)) < 1e-6
    logged = expected(rows, weak.predict(rows))
    result = served.evaluate(rows, baseline=served)
    assert logged["auc"] > 0.6
    assert_figures(result, logged)
    assert_figures(result["baseline"], logged)
    with pytest.raises(DeepcrossError, match="no column 'position'"):
        served.evaluate(rows.drop_columns("position"))


@pytest.mark.parametrize("count", [0, 1])
def test_undefined_figures_are_none(model, weak, rows, count):
    result = model.evaluate(rows[:count], group="user", by="country", baseline=weak)
    assert (result["rows"], len(result["by"]), result["gauc_groups"]) == (count, count, 0)
    assert result["auc"] is result["gauc"] is result["comparison"]["auc"]["difference"] is None


def test_unfit_columns_get_a_message(model, rows):
    with pytest.raises(DeepcrossError, match="Did you mean 'user'"):
        model.evaluate(rows, group="users")
    with pytest.raises(DeepcrossError, match="at most 1,000 values, but 'price' has more"):
        model.evaluate(rows, by="price")


def test_measuring_on_the_training_file_is_warned_of(tmp_path):
    (log := tmp_path / "log.csv").write_text("x,y\n" + "a,0\nb,1\na,1\nb,0\n" * 30)
    model = deepcross.train(log, label="y", model="logistic", config={"training": {"epochs": 1}})
    with pytest.warns(deepcross.DeepcrossWarning, match="trained on log.csv"):
        model.evaluate(log)
    with pytest.warns(deepcross.DeepcrossWarning, match="baseline was trained on log.csv"):
        model.evaluate(log, baseline=model)


def test_several_columns_each_give_the_figures_that_they_give_alone(model):
    rows = log(300, 5)
    alone = [model.evaluate(rows, by=name)["by"] for name in ("country", "ad")]
    assert model.evaluate(rows, by=["country", "ad"])["by"] == alone[0] + alone[1]
    assert [{part["column"] for part in parts} for parts in alone] == [{"country"}, {"ad"}]
