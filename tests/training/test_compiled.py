"""The compiled step against torch's autograd, which is its oracle."""

import math
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from threadpoolctl import threadpool_info

import deepcross
from deepcross.training import hyperparameters
from deepcross.training.compiled import learner
from deepcross.training.compiled.network import CompiledNetwork
from deepcross.training.optim.dense import Optimizer

pytestmark = pytest.mark.filterwarnings("ignore::deepcross.DeepcrossWarning")

HISTORY = {"kind": "sequence", "shares": "ad", "max_length": 3}
PLAIN = {"ad": {"kind": "categorical"}, "genres": {"kind": "tags"}}
CASES = {
    "ids and tags": {},
    "periodic numbers": {"features": PLAIN | {"price": {"kind": "numeric"}}},
    "a pooled history": {"features": PLAIN | {"seen": HISTORY}},
    "attention and numbers": {
        "features": PLAIN | {"seen": HISTORY | {"pooling": "attention"}, "price": {}}
    },
    "outcomes and weights": {
        "data": {"weight": "weight", "outcomes": {"spent": {"kind": "amount"}}}
    },
    "lists": {"data": {"group": "page"}},
    "one layer and no crosses": {"model": {"hidden": [8], "cross_layers": 0}},
    "three layers": {"model": {"hidden": [8, 12, 4], "cross_layers": 1}},
}


@pytest.fixture(scope="module")
def log():
    random, ads = np.random.default_rng(0), [f"a{n}" for n in range(9)]
    rows = pd.DataFrame({"ad": random.choice(ads, 700), "price": random.normal(size=700)})
    rows["genres"] = ["|".join(random.choice(list("abcd"), n % 3)) for n in range(700)]
    rows["seen"] = ["|".join(random.choice(ads, n % 4)) for n in range(700)]
    rows["click"] = (random.random(700) < 0.2 + 0.5 * (rows.ad < "a4")).astype(int)
    rows["spent"], rows["weight"] = rows.click * random.random(700), random.random(700)
    return rows.assign(page=np.arange(700) // 7)


@pytest.fixture
def train(log, monkeypatch):
    monkeypatch.setattr(learner, "LEAST_ROWS", 16)
    monkeypatch.setattr(hyperparameters, "FEW_STEPS", 0)

    def trained(compiled, case=None, dropout=0.2, training=None, **arguments):
        monkeypatch.setattr(hyperparameters, "COMPILED_IDS", 0 if compiled else math.inf)
        case = case or {}
        config = {
            "data": {"unlisted": "ignore"} | case.get("data", {}),
            "features": case.get("features", PLAIN),
            "model": {"hidden": [16, 8], "dropout": dropout, "matches": []} | case.get("model", {}),
            "training": {"epochs": 1, "batch_size": 64, "precision": "float32", "threads": 1}
            | {"learning_rate": 0.02}
            | (training or {}),
        }
        return deepcross.train(log, label="click", config=config, **arguments)

    return trained


@pytest.fixture
def gradients(monkeypatch):
    seen, step = [], Optimizer.step

    def recorded(self, dense, steps):
        seen.append([each.clone() for each in dense])
        step(self, dense, steps)

    monkeypatch.setattr(Optimizer, "step", recorded)
    return seen


@pytest.fixture
def callers(monkeypatch):
    """The threads that took rows through the compiled network."""
    seen, gradients = set(), CompiledNetwork.gradients
    monkeypatch.setattr(
        CompiledNetwork,
        "gradients",
        lambda *given: seen.add(threading.get_ident()) or gradients(*given),
    )
    return seen


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("threads", "dropout"), [(1, 0.2), (3, 0.0)])
def test_each_step_has_autograds_gradients(train, gradients, callers, log, case, threads, dropout):
    oracle = train(False, CASES[case], dropout)
    steps = len(gradients)
    assert not callers
    compiled = train(True, CASES[case], dropout, {"threads": threads})
    assert (len(callers) > 1) == (threads > 1)
    assert all(each.any() for each in gradients[steps - 1] if each.numel())
    # Sooner or later, rounding moves some row across a ReLU's kink.
    torch.testing.assert_close(gradients[steps:][:6], gradients[:6], atol=1e-4, rtol=1e-3)
    losses = [model.history[-1]["train_log_loss"] for model in (oracle, compiled)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    np.testing.assert_allclose(compiled.predict(log), oracle.predict(log), atol=1e-3)


def test_the_match_of_an_attended_history_is_masked_alike(train, log):
    case = CASES["attention and numbers"] | {"model": {"matches": [["ad", "seen"]]}}
    scores = [train(compiled, case).predict(log) for compiled in (False, True)]
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_bfloat16_changes_the_scores_a_little(train, log):
    case = CASES["periodic numbers"]
    exact = train(False, case).predict(log)
    for compiled in (False, True):
        scores = train(compiled, case, training={"precision": "bfloat16"}).predict(log)
        assert 0 < np.abs(scores - exact).max() < 0.02


def test_threads_give_the_same_model_again_and_after_a_resume(train, tmp_path):
    def interrupt(metrics):
        if metrics["epoch"] == 2:
            raise KeyboardInterrupt

    given = {"training": {"threads": 3, "epochs": 3}, "out": tmp_path / "model"}
    unbroken = train(True, **given)
    with pytest.raises(KeyboardInterrupt):
        train(True, callbacks=[interrupt], **given)
    seen = []
    resumed = train(True, resume=True, callbacks=[seen.append], **given)
    assert [metrics["epoch"] for metrics in seen] == [2, 3]
    assert resumed.model_id == unbroken.model_id


def test_each_thread_keeps_to_one_core_and_the_pools_are_put_back(train):
    def pools():
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return torch.get_num_threads(), max(blas), threading.active_count()

    train(True)
    before, seen = pools(), []
    train(True, training={"threads": 3}, callbacks=[lambda _: seen.append(pools()[:2])])
    assert seen == [(1, 1)]
    assert pools() == before


@pytest.mark.parametrize(
    ("model", "training"),
    [({"batch_norm": True}, {}), ({"hidden": []}, {}), ({}, {"clip_norm": 1})],
)
def test_what_the_kernels_do_not_compute_is_left_to_autograd(train, callers, model, training):
    assert train(True, {"model": model}, training=training).valid["auc"] > 0.6
    assert not callers
