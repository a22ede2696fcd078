"""Event tables as users give them, from training to every way of scoring."""

import json
import pickle
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.cli import main
from deepcross.derive import events as derived
from deepcross.derive import replay, sorting
from deepcross.prepare import scan
from deepcross.prepare.events import sample
from deepcross.serving.request import needed_columns

QUICK = {"epochs": 1}


def loaded(listed_model, **events):
    path, config = listed_model
    data = config["data"] | {"events": config["data"]["events"] | events}
    return deepcross.load(path, config={"data": data})


def features_of(model):
    return [name for name in model.config["features"] if "(" in name]


def train(log, events, **data):
    config = {"data": {"events": events, **data}, "training": QUICK}
    return deepcross.train(log, label="click", config=config)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, site, listed_model):
    monkeypatch.chdir(tmp_path)
    log, views, items = site
    parts = {"log": log, "old": log[:3200], "new": log[3200:], "items": items}
    for name, rows in (parts | {"v1": views[:900], "v2": views[900:]}).items():
        rows.to_csv(f"{name}.csv", index=False)
    tables = (
        "--join item=items.csv --events views=v2.csv --events views=v1.csv --events log=log.csv"
    )

    def run(command, status=0):
        with pytest.raises(SystemExit) as ended:
            main(
                shlex.split(
                    command.replace("MODEL", str(listed_model[0])).replace("TABLES", tables)
                )
            )
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        return out if "--json" in command else out + err

    return run


def test_the_time_the_keys_and_the_kind_of_event_that_matters_are_found(site, site_model):
    assert site_model.config["data"]["events"]["views"]["time"] == "at"
    assert any("where kind is cart" in name for name in features_of(site_model))
    # The true probabilities reach 0.81. More would be the clicks in the table, leaking.
    assert 0.77 < site_model.evaluate(site[0][3200:])["auc"] < 0.86


def test_no_feature_is_kept_where_none_pays_and_the_table_is_not_needed(site, tmp_path):
    log, views, _ = site
    only_the_labels = views[views.kind == "click"]
    model = train(log, {"views": only_the_labels, "log": log})
    assert not features_of(model)
    model.save(tmp_path / "model")
    np.testing.assert_allclose(deepcross.load(tmp_path / "model").predict(log), model.predict(log))


def test_a_key_may_be_a_user_with_a_joined_column(site):
    log, _, items = site
    random = np.random.default_rng(1)
    liked = random.random(len(log)) < 0.3
    log = log.assign(click=(random.random(len(log)) < np.where(liked, 0.8, 0.1)).astype(int))
    other = 100 + (log.item - 100 + 20 * random.integers(1, 15, len(log))) % 300
    any_item = random.integers(100, 400, len(log))
    views = log[["user"]].assign(
        item=np.where(liked, other, any_item), time=log.time - pd.Timedelta("9s")
    )
    model = train(log, {"views": views}, join={"item": items})
    assert any("brand" in name for name in features_of(model))
    assert model.valid["auc"] > 0.75


def test_a_price_is_compared_with_those_that_the_user_bought(tmp_path):
    random = np.random.default_rng(0)
    budget, gap = random.normal(6, 1.5, 3000), random.normal(0, 0.3, 3000)
    log = pd.DataFrame(
        {"user": [f"u{n}" for n in range(3000)], "time": 1.7e9 + 60 * np.arange(3000)}
    )
    orders = log.assign(time=log.time - 3600, price=np.exp(budget).round(2))
    log = log.assign(price=np.exp(budget + gap).round(2), click=(abs(gap) < 0.15).astype(int))
    model = deepcross.train(log, label="click", config={"data": {"events": {"orders": orders}}})
    assert any(pair[1] == "price" for pair in model.summary()["matches"])
    assert model.valid["auc"] > 0.9
    model.export(tmp_path / "model.onnx")
    exported = deepcross.load(
        tmp_path / "model.onnx", config={"data": {"events": {"orders": orders}}}
    )
    rows = log[-50:].assign(user=["new", *log.user[-49:]])
    np.testing.assert_allclose(exported.predict(rows), model.predict(rows), atol=1e-5)


def test_a_rare_label_is_sampled_from_the_whole_log(monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_ROWS", 1500)  # It holds about eight positives.
    random = np.random.default_rng(0)
    users = random.integers(5000, size=40_000).astype(str)
    log = pd.DataFrame({"user": "u" + pd.Series(users), "time": 1.7e9 + 10 * np.arange(40_000)})
    viewed = random.random(len(log)) < 0.1
    log["click"] = (random.random(len(log)) < np.where(viewed, 0.04, 0.001)).astype(int)
    views = log[viewed].assign(time=log.time - 5)[["user", "time"]]
    monkeypatch.setattr(sample, "COMMON_ROWS", 1000)
    assert features_of(train(log, {"views": views}, time="time"))


def test_ids_that_are_spelt_otherwise_in_the_events_are_named_in_training(site):
    log, views, _ = site
    config = {"data": {"events": {"views": views.assign(user="x" + views.user)}}}
    with pytest.warns(DeepcrossWarning, match="earlier event in 'views' with its 'user'"):
        deepcross.inspect(log, label="click", config=config)


def test_a_user_who_has_one_row_is_still_a_key(site):
    log, _, _ = site
    log = log[:1500].assign(user=[f"u{n}" for n in range(1500)])
    views = log[log.click == 1].assign(time=log.time - pd.Timedelta("1h"))[["user", "time"]]
    assert train(log, {"views": views}).valid["auc"] > 0.95


def test_a_daily_reports_row_sees_the_days_before_its_own():
    random = np.random.default_rng(0)
    rates = 0.1 * np.exp(random.normal(0, 0.3, (60, 40)).cumsum(axis=0)).clip(0.1, 9)
    days = pd.date_range("2024-01-01", periods=60).strftime("%Y-%m-%d")
    report = pd.DataFrame({"date": days.repeat(40), "ad": [f"a{n}" for n in range(40)] * 60})
    report = report.assign(shown=200, click=random.binomial(200, rates.ravel()))
    model = train(report, {"log": report}, impressions="shown")
    name = next(name for name in features_of(model) if name.startswith("rate(log.click by ad"))
    times = ["2024-02-10", "2024-02-10 23:59:59", "2024-02-11"]
    rows = model.explain([{"date": time, "ad": "a1"} for time in times], each=True)["rows"]
    morning, night, next_day = (float(row["values"][name]) for row in rows)
    assert night == pytest.approx(morning, rel=0.1)
    past = report[(report.ad == "a1") & (report.date <= "2024-02-10")]
    half_life = pd.Timedelta(name.rsplit(", ")[-1][:-1].replace("d", "D")).days
    weights = 0.5 ** (np.arange(len(past))[::-1] / half_life)
    assert next_day == pytest.approx(weights @ past.click / (weights @ past.shown), rel=0.1)


@settings(max_examples=8)
@given(st.integers(3200, 3990), st.integers(0, 2**16))
def test_later_events_and_the_order_of_the_rest_never_move_a_score(site, listed_model, at, seed):
    log, views, _ = site
    rows, random = log[at - 5 : at], np.random.default_rng(seed)
    now = rows.time.max()

    def changed(events, time, others):
        later = events[events[time] >= now].sample(frac=0.7, random_state=seed)
        later = later.assign(item=random.permutation(later.item))
        added = rows.assign(**{time: now}, **others)[events.columns]
        return pd.concat([events[events[time] < now], later, added]).sample(
            frac=1, random_state=seed
        )

    other = loaded(
        listed_model,
        views=changed(views, "at", {"kind": "cart"}),
        log=changed(log, "time", {"click": 1}),
    )
    np.testing.assert_array_equal(other.predict(rows), loaded(listed_model).predict(rows))


def test_events_after_the_log_and_their_order_do_not_change_the_model(site, site_model):
    log, views, _ = site
    shorter = views[views["at"] <= log.time[3199]].sort_values("at")
    again = deepcross.train(
        log[:3200], label="click", config={"data": {"events": {"views": shorter}}}
    )
    assert again.model_id == site_model.model_id


def test_an_earlier_event_moves_the_score_and_a_label_waits_a_minute(site, listed_model):
    log, views, _ = site
    row = log[-1:]
    before = loaded(listed_model).predict(row)
    cart = row[["user", "item"]].assign(at=row.time - pd.Timedelta("1s"), kind="cart")
    assert loaded(listed_model, views=pd.concat([views, cart])).predict(row) != before
    for seconds, moves in ((60, False), (61, True)):
        click = row.assign(time=row.time - pd.Timedelta(seconds, "s"), click=1)
        assert (loaded(listed_model, log=pd.concat([log, click])).predict(row) != before) == moves


def test_every_way_of_scoring_agrees(site, listed_model, run, tmp_path, quick_exports):
    model, last = loaded(listed_model), site[0].iloc[-1]
    context, items = {"user": last.user, "time": str(last.time)}, [last["item"], 101, 399]
    rows = pd.DataFrame({"item": items}).assign(**context)
    rows.to_csv("rows.csv", index=False)
    expected = model.predict("rows.csv")
    model.export("model.onnx")
    exported = deepcross.load("model.onnx", config=listed_model[1])
    for each in (model, pickle.loads(pickle.dumps(model)), exported):
        np.testing.assert_allclose(each.predict(rows), expected, atol=1e-6)
        places, scores = each.rank([{"item": int(n)} for n in items], context=context)
        np.testing.assert_allclose(scores, expected[places], atol=1e-6)
    rows[["item"]].to_csv("candidates.csv", index=False)
    pd.DataFrame([context] * 2).to_csv("contexts.csv", index=False)
    run("rank MODEL contexts.csv --candidates candidates.csv TABLES --keep item --out ranks.csv")
    np.testing.assert_allclose(
        pd.read_csv("ranks.csv").score, [*sorted(expected)[::-1]] * 2, atol=1e-6
    )


def test_rows_in_any_order_get_their_scores_from_a_table_that_must_be_folded(
    site, listed_model, monkeypatch, tmp_path
):
    log = site[0].sample(frac=1, random_state=0)
    expected = loaded(listed_model).predict(log)
    files = [tmp_path / f"{start}.csv" for start in range(0, len(log), 500)]
    for start, file in zip(range(0, len(log), 500), files, strict=True):
        log[start : start + 500].to_csv(file, index=False)
    monkeypatch.setattr(replay, "MOST_ENTRIES", 500)
    monkeypatch.setattr(sorting, "CHUNK_ROWS", 300)
    restarts, restart = [], replay.Replay._restart
    monkeypatch.setattr(replay.Replay, "_restart", lambda self: restarts.append(restart(self)))
    np.testing.assert_allclose(loaded(listed_model).predict(files), expected, atol=1e-6)
    assert len(restarts) <= 6


def test_the_commands_take_events_and_name_their_features(run):
    name = "count(views by user and item where kind is cart, 10m)"
    assert name in run("summary MODEL")
    assert json.loads(run("explain MODEL new.csv TABLES --json"))["features"][0]["name"].count(
        "(views"
    )
    run("report MODEL new.csv TABLES --out page.html")
    assert name in Path("page.html").read_text("utf-8")
    run(f"predict MODEL new.csv TABLES --keep '{name}' --out scores.csv")
    assert pd.read_csv("scores.csv")[name].gt(0.5).mean() == pytest.approx(0.25, abs=0.05)
    run("update MODEL new.csv TABLES --out next --set training.epochs=1")
    result = json.loads(run("evaluate next new.csv TABLES --baseline MODEL --json"))
    assert (
        result["baseline"]["auc"] == json.loads(run("evaluate MODEL new.csv TABLES --json"))["auc"]
    )
    assert "v1.csv" in run("predict MODEL new.csv TABLES --out v1.csv", status=2)


def test_inspect_writes_settings_that_train_the_same_features(run, site_model):
    printed = run(
        "inspect old.csv --label click --events views=v1.csv --events views=v2.csv --out s.yaml"
    )
    assert all(name in printed for name in features_of(site_model))
    run("train old.csv --config s.yaml --set training.epochs=1 --out again")
    assert features_of(deepcross.load("again")) == features_of(site_model)
    assert "v1.csv" not in Path("again/settings.yaml").read_text("utf-8")
    assert "--events views=DATA" in run("train old.csv --config again/settings.yaml --out x", 2)


def test_backtest_and_compare_take_events(site):
    log, views, _ = site
    config = {"data": {"events": {"views": views}}, "training": {"epochs": 3}}
    assert deepcross.backtest(log, label="click", config=config)["updated"]["auc"] > 0.75
    found = deepcross.compare(log, label="click", config=config, models=["logistic", "auto"])
    assert max(model["auc"] for model in found["models"]) > 0.75


def test_tune_takes_events_and_an_interrupted_run_resumes_only_with_the_same(site, tmp_path):
    def stop(metrics):
        if metrics["epoch"] == 2:
            raise KeyboardInterrupt

    def given(views):
        since = {"stat": "since_last", "by": ["user", "item"], "where": "kind", "equals": "cart"}
        events = {"views": {"data": views, "features": [since]}}
        return {"label": "click", "config": {"data": {"events": events}, "training": {"epochs": 3}}}

    log, views, out, seen = site[0][:2000], site[1], tmp_path / "model", []
    assert deepcross.tune(log, minutes=1e-6, **given(views)).valid["auc"] > 0.75
    with pytest.raises(KeyboardInterrupt):
        deepcross.train(log, callbacks=[stop], out=out, **given(views))
    with pytest.raises(DeepcrossError, match="views"):
        deepcross.train(log, resume=True, out=out, **given(views[1:]))
    resumed = deepcross.train(log, resume=True, callbacks=[seen.append], out=out, **given(views))
    assert [metrics["epoch"] for metrics in seen] == [2, 3]
    assert resumed.model_id == deepcross.train(log, **given(views)).model_id


@pytest.mark.parametrize("column", ["user", "kind"])
def test_events_that_spell_an_id_or_a_kind_otherwise_get_a_warning(site, listed_model, column):
    log, views, _ = site
    model = loaded(listed_model, views=views.assign(**{column: views[column].str.upper()}))
    with pytest.warns(DeepcrossWarning, match=r"find no events for 'count\(views by user and item"):
        model.predict(log[3200:])


def test_a_file_of_events_that_is_given_twice_is_refused(run):
    assert "v1.csv twice" in run("predict MODEL new.csv TABLES --events 'views=v1*'", status=2)


@pytest.mark.filterwarnings("error:The rows find no", "ignore:Column 'user' is unseen")
def test_one_new_user_and_ids_of_another_type_get_no_such_warning(site, listed_model):
    log, views, _ = site
    loaded(listed_model).predict(log[3200:].assign(user="new"))
    loaded(listed_model, views=views.astype({"item": float})).predict(log[3200:])


def test_a_forgotten_table_is_named(site, listed_model):
    path, config = listed_model
    data = config["data"] | {"events": {"log": site[0], "veiws": site[1]}}
    with pytest.warns(DeepcrossWarning, match="Did you mean 'views'"):
        model = deepcross.load(path, config={"data": data})
    for call in (model.predict, model.update):
        with pytest.raises(DeepcrossError, match="--events views=DATA"):
            call(site[0][3200:])


def test_events_that_end_long_before_the_rows_are_refused_unless_accepted(site, run):
    site[0][-5:].assign(time="2024-04-01").to_csv("later.csv", index=False)
    message = run("predict MODEL later.csv TABLES", status=2)
    assert "The events 'views' end at 2024-03-07" in message
    options = message.split("pass ")[-1].strip(". \n") + " --set data.events.log.max_age=99d"
    assert run(f"predict MODEL later.csv TABLES {options}").count("\n") >= 6
    with pytest.raises(DeepcrossError, match="would be stale"):
        train(site[0], {"views": site[1][site[1]["at"] < "2024-03-05"]})


def test_events_that_begin_too_late_get_a_warning(site, listed_model):
    with pytest.warns(DeepcrossWarning, match="'log' begin at 2024-03-07.*too low"):
        loaded(listed_model, log=site[0][3200:]).predict(site[0][3200:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v: v.drop(columns="at"), "shows no time.*\n.*data.events.views.time=COL"),
        (lambda v: v.assign(sent=v["at"]), "has the times 'at' and 'sent'"),
        (lambda v: v.rename(columns={"user": "uid", "item": "sku"}), "shares no id column"),
        (lambda v: v.assign(at=v["at"] + pd.Timedelta("99D")), "No event .* is earlier"),
        (lambda v: v.assign(at=v["at"].where(v.index != 6)), "row 7: column 'at' .* is blank"),
        (
            lambda v: {"data": v.assign(at=v["at"].dt.strftime("%d%b%Y:%H:%M")), "time": "at"},
            "--set data.events.views.format=PATTERN",
        ),
        (lambda v: v[:0], "has no rows"),
        (lambda v: {"data": v, "time": "when"}, "no column 'when'"),
        (lambda v: {"data": v, "delay": "soon"}, "data.events.views.delay"),
        (lambda v: {"data": v, "features": [{"stat": "count"}]}, "give half_life"),
        (lambda v: {"data": v, "features": [{"stat": "last", "of": "knd"}]}, "Did you mean 'kind'"),
    ],
)
def test_a_table_that_cannot_serve_is_refused(site, change, message):
    with pytest.raises(DeepcrossError, match=message):
        train(site[0], {"views": change(site[1])})


def test_a_log_without_a_header_takes_its_own_past_and_a_table_with_one(site, tmp_path):
    log, views, _ = site
    log.to_csv(tmp_path / "log.csv", index=False, header=False)
    views.assign(page=1).to_csv(tmp_path / "views.csv", index=False)
    events = {name: tmp_path / f"{name}.csv" for name in ("log", "views")}
    config = {"data": {"columns": list(log), "events": events}}
    found = deepcross.inspect(tmp_path / "log.csv", label="click", config=config)
    assert any("(views" in name for name in found["columns"])


def test_rows_need_their_time(site, listed_model):
    log, views, _ = site
    with pytest.raises(DeepcrossError, match=r"data.time=COL"):
        train(log.drop(columns="time"), {"views": views})
    with pytest.raises(DeepcrossError, match=r"row 1: column 'time' .* is blank"):
        loaded(listed_model).predict([{"user": "u1", "item": 101, "time": None}])


def test_a_trained_models_features_cannot_be_changed(site, listed_model):
    with pytest.raises(DeepcrossError, match=r"data.events.log.delay is not as"):
        loaded(listed_model, log={"data": site[0], "delay": "1h"})


def test_a_joined_table_of_events_is_pointed_here(site):
    with pytest.raises(DeepcrossError, match="--events NAME=DATA"):
        train(site[0], None, join={"user": site[1].drop(columns="item")})


@pytest.mark.parametrize("drifts", [True, False])
def test_a_log_that_would_gain_from_its_own_past_is_told_so(site, run, drifts):
    log, random = site[0], np.random.default_rng(0)
    item, hours = random.integers(20, size=len(log)), np.arange(len(log)) // 250
    good = (random.random((20, 16)) < 0.3)[item, hours * drifts]
    log = log.assign(item=item, click=(random.random(len(log)) < 0.05 + 0.7 * good).astype(int))
    log.to_csv("my log.csv", index=False)
    printed = run("inspect 'my log.csv' --label click")
    assert ("--events 'log=my log.csv'" in " ".join(printed.split())) == drifts


@pytest.mark.parametrize(
    ("spells", "table", "said"),
    [(30, "", True), (30, "--events views=v.csv", True), (1, "", False)],
)
def test_train_points_to_the_logs_own_past_if_rates_change(run, spells, table, said):
    random, at = np.random.default_rng(0), np.arange(6000)
    item, rates = random.integers(20, size=len(at)), random.choice([0.05, 0.6], (spells, 20))
    log = pd.DataFrame({"time": 1_700_000_000 + at // 4 * 120, "request_id": at // 4})
    for name in ("user_id", "session_id", "page_id"):
        log[name] = random.integers(300, size=len(at))
    log["item_id"] = item
    log["click"] = (random.random(len(at)) < rates[at * spells // len(at), item]).astype(int)
    log.to_csv("hot.csv", index=False)
    log[["time", "user_id"]].to_csv("v.csv", index=False)
    told = run(f"train hot.csv --label click {table} --set training.epochs=1 --out hot")
    assert ("add --events log=hot.csv" in " ".join(told.split())) == said


@pytest.mark.parametrize("setting", ["rank_as", "serve_as"])
def test_a_key_may_be_a_constant(site, run, setting):
    log = site[0][:600].assign(slot=np.arange(600) % 3)
    features = [
        {"stat": "count", "by": by, "half_life": "1d"} for by in (["slot"], ["slot", "item"])
    ]
    config = {
        "data": {"events": {"log": {"data": log, "features": features}}},
        "features": {"slot": {setting: "1"}},
        "training": QUICK,
    }
    model = deepcross.train(log, label="click", model="logistic", config=config, out="slots")
    log.to_csv("slots.csv", index=False)
    context, items = {"user": "u1", "time": str(log.time.max())}, log[["item"]][:5]
    expected = np.sort(model.predict(items.assign(**context, slot=1)))[::-1]
    np.testing.assert_allclose(model.rank(items, context=context)[1], expected, atol=1e-6)
    assert ("slot" in needed_columns(model._scorer)) == (setting == "rank_as")
    items.to_csv("five.csv", index=False)
    pd.DataFrame([context]).to_csv("one.csv", index=False)
    run("rank slots one.csv --candidates five.csv --events log=slots.csv --keep item --out r.csv")
    np.testing.assert_allclose(pd.read_csv("r.csv").score, expected, atol=1e-6)


def test_training_spills_rows_that_are_out_of_order_to_its_scratch_folder(
    site, monkeypatch, tmp_path
):
    log, spilled, spill = site[0].sample(1200, random_state=0), [], derived.spill
    files = [tmp_path / f"{start}.csv" for start in range(0, len(log), 300)]
    for at, file in enumerate(files):
        log[300 * at : 300 * (at + 1)].to_csv(file, index=False)
    monkeypatch.setattr(replay, "MOST_ENTRIES", 100)
    monkeypatch.setattr(sorting, "CHUNK_ROWS", 100)
    monkeypatch.setattr(derived, "spill", lambda rows, to: (spilled.append(to), spill(rows, to)))
    table = {"data": log, "features": [{"stat": "since_last", "by": ["user"]}]}
    config = {
        "data": {"time": "time", "events": {"log": table}},
        "training": QUICK | {"scratch": str(tmp_path / "scratch")},
    }
    deepcross.train(files, label="click", model="logistic", config=config)
    assert {path.is_relative_to(tmp_path / "scratch") for path in spilled} == {True}
