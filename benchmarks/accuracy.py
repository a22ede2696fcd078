"""The two papers' models on the real sets: test figures, time and peak memory of the command.

    python benchmarks/accuracy.py [MODEL or PRESET]... [--threads 2]

`deepcross train` gets the label, the validation file and the model's name, and no setting.
"""

import argparse
import tempfile
from pathlib import Path

import sets
from harness import table

RUNS = [
    ("criteo", "dcn"),
    ("criteo", "deep-crossing"),
    ("criteo", "dcn-paper"),
    ("criteo", "deep-crossing-paper"),
    ("kuairand", "dcn"),
    ("frappe", "dcn"),
    ("movielens", "dcn"),
]


def measured(options, out):
    for name, model in (run for run in RUNS if not options.only or run[1] in options.only):
        flag = "--preset" if model.endswith("-paper") else "--model"
        run, figures = sets.real(name).trained(out, flag, model, "--threads", options.threads)
        shown = (f"{figures[key]:.4f}" for key in ("auc", "log_loss"))
        yield name, f"`{model}`", *shown, round(run.seconds), round(run.megabytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="*", metavar="MODEL or PRESET")
    parser.add_argument("--threads", type=int, default=2)
    with tempfile.TemporaryDirectory() as folder:
        rows = measured(parser.parse_args(), Path(folder, "model"))
        table(["set", "model", "test AUC", "log loss", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    main()
