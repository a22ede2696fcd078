import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.prepare import scan
from deepcross.prepare.findings.rate_drops import Bins, drops

QUICK = {"model": {"name": "logistic"}, "training": {"epochs": 4}}


def log(rows=4000, share=lambda elapsed: 1, rate=0.3, seed=0):
    """Two weeks of events. `share` gives the share of the clicks that was logged, by time."""
    random, elapsed = np.random.default_rng(seed), np.arange(rows) / rows
    found = pd.DataFrame({"ts": 1_700_000_000 + (elapsed * 14 * 86_400).astype(int)})
    found["ad"] = random.choice(list("abcdefgh"), rows)
    found["click"] = 1 * (random.random(rows) < rate * share(elapsed))
    return found


def train(rows, label="click", valid=None, **data):
    return deepcross.train(rows, label=label, valid=valid, config=QUICK | {"data": data})


def told(rows, **data):
    return " ".join(deepcross.inspect(rows, label="click", config={"data": data})["warnings"])


@pytest.mark.parametrize(
    "share",
    [
        lambda t: t < 0.94,
        lambda t: t < 0.6,
        lambda t: (t < 0.91) | (t > 0.97),
        lambda t: np.where(t < 0.85, 1, 0.15),
        lambda t: 1 - np.exp(14 * (t - 1)),
    ],
    ids=["newest", "many", "outage", "most", "delayed"],
)
def test_rows_with_late_or_lost_outcomes_do_not_lower_the_predictions(share):
    with pytest.warns(DeepcrossWarning, match="'click' looks incomplete"):
        model = train(log(6000, share))
    assert model.predict(log(500)).mean() == pytest.approx(0.3, abs=0.04)


def test_a_late_conversion_is_masked_while_its_rows_teach_the_click():
    rows = log(6000)
    rows["buy"] = rows.click * (np.random.default_rng(1).random(6000) < 0.5) * (rows.index < 5100)
    with pytest.warns(DeepcrossWarning, match="calibrate 'buy'. If") as caught:
        model = train(rows, outcomes={"buy": {"after": "click"}})
    assert not any("neither checked" in str(each.message) for each in caught)
    assert model.predict(rows).mean(axis=0) == pytest.approx([0.3, 0.15], abs=0.035)
    assert model.valid["outcomes"]["click"]["rows"] > model.valid["outcomes"]["buy"]["rows"] > 200


def test_validation_rows_are_judged_too():
    rows = log(5000, lambda t: t < 0.9)
    with pytest.warns(DeepcrossWarning, match="looks incomplete"):
        assert train(rows[:4000], valid=rows[4000:]).valid["rows"] == pytest.approx(500, abs=25)
    with pytest.raises(DeepcrossError, match="nothing of the table to validate on"):
        train(rows[:4600], valid=rows[4600:])


def test_a_loss_that_the_sample_is_too_small_for_is_found_in_the_whole_log(monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_ROWS", 1000)
    assert "looks incomplete" in told(log(30_000, lambda t: t < 0.96, rate=0.03))


def test_without_a_time_the_end_of_the_file_is_judged_unless_it_is_sorted_by_something_else():
    rows = log(share=lambda t: t < 0.8).drop(columns="ts")
    assert "from row 3," in told(rows)
    assert not told(rows, complete=True)
    assert not told(rows.sort_values("click", ascending=False))
    assert not told(rows.assign(site=np.where(rows.index < 3200, "shop", "archive")))


def test_a_new_placement_with_a_low_rate_is_no_loss():
    rows = log(8000)
    new = (rows.index > 7200) & (rows.index % 8 > 0)
    assert not told(rows.assign(click=rows.click * ~new, slot=np.where(new, "footer", "top")))


@pytest.mark.parametrize(
    ("seconds", "quiet"),
    [(302, lambda hours: hours // 24 % 7 > 4), (54, lambda hours: hours % 24 > 17)],
    ids=["weekends", "nights"],
)
def test_a_lull_that_comes_back_with_the_clock_is_no_loss(seconds, quiet):
    elapsed = np.arange(4800) * seconds
    rows = log(4800, lambda _: np.where(quiet(elapsed // 3600), 0.12, 1))
    assert not told(rows.assign(ts=1_700_000_000 + elapsed))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(0.2, 5), st.sampled_from([1, 2]), st.sampled_from([3, 30]), st.floats(0, 0.8))
def test_a_gradual_drift_with_a_daily_cycle_is_no_loss(end, power, hits, swing):
    elapsed = np.linspace(0, 1, 200)
    rates = hits * (1 + (max(end, 0.25 * power) - 1) * elapsed**power)
    counts = np.random.default_rng(0).poisson(rates * (1 + swing * np.sin(elapsed * 88)))
    assert not list(drops(Bins(np.ones(200), np.full(200, 500.0), counts)))


def noise(rows):
    random = np.random.default_rng(0)
    ids = {name: [f"{name}{i}" for i in random.integers(rows, size=rows)] for name in "uvw"}
    return pd.DataFrame(ids | {"click": random.integers(2, size=rows)})


@pytest.mark.parametrize("given_rows", [False, True])
def test_copies_stay_on_one_side_so_noise_validates_as_noise(given_rows):
    rows = pd.concat([noise(1500)] * 2).sample(frac=1, random_state=0).assign(n=range(3000))
    rows, valid = (rows[:2700], rows[2700:]) if given_rows else (rows, None)
    with pytest.warns(DeepcrossWarning, match="have copies"):
        model = deepcross.train(
            rows, valid=valid, label="click", config={"training": {"epochs": 3}}
        )
    assert model.valid["auc"] == pytest.approx(0.5, abs=0.1)


def test_copies_of_the_clicked_rows_alone_are_found_and_honest_repeats_are_not():
    rows = noise(2000)
    assert "have copies" in told(pd.concat([rows, rows[rows.click == 1]]))
    again = rows.assign(click=np.random.default_rng(1).integers(2, size=2000))
    assert "copies" not in told(pd.concat([rows, again]))
    small = pd.DataFrame(np.random.default_rng(0).integers(8, size=(3000, 3)), columns=list("abc"))
    assert "copies" not in told(small.assign(click=(small.a + small.b) % 2))


def test_copies_are_found_across_exports_and_in_a_lone_text():
    rows = noise(1000)
    assert "have copies" in told(pd.concat([rows.assign(file=name) for name in "ab"]))
    titles = rows[["click"]].assign(title="the " + rows.u + " of " + rows.v + " and " + rows.w)
    assert "have copies" in told(pd.concat([titles] * 2))


def test_validation_rows_that_are_the_training_rows_give_way_to_held_out_ones():
    rows = noise(1500)
    with pytest.warns(DeepcrossWarning, match="holds the training rows again"):
        model = train(rows, valid=rows)
    assert model.valid["rows"] == 150
    assert model.valid["auc"] == pytest.approx(0.5, abs=0.15)


def test_a_delay_is_found_on_less_evidence_in_an_outcome_that_often_lags():
    elapsed, random = np.linspace(0, 1, 200), np.random.default_rng(0)

    def found(shares, lags):
        counts = random.poisson(1.5 * shares, (60, 200))
        bins = (Bins(np.ones(200), np.full(200, 50.0), each) for each in counts)
        return np.mean([any(drops(each, lags)) for each in bins])

    delayed = 1 - np.exp(20 * (elapsed - 1))
    assert found(delayed, True) > 1.4 * found(delayed, False) > 0
    assert found(np.ones(200), True) < 0.1


def sales(rows=3000):
    found = log(rows)
    return found.assign(revenue=np.where(found.click, 10.0, np.nan))


def test_a_blank_that_could_mean_either_is_refused_and_zero_gives_the_true_mean():
    amount = {"kind": "amount"}
    remedies = "revenue.blank=zero .*revenue.blank=unknown"
    for label in ("click", "revenue"):
        rows = sales().drop(columns=["click"] * (label != "click"))
        with pytest.raises(DeepcrossError, match=remedies):
            train(rows, label, outcomes={"revenue": amount})
        for blank, mean in (("zero", 3), ("unknown", 10)):
            model = train(rows, label, outcomes={"revenue": amount | {"blank": blank}})
            assert model.predict(rows).reshape(3000, -1)[:, -1].mean() == pytest.approx(mean, 0.15)


def test_blanks_are_unknown_where_the_log_writes_its_zeros():
    rows = sales().fillna(0)
    rows.loc[(rows.index % 3 == 0) | (rows.index > 2600), "revenue"] = np.nan
    model = train(rows, outcomes={"revenue": {"kind": "amount"}})
    assert model.valid["outcomes"]["revenue"]["rows"] > 50
    assert model.predict(rows)[:, 1].mean() == pytest.approx(3, 0.2)


def test_a_few_blanks_are_unknown_only_where_zeros_would_hardly_change_the_model():
    rows, amount = log(1000), {"y": {"kind": "amount"}}

    def with_blanks(blank):
        return rows.assign(y=np.where(blank, np.nan, 1))

    few = rows.index % 25 == 1
    assert "'y'" not in told(with_blanks(few), outcomes=amount)
    for found, data in [
        (with_blanks(rows.index % 16 == 1), {"outcomes": amount}),
        (with_blanks(few).assign(w=1 + 99 * few), {"outcomes": amount, "weight": "w"}),
        (with_blanks(few).assign(click=1 * ~few), {"outcomes": amount}),
        (with_blanks(few), {"outcomes": {"y": {}}}),
    ]:
        with pytest.raises(DeepcrossError, match=r"y\.blank=zero"):
            told(found, **data)


def test_a_blank_without_the_earlier_step_is_zero():
    rows = sales()
    model = train(rows, outcomes={"revenue": {"kind": "amount", "after": "click"}})
    assert model.evaluate(rows)["outcomes"]["revenue"]["calibration_ratio"] == pytest.approx(
        1, 0.15
    )


def test_a_label_from_a_table_of_clicks_is_zero_where_the_table_has_no_row():
    rows = log().reset_index(names="event_id")
    join = {"event_id": rows.loc[rows.click == 1, ["event_id", "click"]]}
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(DeepcrossError, match=r"click\.blank=zero") as refusal:
            train(rows.drop(columns="click"), join=join)
        model = train(rows.drop(columns="click"), join=join, outcomes={"click": {"blank": "zero"}})
    assert "skip" not in str(refusal.value)
    assert model.predict(rows.drop(columns="click")).mean() == pytest.approx(0.3, abs=0.05)


def test_an_update_leaves_out_the_rows_of_a_grown_log_that_are_old_or_not_complete():
    rows = log(4000, lambda t: t < 0.9)
    parent = train(rows[:2000])
    with pytest.warns(DeepcrossWarning, match="looks incomplete|so they are left out"):
        model = parent.update(rows)
    assert model.summary()["rows"] == pytest.approx(3600, abs=30)
    assert model.predict(rows).mean() == pytest.approx(0.3, abs=0.05)
