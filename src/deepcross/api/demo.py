"""The demo: a synthetic ad log, on which the truth is known, and a model trained on it."""

import time
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from deepcross.api.train import train
from deepcross.data.synthetic import MATCHED, PLANTED, TRUTH, ad_log, purchase_log, with_views
from deepcross.data.zones import DAY
from deepcross.metrics import Scoreboard
from deepcross.outputs import whole_file

TRAIN_ROWS, TEST_ROWS = 150_000, 30_000
TRAIN_DAYS, TEST_DAYS = 10, 2
OTHERS_SHOWN = 3


def run_demo(out: Path, training: dict[str, Any]) -> dict[str, Any]:
    """Write the log, its views, the model, its report, and a shop's purchases under `out`.

    Gives the test metrics of three predictors; the `crosses` that the model found, which are the
    strongest few and every planted pair; whether each of the `planted` was `found`; and the
    model's `matches` and `events`, which are the names of its event features.
    """
    # The files end at the present hour, so that a server finds their events fresh, and what it
    # serves follows on from them in an update.
    end = int(time.time()) // 3600 * 3600
    split = end - TEST_DAYS * DAY
    start = split - TRAIN_DAYS * DAY
    past, earlier = with_views(ad_log(TRAIN_ROWS, 1, search=True), start, TRAIN_DAYS, seed=1)
    future, later = with_views(ad_log(TEST_ROWS, 2, search=True), split, TEST_DAYS, seed=2)
    purchases = purchase_log(TEST_ROWS // 3, end)
    tables = {
        "train.csv": past.drop_columns(TRUTH),
        "test.csv": future.drop_columns(TRUTH),
        "views.csv": pa.concat_tables([earlier, later]),
        "purchases.csv": purchases,
        "users.csv": pa.table({"user_id": purchases["user_id"].unique()}),
    }
    for name, table in tables.items():
        with whole_file(out / name) as draft:
            pyarrow.csv.write_csv(table, draft)
    config = training | {"data": {"events": {"views": out / "views.csv"}}}
    model = train(out / "train.csv", label="click", config=config, out=out / "model", progress=True)
    predictions = {
        "base_rate": np.full(TEST_ROWS, past["click"].to_numpy().mean()),
        "model": model.predict(out / "test.csv"),
        "truth": future[TRUTH].to_numpy(),
    }
    metrics: dict[str, Any] = {}
    for name, probabilities in predictions.items():
        board = Scoreboard()
        board.add(future["click"].to_numpy(), probabilities)
        metrics[name] = board.metrics()
    found = model.report(out / "test.csv", out / "report.html")["explain"]["crosses"]
    # A cross of three columns shows as each of its three pairs.
    every = (*PLANTED, MATCHED)
    planted = {frozenset(pair): list(names) for names in every for pair in combinations(names, 2)}
    ranked = [
        {"rank": rank, **cross, "planted": planted.get(frozenset(cross["features"]))}
        for rank, cross in enumerate(found, 1)
    ]
    others = [cross for cross in ranked if not cross["planted"]][:OTHERS_SHOWN]
    missed = [cross["planted"] for cross in ranked if cross["rank"] > others[0]["rank"]]
    return metrics | {
        "crosses": [cross for cross in ranked if cross["planted"] or cross in others],
        "planted": [{"features": list(p), "found": list(p) not in missed} for p in every],
        "matches": model.summary()["matches"],
        "events": model._scorer.derived,
    }
