from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import deepcross
from deepcross import DeepcrossError, DeepcrossWarning
from deepcross.analysis import explain, sample, swaps
from deepcross.models.registry import MODELS

STRONG, WEAK = {"site", "device"}, {"format", "slot"}
NAMES = ["site", "device", "format", "slot", "brand", "region", "noise"]


def planted_log(rows, seed):
    """Two crosses, of 0.9 and 0.6; two stronger columns that only add up; and one of noise."""
    random = np.random.default_rng(seed)
    codes = dict(zip(NAMES, random.integers(4, size=(len(NAMES), rows)), strict=True))
    taste = {name: 2.0 * (code % 2) - 1 for name, code in codes.items()}
    logit = 0.9 * taste["site"] * taste["device"] + 0.6 * taste["format"] * taste["slot"]
    logit += taste["brand"] + taste["region"] - 0.5
    logit += 0.3 * (taste["site"] - taste["device"] + taste["format"] - taste["slot"])
    columns = {name: np.array(list("abcd"))[code] for name, code in codes.items()}
    return pa.table({"click": random.random(rows) < 1 / (1 + np.exp(-logit)), **columns})


def fitted(name, seed=0, rows=8000):
    rates = {"learning_rate": 0.01, "embedding_learning_rate": 0.2, "embedding_l2": 0}
    training = {"epochs": 6, "batch_size": 256, "seed": seed, **rates}
    small = {"embedding_dim": 8, "hidden": [64], "counting": False}
    settings = {key: value for key, value in small.items() if key in MODELS[name][1].model_fields}
    config = {"model": settings, "training": training}
    return deepcross.train(planted_log(rows, seed), label="click", model=name, config=config)


def strengths(result):
    return {frozenset(cross["features"]): cross["strength"] for cross in result["crosses"]}


def odds(result, *pair):
    (cross,) = (cross for cross in result["crosses"] if set(cross["features"]) == set(pair))
    return {" with ".join(entry["when"]): entry["odds"] for entry in cross["values"]}


@pytest.fixture(scope="module")
def rows():
    return planted_log(2000, seed=99)


@pytest.fixture(scope="module")
def model():
    return fitted("dcn")


@pytest.fixture(scope="module")
def result(model, rows):
    return model.explain(rows)


@pytest.fixture(scope="module")
def logits(model):
    """The model's logit of every possible row, with an axis for each column."""
    every = np.array(list(product("abcd", repeat=len(NAMES))))
    probabilities = model.predict(dict(zip(NAMES, every.T, strict=True))).astype(np.float64)
    return np.log(probabilities / (1 - probabilities)).reshape([4] * len(NAMES))


def joint_effect(logits, pair):
    """What is left of the logits when either column's own effect is taken away."""
    for name in pair:
        logits = logits - logits.mean(NAMES.index(name), keepdims=True)
    return logits


@pytest.mark.parametrize(
    ("name", "seed"),
    [(name, 1) for name in MODELS if name != "logistic"]
    + [(name, seed) for name in ("dcn", "deep-crossing") for seed in (2, 3)],
)
def test_planted_pairs_rank_first_and_additive_columns_near_zero(name, seed, rows):
    result = fitted(name, seed).explain(rows, seed=seed)
    assert [set(cross["features"]) for cross in result["crosses"][:2]] == [STRONG, WEAK]
    found = strengths(result)
    assert found[frozenset(["brand", "region"])] < 0.25 * found[frozenset(STRONG)]
    assert result["features"][-1]["name"] == "noise"


def test_a_linear_model_has_no_crosses(rows):
    result = fitted("logistic", rows=2000).explain(rows)
    assert {feature["name"] for feature in result["features"][:2]} == {"brand", "region"}
    assert max(strengths(result).values()) < 1e-5
    assert not any(cross["values"] for cross in result["crosses"])


def test_strengths_are_the_planted_effects_on_the_logit(result):
    found = [cross["strength"] for cross in result["crosses"]]
    assert found[:2] == pytest.approx([0.9, 0.6], abs=0.2)
    assert found == sorted(found, reverse=True)
    assert len(found) == 7 * 6 / 2


def test_combinations_have_the_planted_odds_and_their_own_rows(result, rows):
    values = result["crosses"][0]["values"]
    assert [entry["odds"] > 1 for entry in values] == [True] * 3 + [False] * 3
    for entry in values:
        site, device = (condition.split("=")[1] for condition in entry["when"])
        alike = (ord(site) - ord(device)) % 2 == 0
        assert np.log(entry["odds"]) == pytest.approx(0.9 if alike else -0.9, abs=0.4)
        cells = zip(rows["site"].to_pylist(), rows["device"].to_pylist(), strict=True)
        assert entry["rows"] == list(cells).count((site, device))


def test_strengths_and_odds_are_those_of_the_model_over_all_possible_rows(model, logits):
    crosses = model.explain(planted_log(12_000, seed=7))["crosses"]
    for cross in crosses[:12]:
        effect = joint_effect(logits, cross["features"])
        assert cross["strength"] == pytest.approx(np.sqrt(np.mean(effect**2)), rel=0.05)
    errors = []
    for cross in crosses[:2]:
        effect = joint_effect(logits, cross["features"])
        for entry in cross["values"]:
            values = dict(condition.split("=") for condition in entry["when"])
            cells = tuple("abcd".index(values[n]) if n in values else slice(None) for n in NAMES)
            errors.append(np.log(entry["odds"]) - effect[cells].mean())
    assert len(errors) == 12
    assert np.abs(errors).mean() < 0.08


def test_correlated_columns_do_not_shift_the_odds(model):
    rows = planted_log(8000, seed=5)
    site, device = (np.isin(rows[name], ["b", "d"]) for name in ("site", "device"))
    mostly_alike = rows.filter((site == device) | (np.arange(len(rows)) % 4 == 0))
    even, skewed = (odds(model.explain(part), *STRONG) for part in (rows, mostly_alike))
    assert max(skewed.values()) == pytest.approx(max(even.values()), rel=0.15)


def test_importance_is_the_rise_in_log_loss_when_a_column_is_shuffled(result, rows, logits):
    cells = [np.searchsorted(list("abcd"), rows[name].to_pylist()) for name in NAMES]
    signs = np.where(rows["click"], -1, 1)

    def losses(name, values):
        at = [values if n == name else own for n, own in zip(NAMES, cells, strict=True)]
        return np.logaddexp(0, signs * logits[tuple(at)])

    for feature in result["features"]:
        rises = [losses(feature["name"], value) - losses(None, None) for value in range(4)]
        error = np.std(rises) / np.sqrt(len(rows))
        low, high = feature["interval"]
        assert feature["importance"] == pytest.approx(np.mean(rises), abs=2.5 * error)
        assert (high - low) / 2 == pytest.approx(1.96 * error, rel=0.15)


def test_rows_of_weight_zero_do_not_count(model, rows, tmp_path):
    model.save(tmp_path / "model")
    weighted = deepcross.load(tmp_path / "model", config={"data": {"weight": "w"}})
    flipped = rows.set_column(0, "click", pa.array(~rows["click"].to_numpy()))
    both = pa.concat_tables([rows, flipped])
    for spoilt, counted in ((0, 2000), (1e-6, 4000)):
        result = weighted.explain(both.append_column("w", [np.repeat([1.0, spoilt], len(rows))]))
        assert result["rows"] == counted
        assert all(feature["interval"][0] > 0 for feature in result["features"][:6])


def test_the_sample_is_bounded_and_the_same_however_the_files_are_cut(
    model, rows, tmp_path, monkeypatch
):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 400)
    for part in range(4):
        pyarrow.csv.write_csv(rows.slice(500 * part, 500), tmp_path / f"{part}.csv")
    whole = model.explain(rows)
    assert whole["rows"] == 400
    assert model.explain(tmp_path) == whole != model.explain(rows, seed=1)


def test_a_wide_log_swaps_only_the_columns_that_move_the_logit(model, rows, result, monkeypatch):
    monkeypatch.setattr(swaps, "WIDE", 6)
    monkeypatch.setattr(swaps, "MEASURED", 6)
    wide = model.explain(rows)
    assert len(wide["crosses"]) == 6 * 5 / 2
    assert not any("noise" in cross["features"] for cross in wide["crosses"])
    assert wide["features"][:6] == result["features"][:6]
    exact, estimated = (found["features"][6] for found in (result, wide))
    assert (estimated["name"], estimated["estimated"]) == ("noise", True)
    assert estimated["interval"] == pytest.approx(
        exact["interval"], abs=np.ptp(exact["interval"]) / 10
    )


def test_a_match_gives_no_word_an_effect_of_its_own():
    random = np.random.default_rng(0)
    query, other = random.integers(40, size=(2, 4000))
    same = random.random(4000) < 0.5
    words = {"query": query, "brand": np.where(same, query, other)}
    log = {name: [f"w{n}" for n in cells] for name, cells in words.items()}
    log["click"] = random.random(4000) < np.where(same, 0.8, 0.2)
    config = {"model": {"matches": [["query", "brand"]]}, "training": {"learning_rate": 0.05}}
    model = deepcross.train(log, label="click", model="logistic", config=config)
    for feature in model.explain(log)["features"]:
        assert feature["importance"] > 0.1
        assert feature["values"][0]["odds"] > 1 > feature["values"][-1]["odds"]


def test_the_slope_of_a_linear_model_gives_each_swap_exactly(train_kinds, kinds_rows, monkeypatch):
    linear, rows = train_kinds("logistic"), kinds_rows[:300]

    def rises():
        found = linear.explain(rows)["features"]
        # Attention is no linear function of a history and of its ad.
        return {f["name"]: f["importance"] for f in found if f["name"] not in ("ad", "history")}

    exact = rises()
    monkeypatch.setattr(swaps, "WIDE", 1)
    monkeypatch.setattr(swaps, "MEASURED", 0)
    assert rises() == pytest.approx(exact, abs=1e-6)


def test_a_large_network_finds_the_same_pairs_on_fewer_rows(model, rows, result, monkeypatch):
    monkeypatch.setattr(explain, "FULL_EFFORT", 1)
    monkeypatch.setattr(explain, "ROUNDS", ((512, None), (2000, 5)))
    hurried = model.explain(rows)
    assert list(strengths(hurried))[:2] == list(strengths(result))[:2]
    assert hurried["crosses"][0]["strength"] != result["crosses"][0]["strength"]


def test_few_rows_get_a_warning_and_one_row_a_message(model, rows):
    with pytest.warns(DeepcrossWarning, match="Importance is rough"):
        assert model.explain(rows[:2])["rows"] == 2
    with pytest.raises(DeepcrossError, match="has 1 that count"):
        model.explain(rows[:1])
    with pytest.raises(DeepcrossError, match="no label column 'click'"):
        model.explain(rows.drop_columns("click"))


def test_every_kind_of_column_is_explained_in_its_own_values(kinds_model, kinds_rows):
    result = kinds_model.explain(kinds_rows)
    crossed = ["history", "genres", "query", "position", "ts", "price", "image"]
    assert set(list(strengths(result))[:7]) == {frozenset(["side", name]) for name in crossed}
    raising = {
        "history": "history has b",
        "genres": "genres has drama",
        "query": "query has hats",
        "position": "position=2",
    }
    for name, condition in raising.items():
        assert odds(result, "side", name)[f"side=right with {condition}"] > 1.5
    # The tags `crime` and `noir` name the same rows, which are listed once.
    assert not any("noir" in words for words in odds(result, "side", "genres"))
    days = odds(result, "side", "ts")
    assert days["side=right with ts (weekday)=Sunday"] > 1.5
    assert days["side=left with ts (weekday)=Saturday"] < 0.7
    for words, effect in odds(result, "side", "price").items():
        side, _, _, low, _, _ = words.split()
        assert (effect > 1) == ((side == "side=right") == (float(low) > 0.5))
    assert odds(result, "side", "image") == {}
    assert [f["name"] for f in result["features"] if f.get("serve_as") == "1"] == ["position"]


def test_columns_that_are_all_missing_matter_not_at_all(kinds_model, kinds_rows):
    blank = {name: pa.nulls(len(kinds_rows)) for name in kinds_rows.column_names[2:]}
    result = kinds_model.explain(pa.table(blank | {n: kinds_rows[n] for n in ("click", "side")}))
    assert all(f["importance"] == 0 for f in result["features"] if f["name"] != "side")
    assert max(strengths(result).values()) == 0
