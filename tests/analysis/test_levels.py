import numpy as np
import pyarrow as pa
import pytest

import deepcross
from deepcross.analysis.levels import _ranges

ROWS = 6000


def crossed_with(name, numbers, cut=None, **data):
    """The conditions that are listed for a cross of `side` with the numbers above `cut`."""
    random = np.random.default_rng(0)
    side = random.integers(2, size=ROWS)
    chance = np.where(side == (numbers > (cut or np.median(numbers))), 0.9, 0.1)
    columns = {"y": random.random(ROWS) < chance, "side": np.array(["l", "r"])[side], name: numbers}
    config = {
        "data": data,
        "model": {"hidden": [32], "counting": False},
        "training": {"epochs": 4, "learning_rate": 0.02, "embedding_learning_rate": 0.1},
    }
    model = deepcross.train(pa.table(columns), label="y", model="dcn", config=config)
    cross = model.explain(pa.table(columns))["crosses"][0]
    assert set(cross["features"]) == {"side", name}
    assert cross["strength"] > 0.5
    return [" with ".join(entry["when"]) for entry in cross["values"]]


def test_the_effects_of_a_number_are_in_its_order_with_a_common_value_apart():
    random = np.random.default_rng(0)
    views = np.where(random.random(ROWS) < 0.5, 0, random.uniform(1, 5, ROWS))
    log = pa.table({"y": random.random(ROWS) < 0.8 - 0.14 * views, "views": views})
    (feature,) = deepcross.train(log, label="y", model="logistic").explain(log)["features"]
    first, *ranges = feature["values"]
    assert first["when"] == "views=0"
    assert first["rows"] + sum(entry["rows"] for entry in ranges) == ROWS
    lows = [float(entry["when"].split()[1]) for entry in ranges]
    odds = [entry["odds"] for entry in feature["values"]]
    assert (lows, odds) == (sorted(lows), sorted(odds, reverse=True))
    assert odds[0] > 1 > odds[-1]


def has_ranges(conditions):
    return any(" to " in words for words in conditions)


@pytest.mark.parametrize(
    ("name", "values", "ranged"),
    [("paid", 300, True), ("shop_id", 300, False), ("shopId", 300, False), ("shop", 2000, False)],
)
def test_ids_are_not_described_by_ranges(name, values, ranged):
    numbers = np.random.default_rng(1).integers(values, size=ROWS)
    assert has_ranges(crossed_with(name, numbers)) == ranged


def test_a_duration_of_many_whole_values_keeps_its_ranges():
    numbers = np.random.default_rng(1).exponential(1000, ROWS).round()
    assert len(set(numbers)) > 2000
    assert has_ranges(crossed_with("watched", numbers))


def test_a_join_key_is_not_described_by_ranges():
    shops = pa.table({"shop": range(300), "town": ["a", "b"] * 150})
    numbers = np.random.default_rng(1).integers(300, size=ROWS)
    assert not has_ranges(crossed_with("shop", numbers, join={"shop": shops}))


def test_two_values_make_no_range():
    numbers = np.random.default_rng(1).choice(12, ROWS, p=[0.15, 0.15, *[0.07] * 10])
    found = crossed_with("tab", numbers, cut=1)
    assert {"side=l with tab=0", "side=l with tab=1"} <= set(found)
    assert not any("tab 0 to 1" in words for words in found)


def test_a_range_that_is_nearly_one_value_is_not_listed_beside_it():
    shares = [0.01, 0.01, 0.28, *[0.07] * 10]
    found = crossed_with("tab", np.random.default_rng(1).choice(13, ROWS, p=shares), cut=2)
    for side in ("side=l", "side=r"):
        assert len({f"{side} with tab=2", f"{side} with tab 0 to 2"} & set(found)) == 1


def test_a_range_above_zero_is_not_shown_as_starting_at_zero():
    decayed = np.array([0.0] * 900 + [2e-7] + [*range(1, 100)])
    assert [str(condition) for condition in _ranges("n", decayed)] == ["n 2e-07 to 99"]
