"""Ranking lists: `mq2008` beside LightGBM's lambdarank, and what list features cost in `rank`.

    python benchmarks/lists.py [mq2008|rank]... [--seeds N] [--rows N]

mq2008  NDCG at 10 and MRR on the test queries that have a relevant row, with the grade as the gain
rank    Model.rank for one `hotels` search and 500 candidates, with and without --group

Each model is stopped by the validation file. The two rankers take turns, on one thread.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from harness import data_folder, processor, spread, table
from peers.environments import python_of

PARTS, CANDIDATES = ("train", "valid", "test"), 500


def frames(name, rows=None):
    return [pd.read_csv(data_folder(name) / f"{part}.csv.gz", nrows=rows) for part in PARTS]


def lambdarank(seed, out):
    """Write the test rows' scores. It runs in a Python that has LightGBM."""
    import lightgbm

    parts = frames("mq2008")
    train, valid, _ = (
        lightgbm.Dataset(rows.filter(regex=r"^f\d"), rows.relevance, group=sizes)
        for rows in parts
        for sizes in [rows.groupby("query_id", sort=False).size()]
    )
    settings = {"objective": "lambdarank", "label_gain": [0, 1, 2], "eval_at": 10, "seed": seed}
    settings |= {"learning_rate": 0.05, "feature_fraction": 0.8, "min_data_in_leaf": 50}
    stop = lightgbm.early_stopping(50, verbose=False)
    model = lightgbm.train(settings | {"verbose": -1}, train, 1000, [valid], callbacks=[stop])
    np.save(out, model.predict(parts[2].filter(regex=r"^f\d")))


def mq2008(options):
    import deepcross

    train, valid, test = frames("mq2008")
    found = subprocess.run([sys.executable, "-c", "import lightgbm"], capture_output=True)
    booster = python_of("boosters") if found.returncode else sys.executable
    rows_alone = {
        "data": {"outcomes": {"relevance": {"kind": "amount"}}},
        "features": {"query_id": {"kind": "ignore"}},
    }
    configs = {"deepcross": rows_alone, "deepcross, `--group`": {"data": {"group": "query_id"}}}
    results = {name: [] for name in ["LightGBM, lambdarank", *configs]}
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            scores = Path(folder, "scores.npy")
            subprocess.run([booster, __file__, "--fit", str(seed), scores], check=True)
            rows = test.assign(booster=np.load(scores))
        for name, config in configs.items():
            seeded = config | {"training": {"seed": seed}}
            model = deepcross.train(train, valid=valid, label="relevance", config=seeded)
            result = model.evaluate(rows, group="query_id", baseline_column="booster")
            results[name].append(result)
        results["LightGBM, lambdarank"].append(result["baseline"])
    table(
        ["`mq2008`", "NDCG at 10", "MRR"],
        (
            (name, *(spread([each[key] for each in runs]) for key in ("ndcg", "mrr")))
            for name, runs in results.items()
        ),
    )


def rank(options):
    import deepcross

    train, _, test = frames("hotels", options.rows)
    events = {"events": {"actions": str(data_folder("hotels") / "actions.csv.gz")}}
    own, random = ["item_id", "price"], np.random.default_rng(0)

    def timed(model):
        search = test.iloc[random.integers(len(test))].drop([*own, "position", "click", "list_id"])
        context = search.where(search.notna(), None).to_dict()
        candidates = test[own].sample(CANDIDATES, random_state=random).to_dict("list")
        started = time.perf_counter()
        model.rank(candidates, context=context)
        return time.perf_counter() - started

    def row(title, data):
        lists = deepcross.train(train, label="click", config=quick(data | {"group": "list_id"}))
        # The same columns, event features and constant position, with each row scored alone.
        config = quick(data) | {"features": lists.config["features"]}
        config["features"]["position"] |= {"rank_as": None, "serve_as": "1"}
        config["features"]["list_id"] = {"kind": "ignore"}
        for name, found in lists.config["data"].get("events", {}).items():
            config["data"] = {"events": {name: found | {"data": data["events"][name]}}}
        alone = deepcross.train(train, label="click", config=config)
        turns = [[timed(alone), timed(lists)] for _ in range(options.calls)]
        without, within = 1000 * np.median(turns, axis=0)
        count = len(lists._scorer.pipeline.lists.places)
        return title, count, f"{without:.2f}", f"{within:.2f}", f"{within / without:.2f}"

    header = ["numbers with list features", "rows alone, ms", "as a list, ms", "ratio"]
    table(
        [f"{CANDIDATES} candidates", *header],
        (row(*each) for each in [("`hotels`", {}), ("`hotels` with its actions", events)]),
    )


def quick(data):
    """A call's time does not depend on how long the model was trained."""
    return {"data": data, "training": {"epochs": 1}}


def main():
    parts = {part.__name__: part for part in (mq2008, rank)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, help="how many rows of hotels; without it, all")
    parser.add_argument("--calls", type=int, default=500, help="of each ranker")
    parser.add_argument("--fit", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.fit:
        return lambdarank(int(options.fit[0]), options.fit[1])
    warnings.simplefilter("ignore")
    print(f"{processor()}, one thread.\n")
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
