"""Several outcomes, amounts and counted rows, from the raw rows to the predictions."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.api.config import assigned, labelled
from deepcross.models import MODELS, Layout
from deepcross.scoring.outcomes import Outcome, predicted

OUTCOMES = {"buy": {"after": "click"}, "spend": {"kind": "amount", "after": "buy"}}
CONFIG = {"data": {"label": "click", "outcomes": OUTCOMES}}


def shop(rows, seed=0):
    """The ad decides the click, the user the purchase, and the price what is spent."""
    random = np.random.default_rng(seed)
    ad, user, price = (random.integers(0, 4, rows) for _ in range(3))
    rates = 0.15 + 0.2 * ad, 0.1 + 0.25 * user, 1e6 * (1 + price)
    click = random.random(rows) < rates[0]
    buy = click & (random.random(rows) < rates[1])
    log = pd.DataFrame({"ad": [f"a{n}" for n in ad], "user": [f"u{n}" for n in user]})
    spend = buy * random.exponential(rates[2])
    log = log.assign(price=price + 0.5, click=click * 1, buy=buy * 1, spend=spend)
    return log, np.cumprod(rates, axis=0).T


@pytest.fixture(scope="module")
def model():
    log, _ = shop(12_000)
    # The newest third of the purchases are not known yet.
    log.loc[8000:, ["buy", "spend"]] = None
    return deepcross.train(log, config=CONFIG)


@pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")
def test_a_callback_gets_flat_numbers_under_keys_that_a_tracker_takes():
    log, seen = shop(300)[0].rename(columns={"buy": "buy (%)"}).drop(columns="spend"), []
    config = {"data": {"label": "click", "outcomes": {"buy (%)": {}}}, "training": {"epochs": 1}}
    valid = log.assign(**{"buy (%)": 0})
    model = deepcross.train(log, valid=valid, config=config, callbacks=[seen.append])
    (metrics,) = seen
    assert {type(value) for value in metrics.values()} == {int, float}
    assert metrics["outcomes.click.auc"] == model.valid["outcomes"]["click"]["auc"]
    assert np.isnan(metrics["outcomes.buy ___.auc"])


def test_each_outcome_is_predicted_for_a_row_that_is_shown(model):
    rows, truth = shop(2000, seed=1)
    found = model.predict(rows)
    assert model.outcomes == ["click", "buy", "spend"]
    known = shop(12_000)[0][:8000][model.outcomes].mean().to_numpy()
    assert found.mean(axis=0) == pytest.approx(known, rel=0.1)
    assert min(np.corrcoef(found[:, k], truth[:, k])[0, 1] for k in range(3)) > 0.93
    assert (found[:, 1] <= found[:, 0]).all()
    assert list(model.config["features"]) == ["ad", "user", "price"]
    assert model.valid["auc"] == model.valid["outcomes"]["click"]["auc"]
    assert model.valid["outcomes"]["buy"]["rows"] < 0.75 * model.valid["rows"]
    assert model.predict(rows[:0]).shape == (0, 3)


def test_they_are_saved_exported_and_updated(model, tmp_path):
    rows, _ = shop(1500, seed=2)
    model.save(tmp_path / "model")
    model.export(tmp_path / "model.onnx")
    for name in ("model", "model.onnx"):
        loaded = deepcross.load(tmp_path / name)
        assert loaded.predict(rows) == pytest.approx(model.predict(rows), rel=1e-4)
    newer = model.update(rows)
    assert newer.predict(rows).mean(0) == pytest.approx(model.predict(rows).mean(0), rel=0.15)
    with pytest.raises(DeepcrossError, match=r"cannot change the settings under data\.outcomes"):
        model.update(rows, config={"data": {"outcomes": {"price": {"kind": "amount"}}}})


def test_a_chain_of_steps_is_multiplied_out():
    steps = [("spend", 1, 50.0), ("buy", 2, 1.0), ("click", None, 1.0)]
    outcomes = [Outcome(name, "1", "0", after=after, unit=unit) for name, after, unit in steps]
    rates = np.array([[0.5, 0.2, 0.1]])
    assert predicted(outcomes, np.log(rates / (1 - rates)))[0] == pytest.approx([0.5, 0.02, 0.1])


@pytest.mark.parametrize("name", MODELS)
def test_every_network_learns_two_outcomes_apart(name):
    network, given = MODELS[name][0], MODELS[name][1]()
    torch.manual_seed(0)
    layout = Layout((given.width(100, None, 2),) * 2, numbers=2, outcomes=2)
    network, x = network(layout, given), torch.randn(64, layout.dim) * 0.1
    x[:, -2:] *= 10
    labels, optimizer = (x[:, -2:] > 0).float(), torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(30):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(network(x), labels).backward()
        optimizer.step()
    assert ((network(x) > 0) == labels).float().mean(0).min() > 0.8


def test_a_linear_part_has_a_weight_for_each_outcome_and_crossed_id():
    log, truth = shop(4000)
    config = {"model": {"crosses": [["ad", "user"]], "counting": False, "hidden": [1]}}
    rows = log[["ad", "user", "click", "buy"]]
    found = deepcross.train(rows, label=["click", "buy"], model="wide-deep", config=config)
    assert min(np.corrcoef(found.predict(rows)[:, k], truth[:, k])[0, 1] for k in (0, 1)) > 0.9


def test_an_amount_that_is_mostly_zero_may_be_the_only_label():
    log, truth = shop(8000)
    config = {"data": {"outcomes": {"spend": {"kind": "amount"}}}}
    rows = log.drop(columns=["click", "buy"])
    found = deepcross.train(rows, label="spend", config=config).predict(rows)
    assert found.sum() == pytest.approx(log.spend.sum(), rel=0.08)
    assert np.corrcoef(found, truth[:, 2])[0, 1] > 0.9


def report(rows):
    random = np.random.default_rng(0)
    word, shown = random.integers(0, 20, rows), random.integers(0, 60, rows)
    clicks = random.binomial(shown, 0.02 + word / 50)
    return pd.DataFrame({"word": [f"w{n}" for n in word], "shown": shown, "clicks": clicks})


def test_a_counted_row_stands_for_its_impressions():
    once = pd.DataFrame({"word": ["big", "small"], "shown": [500, 2], "clicks": [400, 1]})
    valid = report(200)
    config = {"data": {"impressions": "shown"}}
    model = deepcross.train(
        pd.concat([report(1500), once]), valid=valid, label="clicks", config=config
    )
    words = [{"word": word} for word in ("w0", "w10", "w19")]
    assert model.predict(words) == pytest.approx([0.02, 0.22, 0.40], abs=0.025)
    assert {"big", "small"} & set(model.embeddings("word")["value"].to_pylist()) == {"big"}
    assert (model.valid["rows"], model.valid["positives"]) == (sum(valid.shown), sum(valid.clicks))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"click": 0, "buy": 1}, "row 8: column 'buy' can only follow 'click'"),
        ({"buy": 0, "spend": 3}, "row 8: column 'spend' can only follow 'buy'"),
        ({"spend": -1}, "row 8: column 'spend' is an amount, a number of 0 or more"),
        ({"click": None}, "row 8: column 'click' is the label, but is blank"),
    ],
)
def test_a_faulty_row_is_named(change, message):
    log, _ = shop(200)
    log.loc[7, list(change)] = list(change.values())
    with pytest.raises(DeepcrossError, match=message):
        deepcross.train(log, config=CONFIG)


def test_more_clicks_than_impressions_is_a_faulty_row():
    log = report(100)
    log.loc[4, ["shown", "clicks"]] = 0, 1
    with pytest.raises(DeepcrossError, match="row 5: column 'clicks' cannot exceed the row's"):
        deepcross.train(log, label="clicks", config={"data": {"impressions": "shown"}})
    seen = deepcross.inspect(log, label="clicks", config={"data": {"impressions": "shown"}})
    assert "row 5: column 'clicks' cannot exceed" in seen["warnings"][0]


def test_a_label_of_counts_names_both_remedies_and_not_skipping():
    remedies = r"data.impressions=.*outcomes.clicks.kind=amount"
    with pytest.raises(DeepcrossError, match=remedies) as refusal:
        deepcross.inspect(report(100), label="clicks")
    assert "skip" not in str(refusal.value)
    log = {"ad": ["a", "b"] * 50, "clicks": [0] * 60 + [1] * 25 + [2] * 10 + [3] * 5}
    with pytest.raises(DeepcrossError, match=remedies):
        deepcross.train(log, label="clicks", config={"data": {"bad_rows": "skip"}})


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("data.outcomes.buy.after=clck", "no label. Did you mean 'click'"),
        ("data.outcomes.buy.after=click data.outcomes.click.after=buy", "cannot come after"),
        ("data.outcomes.buy.after=spend data.outcomes.spend.kind=amount", "Name a binary"),
        ("data.outcomes.buy.kind=count", "data.outcomes.buy.kind is 'count'"),
        ("data.outcomes.buy.after=click training.keep_negatives=0.5", "would bias"),
        ("data.outcomes.buy.after=click features.buy.kind=numeric", "cannot be a feature"),
    ],
)
def test_settings_that_do_not_fit_are_refused(assignments, message):
    with pytest.raises(DeepcrossError, match=message):
        deepcross.train(shop(50)[0], label="click", config=assigned(assignments.split()))


def test_an_outcome_that_was_not_listed_is_pointed_out():
    found = deepcross.inspect(shop(3000)[0], label="click")["warnings"]
    buy, spend = (warning for warning in found if "looks like another outcome" in warning)
    assert buy.endswith("pass --label buy.")
    assert spend.endswith("pass --label spend --set data.outcomes.spend.kind=amount.")
    found = deepcross.inspect(shop(3000)[0].drop(columns="spend"), label="buy")["warnings"]
    assert any("pass --label click." in warning for warning in found)


def test_the_label_of_the_settings_is_left_out_when_another_is_given():
    found = deepcross.inspect(shop(500)[0], label="buy", config={"data": {"label": "click"}})
    assert found["columns"]["click"]["kind"] == "ignore"
    renamed = deepcross.inspect(shop(500)[0], label="buy", config={"data": {"label": "y"}})
    assert not any("features.y" in warning for warning in renamed["warnings"])


@settings(max_examples=20)
@given(st.permutations(["click", "buy", "spend"]))
def test_the_outcomes_come_in_the_order_of_the_labels(names):
    data = labelled(CONFIG, label=names)["data"]
    assert list(dict.fromkeys([data["label"], *data["outcomes"]])) == names
    assert data["outcomes"]["spend"] == OUTCOMES["spend"]


def test_a_large_gain_on_few_positives_is_not_called_nothing():
    rows = np.arange(3000)
    log = {"ts": 1_700_000_000 + 60 * rows, "alarm": np.where(rows % 20, "off", "on")}
    log["fraud"] = (rows % np.where(rows < 2700, 60, 280) == 0).astype(int)
    with pytest.warns(DeepcrossWarning, match="too few to show what was learned of 'fraud'"):
        deepcross.train(
            log,
            label="fraud",
            config={
                "features": {"ts": {"kind": "ignore"}},
                "data": {"time": "ts"},
                "training": {"epochs": 4},
            },
        )


def test_a_model_that_learned_nothing_says_so():
    log = shop(3000)[0][["ad", "user"]].assign(click=np.random.default_rng(5).integers(0, 2, 3000))
    with pytest.warns(DeepcrossWarning, match="Nothing was learned of 'click'.*too few rows"):
        deepcross.train(log, label="click")
