"""deepcross, CatBoost and LightGBM side by side, each with its defaults.

    python benchmarks/boosting.py [SET]... [--variants] [--seeds 3] [--threads 2] [--keep DIR]

All are stopped by the validation file and scored on the test file. deepcross is the mean over
the seeds; each booster runs once. Seconds are those of the whole command, imports included.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

import sets
from harness import processor, python, spread, table
from peers.environments import python_of

BOOSTERS = ("catboost", "lightgbm")


def shown(figures, seconds):
    return f"{figures['auc']:.4f} / {figures['log_loss']:.4f}", f"{seconds:.1f}"


def compared(name, options, scratch):
    data, threads = sets.find(name, scratch), ("--threads", options.threads)
    out = (options.keep or scratch / "models") / name
    out.mkdir(parents=True, exist_ok=True)
    runs, figures = zip(
        *(data.trained(out / "deepcross", "--seed", s, *threads) for s in range(options.seeds)),
        strict=True,
    )
    ours = {key: fmean(f[key] for f in figures) for key in ("auc", "log_loss", "calibration_ratio")}
    seconds = fmean(run.seconds for run in runs)
    script = Path(__file__).with_name("peers") / "boosters.py"
    arguments = [*map(data.file, sets.PARTS), "--label", data.label, "--categorical", *data.ids]
    arguments += threads
    theirs = [
        python(
            script, booster, *arguments, "--save", out / booster, interpreter=python_of("boosters")
        )
        for booster in BOOSTERS
    ]
    return (
        name,
        f"{spread([f['auc'] for f in figures])} / {ours['log_loss']:.4f}",
        f"{seconds:.1f}",
        *(cell for run in theirs for cell in shown(run.json, run.seconds)),
        ", ".join(f"{seconds / run.seconds:.2f}" for run in theirs),
        f"{ours['calibration_ratio']:.3f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", metavar="SET", help="without any, the four real sets")
    parser.add_argument("--variants", action="store_true", help="the logs of other shapes")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder for the models, as latency.py needs")
    options = parser.parse_args()
    names = options.sets or (sets.VARIANTS if options.variants else sets.REAL)
    print(f"{processor()}, {options.threads} threads. Test AUC / log loss.\n")
    header = ["set", "deepcross", "s", "CatBoost", "s", "LightGBM", "s"]
    header += ["our time / theirs", "predicted / observed"]
    with tempfile.TemporaryDirectory() as scratch:
        table(header, (compared(name, options, Path(scratch)) for name in names))


if __name__ == "__main__":
    main()
