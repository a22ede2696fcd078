"""Phrases that repeat are categories, unless their words say something."""

import numpy as np
import pandas as pd
import pytest

import deepcross


@pytest.mark.parametrize(
    ("effect", "places", "features", "kind"),
    [
        (0, 300, {}, "categorical"),
        (0.1, 300, {}, "text"),
        (0, 9000, {}, "text"),
        (0, 300, {"city": {"kind": "text"}}, "text"),
    ],
)
def test_a_city_is_a_category_unless_its_country_matters(effect, places, features, kind):
    random = np.random.default_rng(0)
    place = random.integers(places, size=21_000)
    countries = np.array(["Spain", "Japan", "Brazil"])[place % 3]
    log = pd.DataFrame({"city": [f"Town{n}, {c}" for n, c in zip(place, countries, strict=True)]})
    log["price"] = random.random(len(log))
    log["click"] = (random.random(len(log)) < 0.2 + effect * (countries == "Japan")).astype(int)
    found = deepcross.inspect(log, label="click", config={"features": features})
    assert found["columns"]["city"]["kind"] == kind
