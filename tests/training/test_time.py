"""Learning in time: the clock, fading counts, the trend, and numbers that track the date."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.prepare.stages.spans import span_ends, span_of
from deepcross.settings.durations import seconds_in, spelt

START, DAY = 1_700_000_000, 86_400
QUICK = {"hidden": [16], "counted_crosses": 0}


def log(rows, days, rate, seed=0):
    """`rate` gives the chance of a click from the day and the ad's number."""
    random = np.random.default_rng(seed)
    day, ad = np.sort(random.uniform(*days, rows)), random.integers(0, 30, rows)
    truth = rate(day, ad)
    frame = {"ts": (START + day * DAY).astype(int), "ad": [f"a{n}" for n in ad]}
    return pd.DataFrame(frame | {"click": (random.random(rows) < truth) * 1}), truth


def steady(day, ad):
    return 0.1 + 0.5 * (ad % 2) + 0 * day


def turning(day, ad):
    """Each ad swings between good and bad every forty days, in its own phase."""
    return 0.35 + 0.3 * np.sin(day / 40 * np.pi + ad)


def clock(rows, **data):
    found = deepcross.inspect(rows, label="click", config={"data": data})
    return found["time"], " ".join(found["warnings"] + found["notes"])


def test_the_events_time_is_told_from_other_times():
    rows = log(600, (0, 20), steady)[0]
    random = np.random.default_rng(0)
    born = START - DAY * rows.ad.str[1:].astype(int)
    seen = rows.assign(created_at=born, updated_at=START + random.integers(0, DAY * 99, 600))
    assert clock(seen) == ("ts", "")
    assert clock(seen[::-1])[0] == "ts"
    assert clock(seen, notice_time=False) == (None, "")
    shuffled = seen.sample(frac=1, random_state=0)
    assert clock(shuffled.drop(columns="updated_at"))[0] == "ts"
    for unclear in (shuffled, shuffled.drop(columns=["ts", "updated_at"])):
        name, warning = clock(unclear)
        assert name is None
        assert "--set data.time=COL" in warning


def test_the_newest_rows_are_held_out_and_that_is_said(capsys):
    rows = log(1000, (0, 20), steady)[0]
    config = {"model": QUICK, "training": {"epochs": 1}}
    model = deepcross.train(rows, label="click", config=config, progress=True)
    assert "Taking 'ts' for the event's time" in capsys.readouterr().err
    assert model.valid["positives"] == rows.click[-100:].sum()
    assert (model.config["data"]["time"], model.config["model"]["half_life"]) == ("ts", None)


def test_counts_fade_where_that_pays_and_go_on_fading_in_updates():
    past = log(9000, (0, 100), turning)[0]
    model = deepcross.train(past, label="click", config={"model": QUICK})
    assert seconds_in(model.config["model"]["half_life"]) < 15 * DAY
    soon, truth = log(500, (100, 103), turning, seed=1)
    assert np.corrcoef(model.predict(soon), truth)[0, 1] > 0.7
    later, truth = log(500, (140, 143), turning, seed=2)
    newer = model.update(log(3000, (100, 140), turning, seed=3)[0])
    assert np.corrcoef(model.predict(later), truth)[0, 1] < 0
    assert np.corrcoef(newer.predict(later), truth)[0, 1] > 0.7


def test_the_saved_counts_have_faded_by_the_half_life():
    rows = log(800, (0, 30), steady)[0]
    rows.loc[795:, "ts"] = rows.ts.max()
    config = {"model": QUICK | {"half_life": "10d"}, "training": {"epochs": 1}}
    counts = deepcross.train(rows, label="click", config=config)._scorer.pipeline.counts
    kept = 0.5 ** ((rows.ts.max() - rows.ts) / (10 * DAY))
    of_ads = counts.statistics[counts.starts[2] : counts.starts[3]].sum(axis=0)
    assert of_ads == pytest.approx([kept.sum(), kept @ rows.click], rel=1e-4)


def test_a_half_life_needs_a_time():
    rows = log(200, (0, 30), steady)[0].drop(columns="ts")
    for value, message in (("10d", "needs the time of each row"), ("soon", "such as 6h")):
        with pytest.raises(DeepcrossError, match=message):
            deepcross.train(rows, label="click", config={"model": {"half_life": value}})


def test_a_steady_fall_is_carried_on_and_a_steady_rate_is_not():
    def falling(day, ad):
        return steady(day, ad) * 0.5 ** (day / 40)

    config = {"model": QUICK | {"half_life": "never"}, "training": {"epochs": 2}}
    for rate in (falling, steady):
        train, valid = log(12_000, (0, 60), rate)[0], log(6000, (60, 90), rate, seed=1)[0]
        model = deepcross.train(train, valid=valid, label="click", config=config)
        rows, truth = log(2000, (90, 120), rate, seed=2)
        # Without the trend, the falling log's ratio would be 1.68.
        assert model.predict(rows).mean() / truth.mean() == pytest.approx(1, abs=0.2)


def test_learn_valid_takes_in_the_validation_rows():
    train, valid = log(1500, (0, 9), steady)[0], log(600, (9, 10), steady, seed=1)[0]
    valid.loc[valid.ad == "a1", "ad"] = "good"
    valid.loc[valid.ad == "a2", "ad"] = "poor"
    gaps = []
    for learn in (None, True):
        config = {"model": QUICK, "training": {"learn_valid": learn, "epochs": 6}}
        model = deepcross.train(train, valid=valid, label="click", config=config)
        gaps.append(np.diff(model.predict([{"ts": START, "ad": a} for a in ("poor", "good")]))[0])
    assert gaps[0] == 0
    assert gaps[1] > 0.05
    with pytest.raises(DeepcrossError, match="already learned"):
        model.update(valid)


@pytest.mark.parametrize(
    ("timed", "features"),
    [(True, {}), (False, {}), (True, {name: {"bins": 8} for name in ("week", "interest")})],
)
def test_numbers_that_track_the_date_do_not_move_later_scores(timed, features):
    rows = log(2500, (0, 100), lambda day, ad: steady(day, ad) * (1 - day / 200))[0]
    rows = rows.assign(week=(rows.ts - START) // (7 * DAY), interest=(rows.ts - START) / 1e6)
    train, valid = (rows, None) if timed else (rows[:2000].drop(columns="ts"), rows[2000:])
    config = {"model": QUICK, "features": features}
    with pytest.warns(DeepcrossWarning, match="moves with the date") as caught:
        model = deepcross.train(train, valid=valid, label="click", config=config)
    assert {warning.filename for warning in caught} == {__file__}
    soon, late = (rows[-50:].assign(week=n, interest=n * 0.61) for n in (15, 90))
    assert model.predict(late) == pytest.approx(model.predict(soon))
    assert model.predict(soon).mean() == pytest.approx(0.19, abs=0.07)


def test_the_network_does_not_lean_on_an_id_that_never_comes_again():
    random = np.random.default_rng(0)
    test = np.arange(6000) // 40
    kind = random.integers(0, 2, 150)[test]
    truth = 0.15 + 0.3 * kind + random.uniform(-0.1, 0.1, 150)[test]
    rows = pd.DataFrame({"test": [f"t{n}" for n in test], "kind": kind})
    rows["click"] = (random.random(6000) < truth) * 1
    model = deepcross.train(rows[:5000], valid=rows[5000:], label="click", config={"model": QUICK})
    new = [{"test": "new", "kind": n} for n in (0, 1)]
    assert model.predict(new) == pytest.approx([0.15, 0.45], abs=0.05)


@settings(max_examples=50)
@given(st.lists(st.integers(0, 50), min_size=1, max_size=200), st.integers(1, 32))
def test_periods_keep_the_order_of_times_and_never_part_equal_ones(times, count):
    times = np.sort(np.array(times, float))
    steps = np.diff(span_of(times, span_ends(times, count)))
    assert (steps >= 0).all()
    assert not steps[np.diff(times) == 0].any()


@settings(max_examples=50)
@given(st.integers(600, 10**9))
def test_a_length_of_time_is_spelt_within_a_sixth(seconds):
    assert seconds_in(spelt(seconds)) == pytest.approx(seconds, rel=0.17)


def test_an_update_on_a_log_that_has_only_grown_gets_a_warning():
    rows = log(1500, (0, 15), steady)[0]
    config = {"model": QUICK, "training": {"epochs": 2}}
    model = deepcross.train(rows[:1000], label="click", config=config)
    with pytest.warns(DeepcrossWarning, match="older than the newest that the model"):
        model.update(rows)
    with warnings.catch_warnings(record=True, action="always") as caught:
        newer = model.update(rows[980:])
    assert not any("older" in str(warning.message) for warning in caught)
    with pytest.warns(DeepcrossWarning, match="older than the newest that the model"):
        newer.update(rows[1200:])
