"""How the time of each command grows with the number of columns.

    python benchmarks/wide.py [--rows 200] [--columns 100 1000 10000] [--commands export ...]

Half of the made-up columns are numbers, and half are ids. Training runs for four epochs, so that
its length does not depend on luck. Each time is that of the whole command on one thread.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import command, processor, table


def made_up(rows, columns):
    random, cells, logits = np.random.default_rng(0), {}, np.zeros(rows)
    for place in range(columns - 1):
        if place % 2:
            cells[f"n{place}"] = effect = random.normal(size=rows).round(3)
        else:
            ids = random.integers((5, 12, 40)[place // 2 % 3], size=rows)
            cells[f"c{place}"], effect = np.char.add("v", ids.astype(str)), ids % 2 - 0.5
        logits += effect * (place < 6)
    return pa.table(cells | {"click": random.random(rows) < 1 / (1 + np.exp(-logits))})


def commands(folder):
    log, model = folder / "log.csv", folder / "model"
    return {
        "train": [log, "--label", "click", "--set", "training.epochs=4", "--out", model],
        "predict": [model, log, "--out", folder / "scores.csv"],
        "explain": [model, log],
        "report": [model, log, "--out", folder / "report.html"],
        "export": [model, "--out", folder / "model.onnx"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--columns", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--commands", nargs="+", default=["predict", "explain", "report"])
    options = parser.parse_args()
    runs = {name: [] for name in ["train", *options.commands]}
    for columns in options.columns:
        with tempfile.TemporaryDirectory() as place:
            pyarrow.csv.write_csv(made_up(options.rows, columns), Path(place, "log.csv"))
            for name, each in runs.items():
                each.append(command(name, *commands(Path(place))[name], "--threads", 1))

    def row(name, each):
        cells = [f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB" for run in each]
        growth = ", ".join(f"{b.seconds / a.seconds:.1f}" for a, b in pairwise(each))
        return [f"`{name}`", *cells, growth]

    print(f"{processor()}, {options.rows:,} rows.\n")
    header = ["", *(f"{columns:,} columns" for columns in options.columns), "growth in time"]
    table(header, (row(*each) for each in runs.items()))


if __name__ == "__main__":
    main()
