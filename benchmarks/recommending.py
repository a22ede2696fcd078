"""Recommending from purchases alone: accuracy, training time, latency and scale.

    python benchmarks/recommending.py accuracy [beauty] [shop] [news] [--seeds 3] [--no-peers]
    python benchmarks/recommending.py time
    python benchmarks/recommending.py latency [--model FOLDER] [--requests 500]
    python benchmarks/recommending.py scale [--items 100000 1000000] [--requests 300]

Each part runs by itself. All methods train on the training and validation files, and give each
user of the test file ten items of the whole catalogue. The metrics are worked out here, from the
lists alone. The peers' settings are the best of a few on the validation file, and ALS needs
`pip install implicit`. `news` has no such files: its last day is the test, each read has its own
list at its own time, and the earlier reads of that day are among the events.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
from harness import command, data_folder, spread, table
from scipy import linalg, sparse

import deepcross

TOP, USER, ITEM = 10, "user_id", "item_id"
GAINS = 1 / np.log2(np.arange(TOP) + 2)
PENALTY, RECENCY = 300.0, {"beauty": 0.7, "shop": 0.98}


def read(name, *parts):
    files = (data_folder(name) / f"{part}.csv.gz" for part in parts)
    return pd.concat((pd.read_csv(file, dtype=str) for file in files), ignore_index=True)


def sets_of(rows, key=USER):
    return rows.groupby(key)[ITEM].agg(set).to_dict()


def judged(lists, wanted):
    """Mean Recall and NDCG. A key with nothing wanted does not count."""
    each = []
    for key, items in wanted.items():
        if items:
            hits = np.array([item in items for item in lists[key]])
            each.append((hits.sum() / len(items), hits @ GAINS / GAINS[: len(items)].sum()))
    return np.mean(each, axis=0)


class Matrix:
    """A log as [users, items]. The last row is for a user with no event."""

    def __init__(self, log):
        (self.rows, users), (self.columns, self.items) = map(pd.factorize, (log[USER], log[ITEM]))
        self.log, self.users = log, pd.Index(users)
        self.binary = self.weighted(np.ones(len(log))).sign()

    def weighted(self, values):
        shape = len(self.users) + 1, len(self.items)
        return sparse.csr_matrix((values, (self.rows, self.columns)), shape, np.float32)

    def lists(self, scorer, users, repeats):
        found, counts = {}, np.bincount(self.columns)
        for some in np.array_split(np.array(users), len(users) // 2000 + 1):
            rows = self.users.get_indexer(some)
            scores = np.where((rows < 0)[:, None], counts, scorer(rows))
            if not repeats:
                scores[self.binary[rows].nonzero()] = -np.inf
            best = np.argpartition(-scores, TOP, axis=1)[:, :TOP]
            order = np.argsort(-np.take_along_axis(scores, best, 1), axis=1)
            items = np.asarray(self.items)[np.take_along_axis(best, order, 1)]
            found |= zip(some, items, strict=True)
        return found


def popular(matrix, name, seed):
    return lambda rows: np.bincount(matrix.columns).astype(float)


def ease(matrix, name, seed):
    """Steck's closed form in float32, with a user's recent items weighted more."""
    gram = (matrix.binary.T @ matrix.binary).toarray()
    gram[np.diag_indices_from(gram)] += PENALTY
    weights = linalg.inv(gram, overwrite_a=True, check_finite=False)
    weights /= -np.diag(weights)
    np.fill_diagonal(weights, 0)
    later = matrix.log.groupby(USER).cumcount(ascending=False).to_numpy()
    recent = matrix.weighted(RECENCY[name] ** later)
    return lambda rows: recent[rows] @ weights


def als(matrix, name, seed):
    from implicit.als import AlternatingLeastSquares

    with warnings.catch_warnings(action="ignore"):
        model = AlternatingLeastSquares(128, 0.1, 10, iterations=10, random_state=seed)
        model.fit(matrix.binary, show_progress=False)
    return lambda rows: model.user_factors[rows] @ model.item_factors.T


def trained(name, seed, out=None):
    folder = data_folder(name)
    config = {"data": {"join": {ITEM: folder / "items.csv.gz"}}, "training": {"seed": seed}}
    files = [folder / f"{part}.csv.gz" for part in ("train", "valid")]
    return deepcross.train(files, user=USER, item=ITEM, config=config, out=out)


def lists_of(found, key=USER):
    return found.to_pandas().groupby(key)[found.column_names[-3]].agg(list).to_dict()


def accuracy_of(name, seeds, peers):
    log, wanted = read(name, "train", "valid"), sets_of(read(name, "test"))
    matrix, own, users = Matrix(log), sets_of(log), list(wanted)
    tasks = {False: {user: items - own.get(user, set()) for user, items in wanted.items()}}
    tasks |= {True: wanted} if name == "shop" else {}

    def ours(seed):
        model = trained(name, seed)
        return lambda repeats: lists_of(model.recommend({USER: users}, repeats=repeats))

    def peer(fit):
        def fitted(seed):
            scorer = fit(matrix, name, seed)
            return lambda repeats: matrix.lists(scorer, users, repeats)

        return fitted

    methods = {"popular": (peer(popular), 1), "deepcross": (ours, seeds)}
    methods |= {"EASE": (peer(ease), 1), "ALS": (peer(als), 1)} if peers else {}
    for method, (fit, count) in methods.items():
        results, seconds = {repeats: [] for repeats in tasks}, []
        for seed in range(count):
            started, lists = time.perf_counter(), fit(seed)
            seconds.append(time.perf_counter() - started)
            for repeats, truth in tasks.items():
                results[repeats].append(judged(lists(repeats), truth))
        for repeats, each in results.items():
            task = f"{name}, {'with repeats' if repeats else 'new items'}"
            yield task, method, *map(spread, np.transpose(each).tolist()), spread(seconds, 0)


def accuracy_of_news(seeds):
    reads = pd.read_csv(data_folder("news") / "reads.csv.gz").rename(columns={"article_id": ITEM})
    reads[ITEM], times = reads[ITEM].astype(str), pd.to_datetime(reads["time"])
    later = times > times.max() - pd.Timedelta("1D")
    test = reads[later & ~reads.duplicated([USER, ITEM])].sample(4000, random_state=0)
    test = test.assign(read=range(len(test)))
    wanted, results, seconds = sets_of(test, "read"), [], []
    for window in ("1h", "7D"):
        lists = {}
        for row, moment in zip(test.itertuples(), times[test.index], strict=True):
            start, stop = times.searchsorted([moment - pd.Timedelta(window), moment])
            own = reads[ITEM][:stop][reads[USER].to_numpy()[:stop] == row.user_id]
            counts = reads[ITEM][start:stop].value_counts().drop(own, errors="ignore")
            lists[row.read] = [*counts.index[:TOP], *[""] * TOP][:TOP]
        yield "news", f"most read in {window}", *(f"{x:.4f}" for x in judged(lists, wanted)), 0
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            started, config = time.perf_counter(), {"training": {"seed": seed}}
            out = Path(folder, "model")
            deepcross.train(reads[~later], user=USER, item=ITEM, config=config, out=out)
            seconds.append(time.perf_counter() - started)
            model = deepcross.load(out, config={"data": {"events": {"log": reads}}})
        found = model.recommend(test[[USER, "time", "read"]], repeats=False, keep=["read"])
        results.append(judged(lists_of(found, "read"), wanted))
    yield "news", "deepcross", *map(spread, np.transpose(results).tolist()), spread(seconds, 0)


def accuracy(given):
    def rows():
        for name in given.sets or ["beauty", "shop"]:
            if name == "news":
                yield from accuracy_of_news(given.seeds)
            else:
                yield from accuracy_of(name, given.seeds, not given.no_peers)

    table(["set", "method", f"Recall at {TOP}", f"NDCG at {TOP}", "seconds to train"], rows())


def training_time(given):
    """From the files to a model, both in this process, with the libraries already imported."""
    import torch  # noqa: F401

    started = time.perf_counter()
    ease(Matrix(read("beauty", "train", "valid")), "beauty", 0)
    alone, started = time.perf_counter() - started, time.perf_counter()
    trained("beauty", 0, given.model)
    ours = time.perf_counter() - started
    header = ["EASE alone, seconds", "deepcross, seconds", "times"]
    table(header, [(f"{alone:.1f}", f"{ours:.1f}", f"{ours / alone:.2f}")])


@contextmanager
def server(model, *flags):
    """Gives a function that posts bodies to a route, and gives the median milliseconds."""
    words = [sys.executable, "-m", "deepcross", "serve", model, "--port", "0", "--threads", "1"]
    with subprocess.Popen([*map(str, [*words, *flags])], stderr=subprocess.PIPE) as process:
        try:
            line = process.stderr.readline().decode()
            if "http://" not in line:
                sys.exit(line + process.stderr.read().decode())
            with closing(HTTPConnection("127.0.0.1", int(line.rpartition(":")[2]))) as connection:

                def median(route, bodies):
                    seconds = []
                    for body in map(json.dumps, bodies):
                        started = time.perf_counter()
                        connection.request("POST", route, body)
                        answer = connection.getresponse()
                        text = answer.read()
                        seconds.append(time.perf_counter() - started)
                        if answer.status != 200:
                            sys.exit(text.decode())
                    return 1000 * np.median(seconds[len(seconds) // 10 :])

                yield median
        finally:
            process.terminate()


def latency(given):
    """`/rank` gets a click model of the same ids and table, with negatives drawn at random."""
    folder, random = data_folder("beauty"), np.random.default_rng(0)
    log, join = read("beauty", "train"), f"{ITEM}={folder / 'items.csv.gz'}"
    users, items = random.choice(log[USER].unique(), given.requests), log[ITEM].unique()
    drawn = log.assign(**{ITEM: random.choice(items, len(log))}, click=0)
    with tempfile.TemporaryDirectory() as scratch:
        model, ranker = given.model or Path(scratch, "model"), Path(scratch, "ranker")
        if not Path(model).exists():
            trained("beauty", 0, model)
        config = {"data": {"join": {ITEM: folder / "items.csv.gz"}}, "training": {"epochs": 1}}
        clicks = pd.concat([log.assign(click=1), drawn]).sample(50_000, random_state=0)
        deepcross.train(clicks, label="click", config=config, out=ranker)
        with server(ranker, "--join", join) as median:
            lists = ([{ITEM: item} for item in random.choice(items, 500)] for _ in users)
            bodies = [{"context": {USER: u}, "rows": r} for u, r in zip(users, lists, strict=True)]
            rank = median("/rank", bodies)
        events = [f"--events=log={folder / part}.csv.gz" for part in ("train", "valid")]
        with server(model, "--join", join, *events) as median:
            ours = median("/recommend", [{"context": {USER: user}} for user in users])
    header = ["/rank of 500, ms", "/recommend, ms", "times"]
    table(header, [(f"{rank:.2f}", f"{ours:.2f}", f"{ours / rank:.2f}")])


def synthetic(items, folder):
    """Ten events an item and a user, over 100 days. Users stay mostly within a shelf of 50."""
    random, events = np.random.default_rng(0), 10 * items
    users, shelves = random.integers(items, size=events), items // 50
    homes = (shelves * random.random(items) ** 2).astype(int)
    shelf = np.where(
        random.random(events) < 0.8, homes[users], random.integers(shelves, size=events)
    )
    chosen = 50 * shelf + (50 * random.random(events) ** 2).astype(int)
    times = 1_700_000_000 + np.sort(random.integers(100 * 86_400, size=events))
    pd.DataFrame({"time": times, USER: users, ITEM: chosen}).to_parquet(folder / "log.parquet")
    brands = pd.Series(random.integers(500, size=items)).astype(str)
    tags = "shelf" + pd.Series(np.arange(items) // 50).astype(str) + "|brand" + brands
    pd.DataFrame({ITEM: range(items), "tags": tags}).to_parquet(folder / "items.parquet")


def scale(given):
    def rows():
        for items in given.items:
            with tempfile.TemporaryDirectory() as scratch:
                synthetic(items, folder := Path(scratch))
                log, join = folder / "log.parquet", f"--join={ITEM}={folder / 'items.parquet'}"
                flags = "--user", USER, "--item", ITEM, join, "--out", folder / "model", "--json"
                run = command("train", log, *flags)
                users = np.random.default_rng(0).integers(items, size=given.requests).tolist()
                with server(folder / "model", join, f"--events=log={log}") as median:
                    ms = median("/recommend", [{"context": {USER: user}} for user in users])
            valid = run.json["valid"]
            quality = f"{valid['ndcg']:.4f}", f"{valid['trending']['ndcg']:.4f}"
            yield f"{items:,}", f"{run.seconds:.0f}", f"{run.megabytes:,.0f}", f"{ms:.2f}", *quality

    table(["items", "training, seconds", "peak MB", "/recommend, ms", "NDCG", "trending"], rows())


PARTS = {"accuracy": accuracy, "time": training_time, "latency": latency, "scale": scale}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--model", help="Where `time` saves its model, and `latency` finds it.")
    parser.add_argument("--requests", type=int, default=500)
    parser.add_argument("--items", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    PARTS[arguments.part](arguments)
