"""Predicted rates match the true ones, also where negatives were left out."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import deepcross
from deepcross.training.calibration import calibrate, sigmoid, with_same_total

RATES = np.array([0.03, 0.1, 0.3])


def drawn(rows, slope, intercept):
    random = np.random.default_rng(0)
    logits = random.normal(-2, 1.5, rows)
    return logits, (random.logistic(size=rows) < slope * logits + intercept).astype(float)


@pytest.mark.parametrize(("slope", "intercept"), [(1, 0), (0.6, -1), (1.4, 3)])
def test_many_rows_give_the_weighted_logistic_regression(slope, intercept):
    logits, labels = drawn(100_000, slope, intercept)
    weights = 1 + 2 * labels
    fitted = LogisticRegression(C=1e9, tol=1e-8).fit(logits[:, None], labels, weights)
    expected = fitted.coef_.item(), fitted.intercept_.item()
    assert calibrate(logits, labels, weights) == pytest.approx(expected, rel=0.02, abs=0.02)


@pytest.mark.parametrize("shift", [-2, 0, 0.3])
def test_levelling_undoes_a_shift_and_keeps_the_predicted_clicks(shift):
    logits, labels = drawn(500, 1, 0)
    weights, noisy = 1 + labels, logits + shift + np.sin(logits)
    shifted = with_same_total((0.8, 0.1), logits, logits + shift, weights)
    assert shifted == pytest.approx((0.8, 0.1 - 0.8 * shift))
    slope, intercept = with_same_total((0.8, 0.1), logits, noisy, weights)
    clicks = weights @ sigmoid(slope * noisy + intercept)
    assert clicks == pytest.approx(weights @ sigmoid(0.8 * logits + 0.1))


def test_a_few_rows_that_separate_the_labels_move_it_little():
    found = calibrate(np.array([-1.0, -0.5, 0.5, 1.0]), np.array([0.0, 0, 1, 1]), np.ones(4))
    assert found == pytest.approx((1, 0), abs=0.05)


@pytest.mark.parametrize(("positives", "rate"), [(14, 0.2), (36, 0.87)])
def test_forty_rows_move_the_level_only_beyond_doubt(positives, rate):
    # At a rate of 0.2, 14 positives are 2.4 standard errors above the 8 that are due.
    logits, labels = np.full(40, np.log(0.25)), 1.0 * (np.arange(40) < positives)
    slope, intercept = calibrate(logits, labels, np.ones(40))
    assert sigmoid(slope * logits + intercept)[0] == pytest.approx(rate, abs=0.03)


@pytest.mark.parametrize(("labels", "weights"), [([0, 0], [1, 1]), ([0, 1], [0, 0])])
def test_one_label_or_no_weight_changes_nothing(labels, weights):
    assert calibrate(np.array([-1.0, 2.0]), np.array(labels), np.array(weights)) == (1, 0)


def test_huge_logits_that_say_nothing_are_flattened():
    logits, labels = np.tile([-200.0, -200, 200, 200], 500), np.tile([0.0, 1], 1000)
    slope, intercept = calibrate(logits, labels, np.ones(2000))
    assert np.abs(slope * logits + intercept).max() < 0.1


def log(negatives_kept):
    """Three ads with exactly `RATES`, before a share of the negatives is kept."""
    clicks = np.round(4000 * RATES)
    counts = np.concatenate([clicks, (4000 - clicks) * negatives_kept]).round().astype(int)
    return {"ad": np.repeat([*"abcabc"], counts), "click": np.repeat([1, 1, 1, 0, 0, 0], counts)}


@pytest.mark.parametrize(("kept_by_us", "kept_before"), [(1, 1), (0.2, 1), (1, 0.2), (0.5, 0.4)])
def test_scores_are_the_true_rates_whoever_left_out_negatives(kept_by_us, kept_before):
    rows = log(kept_before)
    config = {
        "data": {"negatives_kept": kept_before},
        "model": {"hidden": [8], "dropout": 0},
        "training": {"epochs": 5, "batch_size": 128, "keep_negatives": kept_by_us},
    }
    model = deepcross.train(rows, label="click", valid=rows, model="dcn", config=config)
    assert model.predict({"ad": [*"abc"]}) == pytest.approx(RATES, rel=0.15)
    assert model.evaluate(log(1))["calibration_ratio"] == pytest.approx(1, abs=0.03)
    trained_on = 4000 * (RATES + (1 - RATES) * kept_before * kept_by_us).sum()
    assert model.history[0]["step"] == pytest.approx(trained_on / 128, abs=1)


def test_the_last_pass_over_the_held_out_rows_keeps_the_correction():
    config = {"model": {"hidden": [8]}, "training": {"keep_negatives": 0.2}}
    model = deepcross.train(log(1), label="click", config=config)
    # The 1,200 held-out rows fix the level to within about 8%; uncorrected, it would be 3.
    assert model.evaluate(log(1))["calibration_ratio"] == pytest.approx(1, abs=0.15)
