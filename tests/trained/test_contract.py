"""What every model does with every kind of column: learn, save, load and score one row."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import deepcross
from deepcross.models.registry import MODELS

FEATURES = {
    "ad": {"kind": "categorical"},
    "hashed": {"kind": "categorical", "buckets": 50},
    "price": {"kind": "numeric"},
    "tags": {"kind": "tags"},
    "query": {"kind": "text"},
    "ts": {"kind": "time"},
    "history": {"kind": "sequence", "shares": "ad"},
    "attended": {"kind": "sequence", "shares": "ad", "pooling": "attention", "max_length": 3},
    "image": {"kind": "vector"},
}


def log(rows, seed):
    """Each column shows one fair coin of its own. Gives the rows, and the coins by column."""
    random = np.random.default_rng(seed)
    coins = {name: random.integers(2, size=rows) for name in FEATURES}
    noise = random.random(rows)
    columns = {
        "ad": np.array(["a", "b"])[coins["ad"]],
        "hashed": np.array(["x", "y"])[coins["hashed"]],
        "price": 10 * coins["price"] + noise,
        "tags": np.array(["sale|old", "new|sale"])[coins["tags"]],
        "query": np.array(["cheap flights", "red shoes"])[coins["query"]],
        "ts": 1_700_000_000 + 43_200 * coins["ts"],
        "history": np.array(["c|e", "d"])[coins["history"]],
        "attended": np.array(["f|h", "g"])[coins["attended"]],
        "image": np.stack([coins["image"] - 0.5, noise], axis=1).tolist(),
    }
    logits = 1.5 * (sum(coins.values()) - len(coins) / 2)
    columns["click"] = random.logistic(size=rows) < logits
    return pa.table(columns), coins


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    training = {
        "epochs": 4,
        "batch_size": 64,
        "learning_rate": 0.01 if request.param in ("logistic", "fm") else 0.002,
        "embedding_learning_rate": 0.1,
        "embedding_l2": 1,
    }
    config = {"features": FEATURES, "training": training}
    return deepcross.train(log(2000, 0)[0], label="click", model=request.param, config=config)


@pytest.fixture(scope="module")
def rows():
    """Ordinary rows, then one with nothing, and one with nothing familiar."""
    strange = dict.fromkeys(FEATURES, "?") | {"price": 1e18, "ts": 0, "image": [1e30, -1e30]}
    return [*log(12, 2)[0].to_pylist(), {}, strange]


def test_it_learns_from_every_kind_of_column(model):
    table, coins = log(1000, 1)
    scores = model.predict(table)
    assert roc_auc_score(table["click"], scores) > 0.82
    lifts = {name: scores[c == 1].mean() - scores[c == 0].mean() for name, c in coins.items()}
    assert min(lifts.values()) > 0.07, lifts


def test_it_scores_the_same_after_saving_and_loading(model, rows, tmp_path):
    model.save(tmp_path / "model")
    loaded = deepcross.load(tmp_path / "model")
    assert loaded.predict(rows).tolist() == model.predict(rows).tolist()
    assert (loaded.model_id, loaded.config) == (model.model_id, model.config)
    assert loaded.history == model.history


def test_a_row_scores_the_same_alone_as_in_a_batch(model, rows):
    together = model.predict(rows * 80)[-len(rows) :]
    alone = [model.predict([dict.fromkeys(FEATURES) | row])[0] for row in rows]
    assert alone == pytest.approx(together, abs=1e-6)
    assert ((together > 0) & (together < 1)).all()
