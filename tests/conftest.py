import functools
import os
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings

import deepcross

# Tests run in two processes, and their tensors are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# The guide's MLflow example stays in its own folder.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def mixed_log():
    """Rows with a column of every kind, in each of its variants."""
    import numpy as np  # Not above: it would start its threads before the limit is set.

    random = np.random.default_rng(0)
    ads = ["7", "007", "-3", "0", "true", "NA", "a b", "é", "広告", "1.5", "1e-07", str(10**17)]

    def some(values, most):
        return random.choice(values, random.integers(most + 1)).tolist()

    rows = []
    for number in range(1200):
        ad, site = random.integers(len(ads)), random.integers(3)
        row = {
            "ad": ads[ad],
            "site": ["news", "Spiele", "新闻"][site],
            "user": f"u{random.zipf(1.5)}",
            "device": f"d{random.integers(40)}",
            "price": round(random.normal(20, 15), 2),
            "age": int(random.integers(-2, 60)),
            "score": random.random(),
            "genres": ", ".join(some(["a", "b", "ç", "d e", "1"], 3)),
            "query": " ".join(some(["red", "Shoes!", "café", "İzmir", "ΟΔΟΣ", "東京", "😀"], 3)),
            "title": " ".join(some(["cheap", "flights", "2024", "nan"], 2)),
            "ts": 1_700_000_000 + 31_977 * number,
            "history": "|".join(some(ads, 6)),
            "devices": "|".join(some(["d1", "d2", "d3"], 4)),
            "image": random.normal(size=3).round(3).tolist(),
        }
        row = {name: None if random.random() < 0.05 else cell for name, cell in row.items()}
        position = 1 + number % 3
        rate = 0.05 + 0.6 * ((ad + site) % 2) + 0.3 * (position == 1)
        rows.append(row | {"position": position, "click": int(random.random() < rate)})
    return rows


@pytest.fixture(scope="session")
def train_mixed(mixed_log):
    """Trains on those rows, then makes every embedding row distinct enough to show in a score."""
    features = {
        **{name: {"kind": "categorical"} for name in ("ad", "site", "user")},
        "device": {"kind": "categorical", "buckets": 11},
        "price": {"kind": "numeric", "bins": 8},
        "age": {"kind": "numeric", "bins": 4},
        "score": {"kind": "numeric", "edges": [0.1, 0.7]},
        "genres": {"kind": "tags", "separator": ", "},
        "query": {"kind": "text"},
        "title": {"kind": "text", "pooling": "sum"},
        "ts": {"kind": "time"},
        "history": {"kind": "sequence", "shares": "ad", "max_length": 4, "pooling": "attention"},
        "devices": {"kind": "sequence", "shares": "device", "max_length": 3},
        "image": {"kind": "vector"},
        "position": {"kind": "categorical", "serve_as": 1},
    }

    def train(model, columns=features, **settings):
        import torch

        config = {
            "data": {"timezone": "Australia/Lord_Howe", "unlisted": "ignore"},
            "features": {name: features[name] for name in columns},
            "model": settings,
            "training": {"epochs": 1},
        }
        trained = deepcross.train(mixed_log, label="click", model=model, config=config)
        trained._scorer.manifest.outcomes[0] = replace(
            trained._scorer.manifest.outcomes[0], calibration=(0.8, -0.3)
        )
        for table in trained._scorer.tables:
            table.normal_(0, 0.15, generator=torch.Generator().manual_seed(0))
        return trained

    return train


@pytest.fixture(scope="session")
def mixed_model(train_mixed):
    """The default model, with matches and counted crosses however little they earn."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deepcross.models.auto.AutoSettings.most_counted", lambda self: 3)
        patch.setattr("deepcross.prepare.stages.selection.EVIDENCE", 0)
        # Muted columns would hide a fault in their encoding.
        patch.setattr("deepcross.nn.scale.Scale.shrink", lambda self, step: None)
        return train_mixed("auto", matches=[["query", "title"], ["ad", "history"]])


@pytest.fixture(scope="session")
def quick_exports():
    """torch takes seconds to list its operators and to trace a network. Each is done once."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    from deepcross.export import file

    with pytest.MonkeyPatch.context() as patch:
        operators = staticmethod(functools.cache(ONNXRegistry.from_torchlib))
        patch.setattr(ONNXRegistry, "from_torchlib", operators)
        patch.setattr(file, "network_graph", functools.cache(file.network_graph))
        yield


@pytest.fixture(scope="session")
def mixed_onnx(mixed_model, quick_exports, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model.onnx"
    mixed_model.export(path)
    return path


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """Events, users and items as frames and as files, and a model that was trained on the files."""
    import numpy as np
    import pandas as pd

    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("stored")
    users = pd.DataFrame({"user": range(30), "city": random.choice(list("abc"), 30)})
    items = pd.DataFrame({"item": [f"i{n}" for n in range(20)], "price": random.random(20)})
    events = pd.DataFrame({"user": random.integers(30, size=400), "item": [*items.item] * 20})
    events["click"], events["like"] = random.integers(2, size=(2, 400))
    events.to_csv(folder / "events.csv", index=False)
    users.to_csv(folder / "users.csv", index=False)
    items.to_parquet(folder / "items.parquet")
    join = {"user": folder / "users.csv", "item": folder / "items.parquet"}
    config = {"training": {"epochs": 1}, "data": {"join": join}}
    labels = ["click", "like"]
    model = deepcross.train(folder / "events.csv", label=labels, config=config, out=folder / "m")
    wide = events.merge(users, how="left").merge(items, how="left")
    return model, folder, events, wide, {"user": users, "item": items}
