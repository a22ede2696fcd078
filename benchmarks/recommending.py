"""Recommending from purchases alone: accuracy, speed and scale.

    python benchmarks/recommending.py accuracy [beauty] [shop] [movielens] [news] [--seeds 3]
    python benchmarks/recommending.py speed [--requests 1000]
    python benchmarks/recommending.py scale [--items 100000 1000000] [--requests 1000]

All methods train on the training and validation files, and give each user of the test file ten
items of the whole catalogue. With `--valid` they train on the first and are judged on the second,
which is how all settings were chosen. The metrics are worked out here, from the lists alone.
`movielens` is its liked films. `news` has no such files: its last day is the test, each read has
its own list at its own time, and the earlier reads of that day are among the events.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
from harness import command, data_folder, processor, python, spread, table
from peers.environments import python_of
from scipy import linalg, sparse

import deepcross

TOP, USER, ITEM = 10, "user_id", "item_id"
GAINS = 1 / np.log2(np.arange(TOP) + 2)
EASE = {"beauty": (300, 0.7), "shop": (300, 0.98), "movielens": (300, 1.0)}
"""The penalty, and what is left of an event after each later one."""
ALS = {"beauty": (128, 30, 40), "shop": (128, 50, 5), "movielens": (16, 10, 2)}
"""The factors, the regularization and alpha."""


def read(name, *parts):
    files = (data_folder(name) / f"{part}.csv.gz" for part in parts)
    rows = pd.concat((pd.read_csv(file, dtype=str) for file in files), ignore_index=True)
    if name == "movielens":
        return rows[rows["liked"] == "1"].rename(columns={"movie_id": ITEM})
    return rows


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
        found, counts = {}, self.binary.getnnz(axis=0)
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
    return lambda rows: matrix.binary.getnnz(axis=0).astype(float)


def ease(matrix, name, seed):
    """Steck's closed form in float32, with a user's recent items weighted more."""
    (penalty, recency), gram = EASE[name], (matrix.binary.T @ matrix.binary).toarray()
    gram[np.diag_indices_from(gram)] += penalty
    weights = linalg.inv(gram, overwrite_a=True, check_finite=False)
    weights /= -np.diag(weights)
    np.fill_diagonal(weights, 0)
    later = matrix.log.groupby(USER).cumcount(ascending=False).to_numpy()
    recent = matrix.weighted(recency**later)
    return lambda rows: recent[rows] @ weights


def als(matrix, name, seed):
    script = Path(__file__).with_name("peers") / "als.py"
    with tempfile.TemporaryDirectory() as scratch:
        given, out = Path(scratch, "matrix.npz"), Path(scratch, "factors.npz")
        sparse.save_npz(given, matrix.binary)
        python(script, given, out, *ALS[name], seed, interpreter=python_of("implicit"))
        with np.load(out) as factors:
            users, items = factors["users"], factors["items"]
    return lambda rows: users[rows] @ items.T


def trained(name, parts, seed=0, out=None):
    folder = data_folder(name)
    log, items = [folder / f"{part}.csv.gz" for part in parts], folder / "items.csv.gz"
    if name == "movielens":
        rows = read(name, *parts)
        log, items = rows[[USER, ITEM]], rows[[ITEM, "title", "genres"]].drop_duplicates()
    config = {"data": {"join": {ITEM: items}}, "training": {"seed": seed}}
    return deepcross.train(log, user=USER, item=ITEM, config=config, out=out)


def lists_of(found, key=USER):
    return found.to_pandas().groupby(key)[found.column_names[-3]].agg(list).to_dict()


def accuracy_of(name, given):
    *parts, last = ["train", "valid"] if given.valid else ["train", "valid", "test"]
    log, wanted = read(name, *parts), sets_of(read(name, last))
    matrix, own, users = Matrix(log), sets_of(log), list(wanted)
    tasks = {False: {user: items - own.get(user, set()) for user, items in wanted.items()}}
    tasks |= {True: wanted} if name == "shop" else {}

    def ours(seed):
        model = trained(name, parts, seed)
        return lambda repeats: lists_of(model.recommend({USER: users}, repeats=repeats))

    def peer(fit):
        def fitted(seed):
            scorer = fit(matrix, name, seed)
            return lambda repeats: matrix.lists(scorer, users, repeats)

        return fitted

    methods = {"popular": peer(popular), "EASE": peer(ease), "ALS": peer(als), "deepcross": ours}
    for method in given.methods:
        results, seconds, fit = {repeats: [] for repeats in tasks}, [], methods[method]
        for seed in range(given.seeds if method in ("ALS", "deepcross") else 1):
            started, lists = time.perf_counter(), fit(seed)
            seconds.append(time.perf_counter() - started)
            for repeats, truth in tasks.items():
                results[repeats].append(judged(lists(repeats), truth))
        for repeats, each in results.items():
            task = f"{name}, {'with repeats' if repeats else 'new items'}"
            yield task, method, *map(spread, np.transpose(each).tolist()), spread(seconds, 0)


def accuracy_of_news(given):
    reads = pd.read_csv(data_folder("news") / "reads.csv.gz").rename(columns={"article_id": ITEM})
    reads[ITEM], times = reads[ITEM].astype(str), pd.to_datetime(reads["time"])
    end = times.max() - pd.Timedelta(days=int(given.valid))
    reads, times = reads[times <= end], times[times <= end]
    later = times > end - pd.Timedelta("1D")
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
    for seed in range(given.seeds):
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
    sets = given.sets or ["beauty", "shop"]
    parts = (accuracy_of_news(given) if n == "news" else accuracy_of(n, given) for n in sets)
    header = ["set", "method", f"Recall at {TOP}", f"NDCG at {TOP}", "seconds to train"]
    table(header, (row for part in parts for row in part))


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


def speed(given):
    """On `beauty`. Training runs from the files to a model, with the kernels compiled before.

    `/rank` gets a click model of the same ids and table, with negatives drawn at random.
    """
    folder, random, parts = data_folder("beauty"), np.random.default_rng(0), ["train", "valid"]
    log, join = read("beauty", "train"), f"--join={ITEM}={folder / 'items.csv.gz'}"
    users, items = random.choice(log[USER].unique(), given.requests), log[ITEM].unique()
    drawn = log.assign(**{ITEM: random.choice(items, len(log))}, click=0)
    clicks = pd.concat([log.assign(click=1), drawn]).sample(50_000, random_state=0)
    config = {"data": {"join": {ITEM: folder / "items.csv.gz"}}, "training": {"epochs": 1}}
    with tempfile.TemporaryDirectory() as scratch:
        model, ranker = Path(scratch, "model"), Path(scratch, "ranker")
        deepcross.train(clicks, label="click", config=config, out=ranker)
        deepcross.train(log[:10_000], user=USER, item=ITEM, config=config)

        started = time.perf_counter()
        ease(Matrix(read("beauty", *parts)), "beauty", 0)
        alone, started = time.perf_counter() - started, time.perf_counter()
        trained("beauty", parts, out=model)
        rows = [("training, seconds", "EASE alone", alone, time.perf_counter() - started)]

        with server(ranker, join) as median:
            lists = ([{ITEM: item} for item in random.choice(items, 500)] for _ in users)
            bodies = [{"context": {USER: u}, "rows": r} for u, r in zip(users, lists, strict=True)]
            rank = median("/rank", bodies)
        events = [f"--events=log={folder / part}.csv.gz" for part in parts]
        with server(model, join, *events) as median:
            ours = median("/recommend", [{"context": {USER: user}} for user in users])
        rows.append(("/recommend, ms", "/rank of 500", rank, ours))
    table(
        ["measure", "beside", "which takes", "deepcross", "times"],
        ((*names, f"{a:.2f}", f"{b:.2f}", f"{b / a:.2f}") for *names, a, b in rows),
    )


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
        first = None
        for items in given.items:
            with tempfile.TemporaryDirectory() as scratch:
                synthetic(items, folder := Path(scratch))
                log, join = folder / "log.parquet", f"--join={ITEM}={folder / 'items.parquet'}"
                flags = "--user", USER, "--item", ITEM, join, "--out", folder / "model", "--json"
                run = command("train", log, *flags)
                users = np.random.default_rng(0).integers(items, size=given.requests).tolist()
                with server(folder / "model", join, f"--events=log={log}") as median:
                    ms = median("/recommend", [{"context": {USER: user}} for user in users])
            valid, first = run.json["valid"], first or (run.seconds, ms)
            seconds = f"{run.seconds:.0f} ({run.seconds / first[0]:.1f}x)"
            latency = f"{ms:.2f} ({ms / first[1]:.1f}x)"
            quality = f"{valid['ndcg']:.4f}", f"{valid['trending']['ndcg']:.4f}"
            yield f"{items:,}", seconds, f"{run.megabytes:,.0f}", latency, *quality

    table(["items", "training, seconds", "peak MB", "/recommend, ms", "NDCG", "trending"], rows())


PARTS = {"accuracy": accuracy, "speed": speed, "scale": scale}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--valid", action="store_true")
    parser.add_argument("--methods", nargs="+", default=["popular", "EASE", "ALS", "deepcross"])
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--items", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    print(processor(), end="\n\n")
    PARTS[arguments.part](arguments)
