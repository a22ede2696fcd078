"""Logs with a planted truth, and what training must make of each."""

import numpy as np
import pyarrow as pa
import pytest

import deepcross
from deepcross import DeepcrossError


def train(rows, name="dcn", epochs=4, **config):
    config["training"] = {"epochs": epochs, **config.get("training", {})}
    return deepcross.train(rows, label="click", model=name, config=config)


def clicks(random, logits):
    return random.logistic(size=len(logits)) < logits


def crossed(rows, seed):
    """Only the agreement of the site and the ad says anything."""
    random = np.random.default_rng(seed)
    site, ad = random.integers(6, size=(2, rows))
    return {"site": site, "ad": ad, "click": clicks(random, 4 * ((site + ad) % 2) - 2)}


@pytest.mark.parametrize(
    ("name", "settings", "learns"),
    [
        ("dcn", {"counting": False}, True),
        ("deep-crossing", {"counting": False, "embedding_dim": 4}, True),
        ("wide-deep", {"crosses": [["site", "ad"]], "hidden": []}, True),
        ("wide-deep", {"hidden": []}, False),
        ("logistic", {}, False),
    ],
)
def test_planted_cross_is_learned_only_by_a_model_that_crosses(name, settings, learns):
    auc = train(crossed(4000, 0), name, 8, model=settings).evaluate(crossed(2000, 1))["auc"]
    assert auc > 0.85 if learns else auc < 0.56


def test_counting_features_never_see_their_own_label():
    random = np.random.default_rng(0)
    rows = {"user": random.integers(2000, size=6000), "click": random.integers(2, size=6000)}
    # With no embedding rows to memorise in, only a leak could beat a coin, whose loss is 0.693.
    features = {"user": {"kind": "categorical", "min_count": 1000}}
    model = train(rows, epochs=6, features=features, model={"counting": True})
    assert model.history[-1]["train_log_loss"] > 0.68


@pytest.mark.parametrize(
    ("name", "config", "embedded"),
    [
        ("auto", {}, False),
        ("auto", {"model": {"counting": False}}, True),
        ("auto", {"features": {"*": {"min_count": 6}}}, True),
        ("dcn", {}, True),
    ],
)
def test_in_a_large_log_auto_leaves_a_rare_id_to_its_counts(name, config, embedded):
    # At 28,000 rows, auto asks for 8 of an id.
    rows = {"user": ["rare"] * 7 + ["common"] * 27_993, "click": [0, 1] * 14_000}
    config = config | {"training": {"epochs": 1, "batch_size": 4096}}
    model = deepcross.train(rows, valid=rows, label="click", model=name, config=config)
    assert ("rare" in model.embeddings("user")["value"].to_pylist()) == embedded


def test_counting_features_tell_apart_ids_that_have_no_row():
    random = np.random.default_rng(0)
    user = random.integers(200, size=4000)
    rows = {"user": user, "click": clicks(random, 4 * (user % 2) - 2)}
    features = {"user": {"kind": "categorical", "max_values": 1}}
    aucs = [
        train(rows, features=features, model={"counting": on}).valid["auc"] for on in (True, False)
    ]
    assert aucs[0] > 0.8 > 0.6 > aucs[1]


def test_seed_decides_the_model_and_its_settings_give_it_again():
    rows = crossed(500, 0)
    first, again, other = (train(rows, epochs=2, training={"seed": seed}) for seed in (1, 1, 2))
    assert first.predict(rows).tolist() == again.predict(rows).tolist()
    assert first.predict(rows).tolist() != other.predict(rows).tolist()
    assert deepcross.train(rows, config=first.config).model_id == first.model_id != other.model_id


def test_weights_count_in_the_loss_and_in_the_metrics():
    rows = {"ad": ["a"] * 2000, "click": [0, 1] * 1000, "w": [1, 3] * 1000}
    model = train(rows, data={"weight": "w"})
    (score,) = model.predict([{"ad": "a"}])
    assert score == pytest.approx(0.75, abs=0.05)
    figures = model.evaluate(rows)
    assert figures["log_loss"] == pytest.approx(-0.75 * np.log(score) - 0.25 * np.log(1 - score))
    assert figures["calibration_ratio"] == pytest.approx(score / 0.75)
    assert "w" not in model.config["features"]


def test_log_sorted_by_its_label_trains_as_well_as_a_shuffled_one():
    rows, test = pa.table(crossed(4000, 0)), crossed(2000, 1)
    shuffled, ordered = (train(t, epochs=8).evaluate(test) for t in (rows, rows.sort_by("click")))
    assert ordered["log_loss"] == pytest.approx(shuffled["log_loss"], abs=0.02)
    assert ordered["auc"] > 0.85


def test_data_time_holds_out_the_latest_rows():
    ts = np.random.default_rng(0).permutation(200)
    rows = {"ts": 1_700_000_000 + ts, "ad": ts % 2, "click": (ts >= 180) | (ts % 3 == 0)}
    valid = train(rows, epochs=1, data={"time": "ts"}).valid
    assert (valid["rows"], valid["positives"], valid["auc"]) == (20, 20, None)


def histories(rows, seed):
    """120 items in 60 topics. A user clicks on the topic of any one item of their history."""
    random = np.random.default_rng(seed)
    history, ad = random.integers(120, size=(rows, 20)), random.integers(120, size=rows)
    alike = (history % 60 == ad[:, None] % 60).any(axis=1)
    return {"ad": ad, "history": history.tolist(), "click": clicks(random, 6 * alike - 3)}


def test_attention_beats_the_mean_which_beats_no_history():
    rows, test = pa.table(histories(12_000, 0)), histories(3000, 1)
    none, mean, attention = (
        train(
            rows, "auto", epochs=5, features={"ad": {"kind": "categorical"}, "history": history}
        ).evaluate(test)["auc"]
        for history in (
            {"kind": "ignore"},
            {"shares": "ad", "max_length": 20},
            {"shares": "ad", "max_length": 20, "pooling": "attention"},
        )
    )
    assert none + 0.05 < mean < attention - 0.05


def sessions(rows, seed):
    """Most items are too rare to be embedded. One that the session has seen is clicked more."""
    random = np.random.default_rng(seed)
    history, again = random.integers(5000, size=(rows, 8)), random.random(rows) < 0.3
    ad = np.where(again, history[:, 3], random.integers(5000, size=rows))
    return {"ad": ad, "history": history.tolist(), "click": clicks(random, 3.0 * again - 2)}


def test_an_attended_history_is_matched_with_the_item_like_any_other():
    features = {"ad": {"kind": "categorical"}, "history": {"shares": "ad", "pooling": "attention"}}
    model = train(sessions(3000, 0), "auto", features=features)
    assert model.summary()["matches"] == [["ad", "history"]]
    assert model.evaluate(sessions(3000, 1))["auc"] > 0.79  # The best possible is 0.82.


def titles(rows, seed, words, separator):
    """One word, in three rows of ten, moves the rate from 0.15 to 0.6. The others say nothing."""
    random = np.random.default_rng(seed)
    drawn = np.char.add("w", random.integers(2000, size=(rows, words)).astype(str)).astype(object)
    has = random.random(rows) < 0.3
    drawn[has, random.integers(words, size=has.sum())] = "bargain"
    click = random.random(rows) < np.where(has, 0.6, 0.15)
    return {"title": [separator.join(row) for row in drawn], "click": click}


@pytest.mark.parametrize(("words", "separator"), [(15, " "), (40, "|")], ids=["text", "tags"])
def test_one_telling_word_among_many_is_learned_from_a_small_log(words, separator):
    model = deepcross.train(titles(3000, 0, words, separator), label="click")
    metrics = model.evaluate(titles(3000, 1, words, separator))
    # The best possible are an AUC of 0.72 and a log loss of 0.498.
    assert metrics["auc"] > 0.7
    assert metrics["log_loss"] < 0.52


def test_serve_as_ranks_ads_by_their_true_appeal():
    random = np.random.default_rng(0)
    appeal, ad = np.linspace(-1, 1, 10), random.integers(10, size=10_000)
    first = random.random(len(ad)) < 0.5 - 0.4 * appeal[ad]
    rows = {"ad": ad, "position": 2 - first, "click": clicks(random, appeal[ad] + 4 * first - 2)}
    served, blind = (
        train(rows, features={"position": position})
        for position in ({"serve_as": 1}, {"kind": "ignore"})
    )
    ads = {"ad": np.arange(10)}
    assert np.corrcoef(served.predict(ads).argsort(), ads["ad"])[0, 1] > 0.9
    assert np.corrcoef(blind.predict(ads).argsort(), ads["ad"])[0, 1] < 0
    # Scoring takes no notice of a logged position, and evaluating does.
    assert served.predict(ads | {"position": [2] * 10}).tolist() == served.predict(ads).tolist()
    assert served.predict(rows).mean() > 0.75
    assert served.evaluate(rows)["calibration_ratio"] == pytest.approx(1, abs=0.08)
    with pytest.raises(DeepcrossError, match="no column 'position'"):
        served.evaluate(ads | {"click": [0, 1] * 5})


@pytest.mark.parametrize("name", ["dcn", "fm"])
def test_embeddings_put_like_values_together(name):
    model = train(crossed(4000, 0), name, 8, model={"embedding_dim": 4, "counting": False})
    table = model.embeddings("ad").sort_by("value")
    assert table["value"].to_pylist() == [*"012345"]
    vectors = np.array(table["vector"].to_pylist())
    assert vectors.shape == (6, 4)
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    assert distances[::2, ::2].max() < distances[::2, 1::2].min()
    with pytest.raises(DeepcrossError, match="Did you mean 'site'"):
        model.embeddings("sites")
