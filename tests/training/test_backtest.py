import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.cli import main

MONDAY, DAY, ROWS = 1_709_510_400, 86_400, 400
TRAINING = {"epochs": 3, "learning_rate": 0.02, "embedding_learning_rate": 0.3, "embedding_l2": 1}


def drifting(days=6, rows=ROWS):
    """From the fourth day on, the ads that were liked are not, and the others are."""
    random = np.random.default_rng(0)
    day, ad = np.repeat(np.arange(days), rows), random.integers(4, size=days * rows)
    rate = np.where((ad < 2) == (day < 3), 0.7, 0.1)
    return pa.table(
        {
            "click": random.random(len(day)) < rate,
            "ad": np.array(list("abcd"))[ad],
            "ts": MONDAY + DAY * day + random.integers(DAY, size=len(day)),
        }
    )


def arguments(**data):
    config = {"data": {"time": "ts"} | data, "training": TRAINING}
    return {"label": "click", "model": "logistic", "config": config}


def starts(result):
    return {period["start"]: period["rows"] for period in result["periods"]}


@pytest.fixture(scope="module")
def result():
    return deepcross.backtest(drifting(), **arguments())


def test_each_period_is_scored_as_the_daily_job_would_score_it(result):
    log = drifting()
    stale = updated = deepcross.train(log[: 3 * ROWS], **arguments())
    assert starts(result) == {"2024-03-07": ROWS, "2024-03-08": ROWS, "2024-03-09": ROWS}
    for day, period in enumerate(result["periods"], 3):
        rows = log.slice(day * ROWS, ROWS)
        for side, model in (("updated", updated), ("stale", stale)):
            figures = model.evaluate(rows)
            for key in ("auc", "log_loss", "calibration_ratio"):
                assert period[side][key] == pytest.approx(figures[key])
        updated = updated.update(rows, config={"training": TRAINING})


def test_the_totals_show_that_updating_follows_a_drift(result):
    last, gap = result["periods"][-1], result["comparison"]["log_loss"]
    assert last["stale"]["auc"] < 0.3 < 0.7 < last["updated"]["auc"]
    losses = [period["updated"]["log_loss"] for period in result["periods"]]
    assert result["updated"]["log_loss"] == pytest.approx(np.mean(losses))
    assert (gap["significant"], gap["difference"] < 0, result["rows"]) == (True, True, 3 * ROWS)


def test_a_shuffled_log_with_a_joined_table_gives_a_table_and_a_page(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    log = drifting().rename_columns(["<b>y", "ad", "ts"])
    log = log.take(np.random.default_rng(0).permutation(len(log)))
    for part in range(2):
        pyarrow.csv.write_csv(log.slice(3 * ROWS * part, 3 * ROWS), f"log{part}.csv")
    Path("ads.csv").write_text("ad,brand\na,x\nb,x\nc,y\nd,y\n")
    command = (
        "backtest log0.csv log1.csv --label <b>y --join ad=ads.csv --set data.time=ts --every 36h "
        "--set features.ad.kind=ignore --set training.epochs=3 --model logistic --out page.html"
    )
    for flags in ([], ["--json"]):
        with pytest.raises(SystemExit) as ended:
            main([*command.split(), *flags])
        assert ended.value.code == 0
    table, brace, printed = capfd.readouterr().out.partition("{")
    result, page = json.loads(brace + printed), Path("page.html").read_text()
    assert result["stale"]["auc"] < 0.3  # Only the joined brand could have taught it that.
    for period in result["periods"]:
        assert period["start"] in table
        assert all(f"{period['updated']['auc']:.4f}" in text for text in (table, page))
    assert (page.count("<svg"), "<b>y" in page, "&lt;b&gt;y" in page) == (4, False, True)


def test_weeks_begin_on_monday_in_the_logs_zone_and_small_periods_wait():
    log = drifting(days=28, rows=10)
    with pytest.warns(DeepcrossWarning, match="the two models are the same"):
        result = deepcross.backtest(log, every="1w", **arguments(timezone="Etc/GMT-12"))
    weeks = np.bincount((log["ts"].to_numpy() + DAY // 2 - MONDAY) // (7 * DAY))
    assert starts(result) == dict(
        zip(["2024-03-18", "2024-03-25", "2024-04-01"], weeks[2:], strict=True)
    )
    assert result["comparison"]["log_loss"]["difference"] == 0


def test_a_day_without_a_click_is_scored_and_learned_from():
    log = drifting()
    clicks = log["click"].to_numpy() & (np.arange(len(log)) // ROWS != 3)
    quiet, after, _ = deepcross.backtest(log.set_column(0, "click", [clicks]), **arguments())[
        "periods"
    ]
    assert (quiet["updated"]["positives"], quiet["updated"]["auc"]) == (0, None)
    assert after["updated"]["calibration_ratio"] < after["stale"]["calibration_ratio"]


def test_a_faulty_row_is_named_in_its_own_file_or_skipped(tmp_path):
    rows = [f"{i % 2};{i % 5},5;{MONDAY + i * DAY // 100}\n" for i in range(200)]
    rows[150] = rows[150].replace("0;", "maybe;", 1)
    (log := tmp_path / "log.csv").write_text("click;price;ts\n" + "".join(rows))
    with pytest.raises(DeepcrossError, match=r"log\.csv, row 152: column 'click'"):
        deepcross.backtest(log, **arguments())
    with pytest.warns(DeepcrossWarning, match=r"bad_rows\): 1\."):
        assert starts(deepcross.backtest(log, **arguments(bad_rows="skip"))) == {"2024-03-05": 99}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"every": "1 month"}, "Write it as 30m"),
        ({"every": "0d"}, "Write it as 30m"),
        ({"every": "1w"}, "all lie in one period"),
        ({"every": "1m"}, "at most 1,000 periods"),
        ({"out": Path(__file__).parent}, "folder"),
    ],
)
def test_what_cannot_work_is_refused_before_training(given, message, monkeypatch):
    monkeypatch.delattr("deepcross.training.backtest.train")
    with pytest.raises(DeepcrossError, match=message):
        deepcross.backtest(drifting(), **arguments(), **given)


def test_the_time_is_noticed_as_in_training(result):
    assert deepcross.backtest(drifting(), **arguments(time=None)) == result


def test_a_log_without_a_time_is_refused():
    with pytest.raises(DeepcrossError, match=r"data\.time"):
        deepcross.backtest(drifting().drop_columns("ts"), label="click")


def test_later_rows_keep_the_order_of_day_and_month_that_the_first_ones_show():
    days = [f"{day:02}.01.2024" for day in (29, 30, 31)] + [f"0{day}.02.2024" for day in (1, 2, 3)]
    log = drifting().drop_columns("ts").append_column("day", pa.array(np.repeat(days, ROWS)))
    given = {"label": "click", "config": {"data": {"time": "day"}, "training": {"epochs": 1}}}
    periods = deepcross.backtest(log, **given)["periods"]
    assert [period["start"] for period in periods] == ["2024-02-01", "2024-02-02", "2024-02-03"]
    model = deepcross.train(log[: 3 * ROWS], valid=log[3 * ROWS : 4 * ROWS], **given)
    updated = model.update(log[5 * ROWS :], accept_changes=True)
    assert updated._scorer.manifest.until == np.datetime64("2024-02-03", "s").astype(int)
