"""Logs whose times, outcomes or impressions leave little to learn from or to validate on."""

import numpy as np
import pandas as pd
import pytest

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning

START, DAY = 1_700_000_000, 86_400
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def log():
    random = np.random.default_rng(0)
    ad, ts = random.integers(5, size=600), START + np.arange(600) * DAY // 20
    click = (random.random(600) < 0.1 + 0.2 * ad) * 1
    return pd.DataFrame({"ts": ts, "ad": [f"a{n}" for n in ad], "click": click})


def train(rows, half_life=None, **data):
    model = {"hidden": [4], "half_life": half_life}
    config = {"data": {"time": "ts"} | data, "model": model, "training": {"epochs": 1}}
    return deepcross.train(rows, label="click", config=config, progress=True)


def test_a_date_in_the_far_future_does_not_fade_the_counts(log):
    sound = train(log, "10d")._scorer.pipeline.counts
    log.loc[599, "ts"] += 3000 * DAY
    counts = train(log, "10d")._scorer.pipeline.counts
    assert counts.spec["until"] == log.ts[598]
    assert counts.statistics.sum(axis=0) == pytest.approx(sound.statistics.sum(axis=0), rel=0.01)


def test_many_such_dates_get_a_warning(log):
    log.loc[570:, "ts"] += 3000 * DAY
    with pytest.warns(DeepcrossWarning, match=r"jumps ahead by 300\dd, so the counts"):
        train(log, "10d")


def test_blanks_in_the_events_time_are_pointed_out(log, capsys):
    train(log.assign(ts=log.ts.where(log.index % 2 == 0)))
    assert "'ts', is blank in 50% of the rows" in capsys.readouterr().err


@pytest.mark.parametrize(("newest", "kind"), [(0, "binary"), (None, "binary"), (0, "amount")])
def test_an_outcome_that_no_validation_row_has_gets_a_warning(log, newest, kind):
    rows = log.assign(buy=log.click.where(log.index < 300, newest))
    with pytest.warns(DeepcrossWarning, match="'buy' is not known to have happened in any of"):
        model = train(rows, outcomes={"buy": {"kind": kind}}, complete=True)
    assert np.isfinite(model.predict(rows)).all()


@pytest.mark.parametrize(("empty", "part"), [(slice(500, 600), "valid"), (slice(0, 550), "train")])
def test_a_part_of_the_log_with_no_impressions_is_refused(log, empty, part):
    rows = log.assign(shown=3)
    rows.loc[empty, ["shown", "click"]] = 0
    with pytest.raises(DeepcrossError, match=rf"Every {part}\w+ row has .* no impressions"):
        train(rows, impressions="shown")


def test_a_small_log_mutes_its_noise_and_a_larger_one_is_left_alone(monkeypatch):
    def scales():
        model = deepcross.train(rows, label="click", config={"training": {"epochs": 8}})
        layer = model._scorer.network.model.scale
        return layer.weight.detach().numpy()

    random = np.random.default_rng(0)
    rows = {f"x{n}": random.normal(size=1500) for n in range(4)}
    rows["click"] = random.logistic(size=1500) < 2 * rows["x0"]
    small = scales()
    monkeypatch.setattr("deepcross.prepare.examples.SMALL", 1000)
    assert np.median(small) < np.median(scales()) - 0.02
