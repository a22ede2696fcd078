"""tune and compare."""

import numpy as np
import optuna
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import deepcross
from deepcross import DeepcrossError
from deepcross.prepare import scan
from deepcross.training import search

# So few steps that the default learning rates fall short.
BRIEF = {"model": {"hidden": [16], "counting": False}, "training": {"epochs": 2, "batch_size": 128}}


def crossed(rows, seed):
    """Only the agreement of the site and the ad says anything."""
    random = np.random.default_rng(seed)
    site, ad = random.integers(4, size=(2, rows))
    return {"site": site, "ad": ad, "click": random.logistic(size=rows) < 4 * ((site + ad) % 2) - 2}


ROWS, VALID = crossed(1000, 0), crossed(500, 1)
GIVEN = {"label": "click", "model": "dcn", "config": BRIEF}


@pytest.fixture(scope="module")
def untuned():
    return deepcross.train(ROWS, **GIVEN)


@pytest.fixture(autouse=True)
def _three_trials_however_fast_the_machine(monkeypatch):
    optimize = optuna.Study.optimize

    def counted(study, objective, timeout, **options):
        optimize(study, objective, n_trials=3, **options)

    monkeypatch.setattr(optuna.Study, "optimize", counted)


@pytest.fixture
def encodings(monkeypatch):
    """Gains an item each time that a log is encoded."""
    calls, run = [], search.encode
    monkeypatch.setattr(search, "encode", lambda *given: calls.append(1) or run(*given))
    return calls


def test_tune_finds_a_better_model_and_its_settings_file_trains_it_again(
    untuned, encodings, tmp_path
):
    tuned = deepcross.tune(ROWS, out=tmp_path / "model", **GIVEN)
    assert len(encodings) == 1
    assert tuned.valid["log_loss"] < untuned.valid["log_loss"]
    assert tuned.config["model"]["hidden"] == [16]  # What the user set is left alone.
    again = deepcross.train(ROWS, config=tmp_path / "model/settings.yaml")
    assert again.model_id == tuned.model_id == deepcross.load(tmp_path / "model").model_id


@pytest.mark.parametrize("rates", [(1e-9, 1e-8), (1e30, 1e31)], ids=["no learning", "diverging"])
def test_tune_keeps_the_defaults_when_every_trial_is_worse(untuned, rates, monkeypatch):
    monkeypatch.setattr(search, "CHOICES", {})
    monkeypatch.setattr(search, "RANGES", {"training.learning_rate": rates})
    assert deepcross.tune(ROWS, **GIVEN).model_id == untuned.model_id


def test_tune_runs_the_defaults_to_their_end_even_with_no_time(untuned):
    assert deepcross.tune(ROWS, minutes=1e-9, **GIVEN).model_id == untuned.model_id
    with pytest.raises(DeepcrossError, match="minutes is 0, but must be above 0"):
        deepcross.tune(ROWS, minutes=0, **GIVEN)


def test_compare_ranks_models_as_they_train_alone_and_tells_worse_from_noise(encodings):
    config = BRIEF | {"training": {"epochs": 25, "embedding_l2": 1}}
    given = {"label": "click", "valid": VALID, "config": config}
    names = ["logistic", "dcn", "mlp"]
    best, second, last = deepcross.compare(ROWS, models=names, **given)["models"]
    assert len(encodings) == 1
    assert [m["worse"] for m in (best, second, last)] == [None, False, True]
    assert last["model"] == "logistic"
    assert best["log_loss"] <= second["log_loss"] < last["log_loss"]

    alone = deepcross.train(ROWS, model=second["model"], **given).predict(VALID)
    assert second["log_loss"] == pytest.approx(log_loss(VALID["click"], alone), abs=1e-5)
    assert second["auc"] == pytest.approx(roc_auc_score(VALID["click"], alone), abs=1e-3)


def test_compare_refuses_a_setting_that_none_of_its_models_has():
    config = {"model": {"cross_layers": 2}}
    with pytest.raises(DeepcrossError, match=r"model\.cross_layers does not apply"):
        deepcross.compare(ROWS, label="click", models=["logistic", "mlp"], config=config)


def test_compare_gives_the_default_model_its_own_defaults():
    given = {"label": "click", "valid": VALID, "config": {"training": {"epochs": 1}}}
    compared = deepcross.compare(ROWS, models=["logistic", "auto"], **given)["models"]
    (auto,) = (model for model in compared if model["model"] == "auto")
    assert auto["log_loss"] == pytest.approx(deepcross.train(ROWS, **given).valid["log_loss"], 1e-6)


def test_compare_splits_a_log_with_a_noticed_time_alike_for_every_model(monkeypatch):
    monkeypatch.setattr(scan.scan, "__defaults__", (170,))
    rows = ROWS | {"ts": 1_700_000_000 + 600 * np.arange(1000)}
    sizes, run = [], search.examples_of
    monkeypatch.setattr(
        search,
        "examples_of",
        lambda job, log, **more: sizes.append(log.valid.rows) or run(job, log, **more),
    )
    config = {"training": {"epochs": 1}}
    deepcross.compare(rows, label="click", models=["auto", "logistic"], config=config)
    assert sizes[0] == sizes[1] == pytest.approx(100, abs=50)
