import numpy as np
import pandas as pd
import pytest

import deepcross

QUICK = {"model": {"hidden": [16]}, "training": {"epochs": 2, "learning_rate": 0.02}}
SHELVES, PER_SHELF, START = 10, 20, 1_700_000_000


def shelf_of(item):
    return int(item.removeprefix("i")) // PER_SHELF


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A folder with log.csv, test.csv and items.csv. Each user buys from one shelf, mostly."""
    random, folder, count = np.random.default_rng(0), tmp_path_factory.mktemp("shop"), 1800
    users = random.integers(300, size=count)
    shelves = np.where(random.random(count) < 0.9, users % SHELVES, random.integers(10, size=count))
    rows = pd.DataFrame(
        {
            "time": pd.to_datetime(START + 600 * np.arange(count), unit="s"),
            "user": [f"u{user}" for user in users],
            "item": [f"i{n}" for n in PER_SHELF * shelves + random.integers(PER_SHELF, size=count)],
        }
    ).drop_duplicates(["user", "item"])
    rows[:-150].to_csv(folder / "log.csv", index=False)
    rows[-150:].to_csv(folder / "test.csv", index=False)
    items = pd.DataFrame({"item": [f"i{n}" for n in range(SHELVES * PER_SHELF)]})
    items["tags"] = [f"shelf{shelf_of(item)}|brand{n % 7}" for n, item in enumerate(items["item"])]
    items["colour"] = ["red", "blue", "green", "grey"] * 50
    items.to_csv(folder / "items.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def trained(shop):
    config = QUICK | {"data": {"join": {"item": shop / "items.csv"}}}
    return deepcross.train(
        shop / "log.csv", user="user", item="item", config=config, out=shop / "model"
    )


@pytest.fixture
def loaded(trained, shop):
    """Gives the saved model, with these events and this item table."""

    def load(log=shop / "log.csv", items=shop / "items.csv"):
        data = {"events": {"log": log}, "join": {"item": items}}
        return deepcross.load(shop / "model", config={"data": data})

    return load
