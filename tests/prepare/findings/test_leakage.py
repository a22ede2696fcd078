import shlex

import numpy as np
import pandas as pd
import pytest

import deepcross
from deepcross.api.config import assigned
from deepcross.prepare import scan

QUICK = {"model": {"name": "logistic"}, "training": {"epochs": 3}}


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def world(rows=8000, users=3000, base=-1.5):
    """Events, and honest tables of users and items."""
    random = np.random.default_rng(0)
    quality, keenness = random.normal(size=100) * 1.5, random.normal(size=users) / 2
    user, item = random.integers(users, size=rows), random.integers(100, size=rows)
    events = pd.DataFrame({"ts": 1_700_000_000 + np.arange(rows) * 60})
    events["user_id"], events["item_id"] = [f"u{u}" for u in user], [f"i{i}" for i in item]
    events["click"] = 1 * (random.random(rows) < sigmoid(base + quality[item] + keenness[user]))
    people = pd.DataFrame({"keenness": keenness}, [f"u{u}" for u in range(users)])
    people["clicks_last_month"] = random.binomial(10, sigmoid(base + keenness))
    people["favourite"] = [f"i{i}" for i in random.integers(100, size=users)]
    people["joined"] = pd.to_datetime(1_600_000_000 + random.integers(9e7, size=users), unit="s")
    items = pd.DataFrame({"item_id": [f"i{i}" for i in range(100)], "quality": quality})
    items["offer_ends"] = pd.to_datetime(events.ts.sample(100, random_state=0).values, unit="s")
    return events, people, items


def joins(people, items):
    return {"join": {"user_id": people.reset_index(names="user_id"), "item_id": items}}


def left_out(rows, label="click", **config):
    columns = deepcross.inspect(rows, label=label, config=config)["columns"]
    return {name for name, column in columns.items() if column["reason"].startswith("a leak")}


@pytest.mark.parametrize(
    ("size", "share"), [({}, 0.7), ({"rows": 1000, "users": 400}, 1), ({"base": -5}, 1)]
)
def test_joined_columns_made_from_the_labels_are_left_out_and_honest_ones_stay(size, share):
    events, people, items = world(**size)
    clicks, last = events.groupby("user_id").click, events[events.click == 1].groupby("user_id")
    made = {
        "a": clicks.sum(),
        "b": (clicks.sum() + 1) / (clicks.size() + 8),
        "c": last.item_id.last(),
        "d": pd.to_datetime(last.ts.last() + 3, unit="s"),
        "e": last.item_id.agg("|".join),
    }
    tables = joins(people.assign(visits=clicks.size(), **made), items)
    assert left_out(events[: int(share * len(events))], data=tables) == set(made)


@pytest.mark.parametrize(
    ("size", "share"), [((3000, 500, -1.5), 0.8), ((2000, 800, -5), 0.8), ((3000, 1000, -6), 1)]
)
def test_a_flag_made_from_the_labels_is_left_out_even_if_rare_and_a_condition_stays(size, share):
    events, people, items = world(*size)
    people["eligible"] = np.random.default_rng(1).random(len(people)) < 0.8
    events["click"] *= events.user_id.map(people.eligible)
    tables = joins(people.assign(f=events.groupby("user_id").click.max()), items)
    assert left_out(events[: int(share * len(events))], data=tables) == {"f"}


def test_small_counts_that_are_equal_where_there_is_a_click_are_no_leaked_id():
    events, people, items = world(3000, 300)
    random = np.random.default_rng(1)
    people["guests"] = random.integers(1, 9, len(people))
    events["beds"] = random.integers(1, 9, len(events))
    fits = events.user_id.map(people.guests) == events.beds
    events["click"] = 1 * (random.random(len(events)) < np.where(fits, 0.99, 0.05))
    assert not left_out(events, data=joins(people, items))


def test_a_smoothed_rate_is_found_in_a_log_that_is_far_larger_than_its_sample(monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_ROWS", 3000)
    events, people, items = world(40_000, 5000)
    clicks = events.groupby("user_id").click
    tables = joins(people.assign(b=(clicks.sum() + 5) / (clicks.size() + 20)), items)
    assert left_out(events, data=tables) == {"b"}


def test_a_table_that_was_merged_beforehand_is_judged_too_and_needs_no_time():
    events, _, items = world()
    events["item_rate"] = events.groupby("item_id").click.transform("mean")
    events["total"] = events.groupby("user_id").click.transform("sum")
    assert left_out(events.drop(columns="ts").merge(items[["item_id", "quality"]])) == {
        "item_rate",
        "total",
    }


@pytest.mark.parametrize("sampled", [8000, 2500])
def test_a_total_that_counts_the_rows_own_label_is_left_out_and_a_lagged_one_stays(
    sampled, monkeypatch
):
    monkeypatch.setattr(scan, "SAMPLE_ROWS", sampled)
    events = world()[0]
    running = events.groupby("user_id").click.cumsum()
    daily = events.groupby(["user_id", events.ts // 200_000]).click.transform("mean")
    stock = np.random.default_rng(1).integers(events.click, 3)
    rows = events.assign(a=running, b=daily, earlier=running - events.click, stock=stock)
    assert left_out(rows) == {"a", "b"}


def test_the_model_is_the_one_trained_without_the_leak_and_its_remedy_brings_it_back():
    events, people, items = world(2000, 800)
    leaky = joins(people.assign(total_clicks=events.groupby("user_id").click.sum()), items)
    clean = deepcross.train(events, label="click", config=QUICK | {"data": joins(people, items)})
    with pytest.warns(deepcross.DeepcrossWarning, match="'total_clicks' is left out") as caught:
        model = deepcross.train(events, label="click", config=QUICK | {"data": leaky})
    assert model.predict(events) == pytest.approx(clean.predict(events), abs=1e-6)
    message = next(str(each.message) for each in caught if "left out" in str(each.message))
    setting = shlex.split(message.partition("--set ")[2])[0].removesuffix(".")
    assert not left_out(events, data=leaky, **assigned([setting]))


@pytest.mark.parametrize("base", [-4, -1.5, 1])
def test_columns_set_by_the_outcome_are_left_out_and_strong_ones_stay(base):
    rows, random = world(base=base)[0], np.random.default_rng(1)
    click, count = rows.click, len(rows)
    made = {
        "dwell": click * random.exponential(30, count),
        "rare": click * (random.random(count) < 0.15),
        "page": np.where(click, random.choice(list("xyz"), count), None),
        "noisy": 30 * click + random.exponential(3, count),
        "is_like": random.random(count) < np.where(click, 0.15, 0.02),
    }
    honest = {
        "in_stock": np.where(click, 1, random.random(count) < 0.8),
        "position": np.where(click, random.geometric(0.6, count), random.integers(1, 50, count)),
        "old_score": sigmoid(random.normal(size=count) + 2.3 * click),
    }
    assert left_out(rows.assign(**made, **honest)) == set(made)


def test_the_classifier_keeps_every_column_that_it_is_given():
    events = world(600, 50)[0]
    X = events[["item_id"]].assign(dwell=events.click * 7.5)
    with pytest.warns(deepcross.DeepcrossWarning, match="'dwell' predicts"):
        classifier = deepcross.CTRClassifier(config=QUICK).fit(X, events.click)
    assert classifier.model_.config["features"]["dwell"]["kind"] == "numeric"


def report(rows, size):
    random = np.random.default_rng(0)
    ad = random.integers(300, size=rows)
    quality, price = random.normal(size=(2, 300))[:, ad] / 2
    shown = random.poisson(size * random.lognormal(size=rows)) + 1
    clicks = random.binomial(shown, sigmoid(quality - 3))
    cost = (clicks * np.exp(price + random.normal(size=rows) / 10)).round(2)
    return [f"ad {a}" for a in ad], shown, clicks, cost, quality, np.exp(price).round(2)


@pytest.mark.parametrize("size", [20, 20_000])
@pytest.mark.parametrize(
    "names", [("Cost", "CTR", "Conversions"), ("Kosten", "Klickrate", "Käufe")]
)
def test_a_search_report_keeps_only_what_was_known_beforehand(size, names):
    ads, shown, clicks, cost, quality, bid = report(2000, size)
    rates = [f"{rate:.2%}" for rate in clicks / shown]
    made = dict(
        zip(names, [cost, rates, np.random.default_rng(0).binomial(clicks, 0.1)], strict=True)
    )
    made["Avg. CPC"] = (cost / clicks.clip(1)).round(2)
    rows = {"Keyword": ads, "Max. CPC": bid, "Quality": quality, "Impr.": shown, "Clicks": clicks}
    assert left_out(rows | made, "Clicks", data={"impressions": "Impr."}) == set(made)


@pytest.mark.parametrize("daily", [False, True])
def test_a_campaigns_end_is_not_the_time_of_a_reports_rows(daily):
    ads, shown, clicks, cost, _, _ = report(400, 2000)
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(400) // 10, "D")
    period = np.random.default_rng(0).permutation(days) if daily else days[0]
    made = {"Amount spent (USD)": cost, "Reach": shown * 0.8, "Cost per results": cost / shown}
    rows = pd.DataFrame({"Reporting starts": period, "Ad name": ads, "Ends": days, **made})
    rows["Ends"] = rows.Ends.astype(str).mask(rows.index == 7, "Ongoing")
    rows["Impressions"], rows["Link clicks"] = shown, clicks
    config = {"data": {"impressions": "Impressions"}}
    found = deepcross.inspect(rows, label="Link clicks", config=config)
    assert found["time"] == ("Reporting starts" if daily else None)
    assert {n for n, c in found["columns"].items() if c["kind"] == "ignore"} == {*made, "Ends"}
    assert sum("left out as a leak" in warning for warning in found["warnings"]) == 1
