import numpy as np
import pandas as pd
import pytest

import deepcross

START, DAYS = pd.Timestamp("2024-03-04"), 4


@pytest.fixture(scope="session")
def site():
    """A log, its views and its items. Those who have just put an item in a cart click it."""
    random, rows = np.random.default_rng(0), 4000
    seconds = np.sort(random.integers(0, DAYS * 86_400, rows))
    log = pd.DataFrame(
        {
            "time": START + pd.to_timedelta(seconds, "s"),
            "user": [f"u{n}" for n in random.integers(400, size=rows)],
            "item": random.integers(100, 400, size=rows),
        }
    )
    kind = random.choice(["none", "view", "cart"], rows, p=[0.5, 0.25, 0.25])
    log["click"] = (random.random(rows) < np.where(kind == "cart", 0.8, 0.1)).astype(int)
    before = log.time - pd.to_timedelta(random.integers(1, 300, rows), "s")
    views = log[["user", "item"]].assign(at=before, kind=kind)[kind != "none"]
    # The table also holds each click itself, at the second of its row.
    clicks = log[log.click == 1][["user", "item"]].assign(at=log.time, kind="click")
    views = pd.concat([views, clicks]).sample(frac=1, random_state=0).reset_index(drop=True)
    items = pd.DataFrame({"item": range(100, 400), "brand": [f"b{n % 20}" for n in range(300)]})
    return log, views, items


@pytest.fixture(scope="session")
def site_model(site):
    log, views, _ = site
    config = {"data": {"events": {"views": views}}}
    return deepcross.train(log[:3200], label="click", config=config)


@pytest.fixture(scope="session")
def listed_model(site, tmp_path_factory):
    """A saved model with a feature of every stat, and the settings that give it its tables."""
    log, views, items = site
    features = {
        "views": [
            {
                "stat": "count",
                "by": ["user", "item"],
                "half_life": "10m",
                "where": "kind",
                "equals": "cart",
            },
            {"stat": "since_last", "by": ["user", "brand"]},
            {"stat": "since_first", "by": ["user"]},
            {"stat": "last", "by": ["user"], "of": "kind"},
            {"stat": "history", "by": ["user"], "of": "item"},
        ],
        "log": [
            {"stat": "rate", "by": ["item"], "of": "click", "half_life": "1d"},
            {"stat": "mean", "by": ["user"], "of": "click", "half_life": "1d"},
        ],
    }
    given = {"join": {"item": items}, "events": {"views": views, "log": log}}
    events = {
        name: {"data": given["events"][name], "features": features[name]} for name in features
    }
    config = {
        "data": given | {"events": events},
        "features": {"history(views.item by user)": {"pooling": "attention"}},
        "training": {"epochs": 3},
    }
    path = tmp_path_factory.mktemp("events") / "model"
    deepcross.train(log[:3200], label="click", config=config, out=path)
    return path, {"data": given}
