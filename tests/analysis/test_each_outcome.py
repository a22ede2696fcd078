"""Measuring and explaining several outcomes, amounts and counted rows."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.analysis import swaps
from deepcross.cli import main

MONDAY = 1_709_510_400
DATA = {
    "label": "click",
    "impressions": "shown",
    "outcomes": {"buy": {"after": "click"}, "<i>watch": {"kind": "amount"}},
    "time": "ts",
    "bad_rows": "skip",
    "unlisted": "ignore",
}
CONFIG = {
    "data": DATA,
    "features": {"ad": {}, "user": {}, "clip": {}},
    "training": {"epochs": 4, "learning_rate": 0.03},
}


def report(rows, seed):
    """The ad decides the click, the user the purchase, and the clip how long it is watched."""
    random = np.random.default_rng(seed)
    ad, user, clip = random.integers(3, size=(3, rows))
    shown = random.integers(0, 6, rows)
    click = random.binomial(shown, 0.3 + 0.15 * ad)
    log = pd.DataFrame({"ad": ad, "user": user, "clip": clip}).map("abc".__getitem__)
    return log.assign(
        shown=shown,
        click=click,
        buy=np.where(random.random(rows) < 0.2, np.nan, random.binomial(click, 0.05 + 0.4 * user)),
        ts=MONDAY + np.linspace(0, 3.99 * 86_400, rows).astype(int),
        **{"<i>watch": shown * random.gamma(8, 250 * (1 + 2 * clip))},
    )


@pytest.fixture(scope="module")
def model():
    return deepcross.train(report(3000, 0), model="logistic", config=CONFIG)


@pytest.fixture(scope="module")
def rows():
    return report(1000, 1)


def test_each_outcome_is_measured_on_the_impressions_where_it_is_known(model, rows):
    result, predictions = model.evaluate(rows, group="user"), model.predict(rows).astype(float)
    for at, name in enumerate(["click", "buy"]):
        known = rows[name].notna()
        hits, shown = rows[name][known].astype(int), rows.shown[known]
        labels = np.concatenate([np.arange(n) < k for n, k in zip(shown, hits, strict=True)])
        scores, figures = np.repeat(predictions[known, at], shown), result["outcomes"][name]
        assert (figures["rows"], figures["positives"]) == (shown.sum(), hits.sum())
        assert figures["auc"] == pytest.approx(roc_auc_score(labels, scores))
        assert figures["log_loss"] == pytest.approx(log_loss(labels, scores))
    errors = np.repeat(predictions[:, 2] - rows["<i>watch"] / rows.shown, rows.shown)
    watch = result["outcomes"]["<i>watch"]
    assert watch["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert watch["mae"] == pytest.approx(np.abs(errors).mean())
    assert result["outcomes"]["click"].items() <= result.items()


def test_rows_with_faulty_outcomes_are_skipped_as_in_training(model, rows):
    faulty = pd.concat([rows[:1].assign(click=9), rows, rows[:1].assign(click=0, buy=1, shown=1)])
    with pytest.warns(DeepcrossWarning, match="leave out 2 of the rows"):
        result = model.evaluate(faulty)
    for name, figures in model.evaluate(rows)["outcomes"].items():
        found = result["outcomes"][name]
        assert (found["rows"], found["calibration_ratio"]) == pytest.approx(
            (figures["rows"], figures["calibration_ratio"])
        )


def test_an_outcome_that_the_rows_lack_is_left_unmeasured(model, rows):
    with pytest.warns(DeepcrossWarning, match="no column 'buy'.*not measured"):
        result = model.evaluate(rows.drop(columns="buy"))["outcomes"]
    assert (result["buy"]["rows"], result["buy"]["auc"]) == (0, None)
    assert list(model.explain(rows.assign(buy=None))["outcomes"]) == ["click", "<i>watch"]


def test_the_gate_pairs_outcomes_by_name_and_fails_on_any(model, rows):
    data = DATA | {"label": "<i>watch", "outcomes": {"<i>watch": {"kind": "amount"}}}
    config = CONFIG | {"data": data, "features": {"ad": {}}}
    with pytest.warns(DeepcrossWarning, match="Nothing was learned"):
        blind = deepcross.train(report(1000, 0), model="logistic", config=config)
    ours, theirs = model.evaluate(rows, baseline=blind), blind.evaluate(rows, baseline=model)
    assert [name for name, own in ours["outcomes"].items() if "comparison" in own] == ["<i>watch"]
    assert theirs["baseline"]["rmse"] == ours["outcomes"]["<i>watch"]["rmse"]
    assert (ours["worse"], theirs["worse"]) == (False, True)
    known = rows.assign(truth=rows["<i>watch"] / rows.shown.clip(1))
    assert blind.evaluate(known, baseline_column="truth")["baseline"]["rmse"] < 0.01


def test_an_amount_is_not_compared_with_probabilities(mixed_model, rows):
    data = {"label": "ts", "outcomes": {"ts": {"kind": "amount"}}}
    config = {"data": data, "training": {"epochs": 1}}
    amount = deepcross.train(rows[["ts", "ad"]], model="logistic", config=config)
    with pytest.raises(DeepcrossError, match="only one is an amount"):
        amount.evaluate(rows, baseline=mixed_model)


@pytest.mark.parametrize("wide", [False, True])
def test_each_outcome_is_explained_by_its_own_columns(model, rows, wide, monkeypatch):
    if wide:
        monkeypatch.setattr(swaps, "WIDE", 1)
        monkeypatch.setattr(swaps, "MEASURED", 0)
    each = model.explain(rows)["outcomes"]
    rises = {name: {f["name"]: f for f in own["features"]} for name, own in each.items()}
    assert [next(iter(own)) for own in rises.values()] == ["ad", "user", "clip"]
    # A purchase is explained for a row that is shown, so what makes the click counts too.
    assert rises["buy"]["ad"]["interval"][0] > 0

    def rmse(log):
        return model.evaluate(log)["outcomes"]["<i>watch"]["rmse"]

    shuffled = rows.assign(clip=np.random.default_rng(0).permutation(rows["clip"]))
    rise = rises["<i>watch"]["clip"]["importance"]
    assert rise == pytest.approx(rmse(shuffled) - rmse(rows), rel=0.15)


def test_the_commands_and_pages_show_every_outcome(model, rows, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    rows.to_csv("rows.csv", index=False)
    (tmp_path / "settings.yaml").write_text(json.dumps(CONFIG))
    backtest = "backtest rows.csv --config settings.yaml --model logistic --every 2d"

    def run(command):
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        assert ended.value.code == 0
        return capfd.readouterr().out

    evaluate = "evaluate model rows.csv --by ts --group user --baseline model --fail-if-worse"
    for command in (evaluate, "explain model rows.csv", f"{backtest} --out backtest.html"):
        binary, _, amount = run(command).partition("== <i>watch ==")
        assert ("== buy ==" in binary, "RMSE" in binary, "RMSE" in amount) == (True, False, True)
    figures = json.loads(run("report model rows.csv --out report.html --json"))["evaluate"]
    page = (tmp_path / "report.html").read_text()
    assert f"RMSE {figures['outcomes']['<i>watch']['rmse']:,.0f} " in page
    assert f"AUC {figures['outcomes']['buy']['auc']:.4f} " in page
    for name in ("report.html", "backtest.html"):
        page = (tmp_path / name).read_text()
        assert ("<i>watch" in page, "&lt;i&gt;watch" in page) == (False, True)
    (period,) = json.loads(run(f"{backtest} --json"))["periods"]
    assert period["rows"] == rows.shown[rows.ts >= MONDAY + 2 * 86_400].sum()


def test_every_summary_names_the_outcomes_the_match_and_the_time(tmp_path, capsys):
    config = CONFIG | {"model": {"half_life": "1d", "matches": [["ad", "user"]], "hidden": [4]}}
    trained = deepcross.train(report(1000, 0), config=config, out=tmp_path / "model")
    found = trained.summary(svg=tmp_path / "flow.svg")
    assert [tuple(outcome.values()) for outcome in found["outcomes"]] == [
        ("click", "binary", None),
        ("buy", "binary", "click"),
        ("<i>watch", "amount", None),
    ]
    assert (found["impressions"], found["time"], found["half_life"]) == ("shown", "ts", "1d")
    with pytest.raises(SystemExit, match="0"):
        main(["summary", str(tmp_path / "model")])
    trained.report(report(600, 1), tmp_path / "report.html")
    heading = (tmp_path / "report.html").read_text().partition("</header>")[0]
    notebook = trained._repr_html_().partition("<table>")[0]
    for text in (capsys.readouterr().out, heading, notebook):
        for said in (
            "watch is an amount",
            "buy comes after click",
            "ad with user",
            "column ts",
            "1d.",
        ):
            assert said in text
    assert "<i>" not in heading + notebook
    drawn = (tmp_path / "flow.svg").read_text()
    for said in ("watch: mean", "buy: probability, after click", "time: ts", "half-life 1d"):
        assert said in drawn
