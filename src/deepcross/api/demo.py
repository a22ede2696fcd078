"""The demo: a synthetic ad log, on which the truth is known, and a model trained on it."""

from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv

from deepcross.api.train import train
from deepcross.data.synthetic import MATCHED, PLANTED, TRUTH, ad_log
from deepcross.metrics import Scoreboard
from deepcross.outputs import whole_file

TRAIN_ROWS, TEST_ROWS = 150_000, 30_000
OTHERS_SHOWN = 3


def run_demo(out: Path, training: dict[str, Any]) -> dict[str, Any]:
    """Write the log, the model and its report under `out`.

    Gives the test metrics of three predictors; the `crosses` that the model found, which are the
    strongest few and every planted pair; whether each of the `planted` was `found`; and the
    model's `matches`.
    """
    past, future = ad_log(TRAIN_ROWS, 1, search=True), ad_log(TEST_ROWS, 2, search=True)
    for name, log in (("train.csv", past), ("test.csv", future)):
        with whole_file(out / name) as draft:
            pyarrow.csv.write_csv(log.drop_columns(TRUTH), draft)
    model = train(
        out / "train.csv", label="click", config=training, out=out / "model", progress=True
    )
    predictions = {
        "base_rate": np.full(TEST_ROWS, past["click"].to_numpy().mean()),
        "model": model.predict(out / "test.csv"),
        "truth": future[TRUTH].to_numpy(),
    }
    metrics: dict[str, Any] = {}
    for name, probabilities in predictions.items():
        board = Scoreboard()
        board.add(future["click"].to_numpy(), probabilities)
        metrics[name] = board.figures()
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
    }
