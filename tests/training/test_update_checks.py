"""A broken day is refused, and a valid or drifting one is not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.cli import main

DAY = 86_400
APPEAL = np.random.default_rng(0).normal(size=400)
ONCE = {"training": {"epochs": 1}}
pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")


def day(number, rows=3000, shift=0.0, ads=range(40), prices=(3, 0.5)):
    random = np.random.default_rng(number)
    ad, price = random.choice(ads, rows), random.lognormal(*prices, rows).round(2)
    click = random.logistic(size=rows) < APPEAL[ad] - 1.5 * (np.log(price) - 3) - 1.2 + shift
    buy = click & (random.random(rows) < 0.5)
    times = 1_700_000_000 + DAY * number + np.sort(random.integers(DAY, size=rows))
    columns = {"ts": times, "ad": [f"ad{n}" for n in ad], "price": price, "click": click * 1}
    return pd.DataFrame(columns | {"spend": buy * random.exponential(20, rows).round(2)})


@pytest.fixture(scope="module")
def parent():
    outcomes = {"spend": {"kind": "amount", "after": "click"}}
    config = {"data": {"label": "click", "time": "ts", "outcomes": outcomes}}
    config |= {"features": {"ts": {"kind": "ignore"}}, "training": {"epochs": 5}}
    return deepcross.train(day(0, 5000), config=config)


def lost(rows, where):
    return rows.assign(click=rows.click * ~where, spend=rows.spend * ~where)


NEW = day(1)
EVERY, LATE = NEW.index, NEW.index >= 2000
RATE, UNRELATED = "'click' averages .* in the new rows", "'click' has become unpredictable"
BROKEN = {
    "80% of the clicks lost": (lost(NEW, EVERY % 5 > 0), RATE),
    "half of the clicks lost": (lost(NEW, EVERY % 2 > 0), RATE),
    "no clicks": (lost(NEW, EVERY >= 0), "'click' averages 0 in the new rows"),
    "only clicks": (NEW[NEW.click == 1], "'click' averages 1 in the new rows"),
    "most other rows lost": (NEW[(NEW.click == 1) | (EVERY % 5 == 0)], RATE),
    "inverted labels": (NEW.assign(click=1 - NEW.click, spend=0), RATE),
    "shuffled labels": (
        NEW.assign(click=np.roll(NEW.click, 7), spend=np.roll(NEW.spend, 7)),
        UNRELATED,
    ),
    "no revenue": (NEW.assign(spend=0), "'spend' averages 0 "),
    "revenue in cents": (NEW.assign(spend=NEW.spend * 100), "'spend' averages"),
    "prices times 100": (NEW.assign(price=NEW.price * 100), "'price' .* 100 times larger"),
    "prices over 100": (NEW.assign(price=NEW.price / 100), "'price' .* 100 times smaller"),
    "cents from the evening": (NEW.assign(price=NEW.price * (1 + 99 * LATE)), "100 times larger"),
    "no prices": (NEW.assign(price=np.nan), "'price' is missing in 100%"),
    "prices of 0": (NEW.assign(price=0.0), "'price' is 0 in 100%"),
    "one price": (NEW.assign(price=29.99), "'price' is frozen .* new rows"),
    "one price from the evening": (
        NEW.assign(price=NEW.price.mask(LATE, 9.99)),
        "'price' is frozen .* validation rows",
    ),
    "one ad": (NEW.assign(ad="ad4"), "'ad' is frozen"),
    "ids in capitals": (NEW.assign(ad=NEW.ad.str.upper()), "'ad' .* case"),
    "a year ahead": (NEW.assign(ts=NEW.ts + 365 * DAY), "'ts' jump ahead by 365 days"),
    "a year ahead from the evening": (NEW.assign(ts=NEW.ts + 365 * DAY * LATE), "jump ahead"),
    "a year behind": (NEW.assign(ts=NEW.ts - 365 * DAY), "'ts' end 364 days before"),
}


@pytest.mark.parametrize(("rows", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_day_is_refused_by_its_cause_and_nothing_is_saved(parent, tmp_path, rows, cause):
    with pytest.raises(DeepcrossError, match=f"{cause}.*\n.*--accept-changes"):
        parent.update(rows, out=tmp_path / "newer")
    assert not [*tmp_path.glob("newer*")]


def test_inverted_labels_are_refused_even_where_the_rate_is_near_a_half():
    config = {"data": {"label": "click"}, "features": {"spend": {"kind": "ignore"}}} | {
        "training": {"epochs": 4}
    }
    even, rows = deepcross.train(day(0, shift=0.9), config=config), day(1, shift=0.9)
    with pytest.raises(DeepcrossError, match="'click' seems to be inverted"):
        even.update(rows.assign(click=1 - rows.click))


def test_clicks_that_are_lost_in_one_app_are_refused_though_the_total_could_be_drift():
    old, new = (day(n).drop(columns="spend").assign(app=[*"abc"] * 1000) for n in (0, 1))
    parent = deepcross.train(old, label="click", config={"training": {"epochs": 4}})
    with pytest.raises(DeepcrossError, match="'click' has all but stopped for one value of 'app'"):
        parent.update(new.assign(click=new.click * (new.app != "b")))


def test_a_grown_log_without_a_time_is_refused_with_the_number_of_its_old_rows():
    rows = day(0, 900).drop(columns=["ts", "spend"])
    parent = deepcross.train(rows[:400], label="click", config=ONCE)
    parent = parent.update(rows[400:650], config=ONCE, accept_changes=True)
    with pytest.raises(DeepcrossError, match="learned from the first 650 rows"):
        parent.update(rows)
    with pytest.raises(DeepcrossError, match="learned from the last 650 rows"):
        parent.update(rows[::-1])


def test_broken_validation_rows_are_refused_since_they_set_the_calibration(parent):
    with pytest.raises(DeepcrossError, match=r"'click' averages .* in the validation rows"):
        parent.update(NEW, valid=lost(day(2), EVERY % 5 > 0))


VALID = {
    "an ordinary day": NEW,
    "a third more clicks": day(1, shift=0.5),
    "a quarter fewer clicks": day(1, shift=-0.5),
    "mostly new ads": day(1, ads=range(30, 130)),
    "truly one ad": day(1, ads=[4]),
    "truly one price": day(1, prices=(3.4, 0)),
    "dearer prices": NEW.assign(price=NEW.price * 1.5),
    "after three weeks": day(22),
    "a few rows with no click": lost(day(1, 12), np.ones(12, bool)),
    "a few wrong dates": NEW.assign(ts=NEW.ts + 3650 * DAY * (EVERY % 100 == 0)),
}


@pytest.mark.parametrize("rows", VALID.values(), ids=VALID)
def test_a_valid_day_passes(parent, rows):
    assert parent.update(rows, config=ONCE).model_id != parent.model_id


@pytest.mark.parametrize("case", ["80% of the clicks lost", "no clicks", "only clicks"])
def test_the_flag_saves_a_change_that_is_real(parent, case, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    parent.save("old")
    rows = BROKEN[case][0]
    rows.to_csv("day.csv", index=False)
    with pytest.raises(SystemExit) as ended:
        main(["update", "old", "day.csv", "--out", "new", "--accept-changes"])
    assert ended.value.code == 0
    assert "warning: 'click' averages" in capsys.readouterr().err
    assert Path("new").is_dir()
    mean = deepcross.load("new").predict(rows)[:, 0].mean()
    assert mean == pytest.approx(rows.click.mean(), abs=0.08)


def test_an_update_that_is_worse_than_its_parent_is_not_saved(parent, tmp_path):
    wild = {"training": {"epochs": 2, "learning_rate": 0.3, "embedding_learning_rate": 20}}
    given = {"valid": day(2), "config": wild, "out": tmp_path / "newer"}
    with pytest.raises(DeepcrossError, match=r"worse than its parent: .* 3,000 validation rows"):
        parent.update(day(1, 300), **given)
    assert not [*tmp_path.glob("newer*")]
    with pytest.warns(DeepcrossWarning, match="worse than its parent"):
        newer = parent.update(day(1, 300), accept_changes=True, **given)
    assert newer.evaluate(day(3))["log_loss"] > parent.evaluate(day(3))["log_loss"]
