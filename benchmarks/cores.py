"""The default job on one thread and on several, in turns.

    python benchmarks/cores.py [criteo|movielens|million]... [--threads 2] [--seeds 3]

`million` is the demo's log with so many rows. Seconds are the whole command's, imports included.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

import sets
from harness import command, processor, table
from pyarrow import csv

from deepcross.data.synthetic import TRUTH, ad_log


def words_for(name, folder):
    if name == "million":
        csv.write_csv(ad_log(1_000_000).drop_columns(TRUTH), folder / "log.csv")
        return [folder / "log.csv", "--label", "click"]
    log = sets.real(name)
    return [log.file("train"), "--valid", log.file("valid"), "--label", log.label]


def compared(name, options, folder):
    words = ["train", *words_for(name, folder), "--out", folder / "model"]
    turns = [
        [command(*words, "--seed", seed, "--threads", n).seconds for n in (1, options.threads)]
        for seed in range(options.seeds)
    ]
    one, several = map(fmean, zip(*turns, strict=True))
    return f"`{name}`", f"{one:.1f}", f"{several:.1f}", f"{several / one:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=["criteo", "movielens", "million"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print(f"{processor()}. Means of {options.seeds} seeds.\n")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command("train", *words_for("movielens", folder), "--out", folder / "model")  # Compiles.
        header = ["set", "one thread, s", f"{options.threads} threads, s", "ratio"]
        table(header, (compared(name, options, folder) for name in options.sets))


if __name__ == "__main__":
    main()
