"""Matches, several outcomes and time, beside what people build by hand for each.

    python benchmarks/jobs.py [matches|planted|outcomes|reports]... [--seeds 3]

deepcross gets the labels and the validation file. Each training has one thread, and as many run at
once as there are CPUs. Figures are those of the test file, as the mean and half the range of seeds.
"""

import argparse
import os
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import planted
import sets
from harness import processor, python, spread, table
from peers.environments import python_of
from sklearn.metrics import roc_auc_score

import deepcross

TEXTS = {"qbqtc": ("query", "title"), "homedepot": ("search_term", "product_title")}
POOL = ThreadPoolExecutor(os.cpu_count())


def ours(data, scratch, seeds, *flags):
    """Starts the trainings. Each gives its run and its figures."""
    outs = [Path(tempfile.mkdtemp(dir=scratch), "model") for _ in range(seeds)]
    return [
        POOL.submit(data.trained, out, "--threads", 1, "--seed", seed, *flags)
        for seed, out in enumerate(outs)
    ]


def theirs(*arguments):
    script = Path(__file__).with_name("peers") / "by_hand.py"
    return POOL.submit(python, script, *arguments, interpreter=python_of("boosters"))


def figure(runs, key, outcome=None, digits=4):
    each = [run.result()[1] for run in runs]
    return spread([(f["outcomes"][outcome] if outcome else f)[key] for f in each], digits)


def seconds(runs):
    return round(fmean(run.result()[0].seconds for run in runs))


def matches(seeds, scratch):
    rows = []
    for name, columns in TEXTS.items():
        data = sets.real(name)
        runs, peer = ours(data, scratch, seeds), theirs("overlap", data.folder, *columns)
        without = ours(data, scratch, 1, "--set", "model.matches=[]")
        hand = peer.result().json
        figures = figure(runs, "auc"), figure(runs, "log_loss"), seconds(runs)
        by_hand = f"{hand['auc']:.4f} / {hand['log_loss']:.4f}"
        rows.append((name, *figures, figure(without, "auc"), by_hand))
    table(["set", "AUC", "log loss", "s", "AUC without matches", "18 overlaps and LightGBM"], rows)


def planted_logs(_, scratch):
    def row(name):
        log = planted.planted(name, 40_000)
        truth, test = log.pop(planted.TRUTH)[30_000:], log[30_000:]
        aucs, speeds = [roc_auc_score(test.click, truth)], []
        for listed in (None, []):
            config = {"model": {"matches": listed}}
            model = deepcross.train(log[:30_000], label="click", config=config)
            aucs.append(roc_auc_score(test.click, model.predict(test)))
            started = time.perf_counter()
            model.predict(test)
            speeds.append(time.perf_counter() - started)
        return name, *(f"{auc:.3f}" for auc in aucs), f"{speeds[1] / speeds[0]:.2f}"

    header = ["planted match", "true AUC", "deepcross", "without matches", "share of its speed"]
    table(header, map(row, planted.LOGS))


def outcomes(seeds, scratch):
    data, peers, alone = sets.real("feed"), {}, {}
    together = ours(data, scratch, seeds)
    for name, kind in sets.FEED.items():
        others = [other for other in sets.FEED if other != name]
        ignored = " ".join(f"features.{other}.kind=ignore" for other in others)
        single = replace(data, label=name, settings=f"{sets.JOINS} {ignored}")
        alone[name] = ours(single, scratch, seeds) if kind == "binary" else None
        peers[name] = theirs("feed", data.folder, name, *others)

    def row(name):
        key, digits = ("auc", 4) if alone[name] else ("rmse", 0)
        single = (figure(alone[name], key), seconds(alone[name])) if alone[name] else ("", "")
        ratio, peer = figure(together, "calibration_ratio", name, 3), peers[name].result()
        peer = f"{peer.json[key]:.{digits}f}", round(peer.seconds)
        return f"`{name}`", figure(together, key, name, digits), ratio, *single, *peer

    header = ["AUC, or RMSE", "together", "predicted / observed", "alone", "s", "CatBoost", "s"]
    table(header, map(row, sets.FEED))
    print(f"All five together take {seconds(together)} s.\n")


def reports(seeds, scratch):
    variants = [
        ("upworthy", "the defaults"),
        ("adwords", "the defaults"),
        ("adwords", "training.learn_valid=true"),
        ("adwords", "model.half_life=never"),
    ]
    peer = theirs("headline", sets.real("upworthy").folder)
    runs = [
        ours(sets.real(name), scratch, seeds, *(["--set", setting] if "=" in setting else []))
        for name, setting in variants
    ]
    rows = (
        (*variant, figure(each, "normalized_entropy"), figure(each, "calibration_ratio", digits=3))
        for variant, each in zip(variants, runs, strict=True)
    )
    table(["set", "settings", "normalized entropy", "predicted / observed"], rows)
    print(f"TF-IDF and LightGBM on upworthy: {peer.result().json['normalized_entropy']:.4f}\n")


def main():
    jobs = {"matches": matches, "planted": planted_logs, "outcomes": outcomes, "reports": reports}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(jobs))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{processor()}\n")
    for name in options.jobs or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[name](options.seeds, Path(scratch))


if __name__ == "__main__":
    main()
