"""Event features beside hand-made ones, on one thread.

    python benchmarks/behaviour.py [news|hotels|adwords|kuairand|scale]... [--seeds 3]

news, hotels       test MRR within a list: without events, with the log and its event table, and
                   with --group too; beside LightGBM on hand-made features (peers/hand_made.py)
adwords, kuairand  without events, and with the log as its own
scale              one and ten million unsorted events, of the same keys and days

Seconds are those of the whole command. The test rows see all the events before their own time.
"""

import argparse
import tempfile
import warnings
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from harness import command, data_folder, processor, python, spread, table
from peers.environments import python_of

import deepcross

PARTS = ("train", "valid", "test")
LISTS = {
    "news": ("impression_id", "reads", "time", "article_id"),
    "hotels": ("list_id", "actions", "timestamp", "item_id"),
}
"""Each set's list id, event table, time and item."""
OWN = {
    "adwords": ["clicks", "--set", "data.impressions=impressions", "--set", "data.bad_rows=skip"],
    "kuairand": ["is_click"],
}


def runs(name, flags, events, seeds, scratch):
    """For each seed: the seconds of training, and the model with its events."""
    train, valid, _ = (data_folder(name) / f"{part}.csv.gz" for part in PARTS)
    given = [f"--events={key}={file}" for key, files in events.items() for file in files]
    for seed in range(seeds):
        options = ["--valid", valid, "--seed", seed, "--threads", 1, "--out", scratch / "model"]
        run = command("train", train, "--label", *flags, *given, *options)
        yield run.seconds, deepcross.load(scratch / "model", config={"data": {"events": events}})


def own_past(name):
    return {"log": [data_folder(name) / f"{part}.csv.gz" for part in PARTS]}


def mrr(rows, group, scores):
    """Over the lists with a click. Ties are broken at random."""
    rows = rows.assign(score=scores).sample(frac=1, random_state=0)
    ranks = rows.groupby(group).score.rank(ascending=False, method="first")
    return (1 / ranks[rows.click > 0].groupby(rows[group]).min()).mean()


def lists(name, seeds, scratch):
    (group, other, time, item), folder = LISTS[name], data_folder(name)
    test, events = folder / "test.csv.gz", own_past(name) | {other: [folder / f"{other}.csv.gz"]}
    rows = pd.read_csv(test)

    def row(title, found):
        seconds, scores = zip(*found, strict=True)
        ratio = fmean(each.mean() / rows.click.mean() for each in scores)
        measured = spread([mrr(rows, group, each) for each in scores])
        return name, title, measured, f"{ratio:.3f}", f"{fmean(seconds):.1f}"

    for title, flags, given in (
        ("no events", [], {}),
        ("events", [], events),
        ("events and `--group`", ["--group", group], events),
    ):
        trained = runs(name, ["click", *flags], given, seeds, scratch)
        yield row(title, [(seconds, model.predict(test)) for seconds, model in trained])
    script, out = Path(__file__).with_name("peers") / "hand_made.py", scratch / "scores.npy"
    for title, flags in (("hand-made features", []), ("those and their ranks", ["--ranks"])):
        arguments = [folder, other, group, time, item, out, *flags]
        run = python(script, *arguments, interpreter=python_of("boosters"))
        yield row(f"LightGBM, {title}", [(run.seconds, np.load(out))])


def own(name, seeds, scratch):
    for title, events in (("no events", {}), ("its own past", own_past(name))):
        trained = runs(name, OWN[name], events, seeds, scratch)
        test = data_folder(name) / "test.csv.gz"
        seconds, found = zip(*((s, model.evaluate(test)) for s, model in trained), strict=True)
        keys = ("auc", "normalized_entropy", "calibration_ratio")
        yield (
            name,
            title,
            *(spread([f[key] for f in found]) for key in keys),
            f"{fmean(seconds):.1f}",
        )


def scale(scratch):
    """A user who has viewed the row's item in the last minutes clicks it more."""
    random, rows, start, days = np.random.default_rng(0), 100_000, 1_700_000_000, 30

    def drawn(count):
        ids = {
            "user_id": random.integers(1000, size=count),
            "item_id": random.integers(200, size=count),
        }
        return pd.DataFrame({**ids, "time": start + random.integers(days * 86_400, size=count)})

    log = drawn(rows).sort_values("time")
    viewed = random.random(rows) < 0.3
    log.assign(click=(random.random(rows) < 0.05 + 0.3 * viewed).astype(int)).to_parquet(
        scratch / "log.parquet"
    )
    recent = log[viewed].assign(time=lambda views: views.time - random.integers(1, 600, len(views)))
    for count in (1_000_000, 10_000_000):
        pd.concat([recent, drawn(count - len(recent))]).to_parquet(scratch / "views.parquet")
        given = [scratch / "log.parquet", f"--events=views={scratch}/views.parquet", "--threads", 1]
        trained = command("train", *given, "--label", "click", "--out", scratch / "model", "--json")
        scored = command("predict", scratch / "model", *given, "--out", scratch / "scores.csv")
        each = (f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB" for run in (trained, scored))
        yield f"{count:,}", *each


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=[*LISTS, *OWN, "scale"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print(f"{processor()}\n")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for rows, names, header in (
            (lists, LISTS, ["MRR", "predicted / observed"]),
            (own, OWN, ["AUC", "normalized entropy", "predicted / observed"]),
        ):
            if chosen := [name for name in names if name in options.parts]:
                found = (row for name in chosen for row in rows(name, options.seeds, Path(folder)))
                table(["set", "model", *header, "seconds"], found)
        if "scale" in options.parts:
            table(["events", "train", "predict"], scale(Path(folder)))


if __name__ == "__main__":
    main()
