"""Two trainings side by side, against one alone.

    python benchmarks/sharing.py [--set movielens] [--turns 3] [--spins N]

Each job has its default threads, which is all of the CPUs, and no variable that concerns threads.
"""

import argparse
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sets
from harness import command, processor, table

from deepcross.runtime.threads import granted


def together(log, jobs):
    """The seconds of the slowest of so many jobs that start at once."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        words = ["train", log.file("train"), "--valid", log.file("valid"), "--label", log.label]
        runs = pool.map(lambda job: command(*words, "--out", Path(folder, f"m{job}")), range(jobs))
        return max(run.seconds for run in runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--set", default="movielens")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--spins", help="a GOMP_SPINCOUNT to try in place of the default")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("OMP_", "GOMP_", "MKL_"))]:
        del os.environ[name]
    if options.spins:
        os.environ["GOMP_SPINCOUNT"] = options.spins
    log = sets.real(options.set)
    together(log, 1)  # This fills the caches, numba's included.
    turns = [[together(log, jobs) for jobs in (1, 2)] for _ in range(options.turns)]
    one, two = map(statistics.median, zip(*turns, strict=True))
    print(f"{processor()}, {granted()} CPUs. Medians of {options.turns} turns.\n")
    header = ["set", "one job, seconds", "two side by side", "ratio"]
    table(header, [[f"`{options.set}`", f"{one:.1f}", f"{two:.1f}", f"{two / one:.2f}"]])


if __name__ == "__main__":
    main()
