"""Ranking `feed`'s videos for a user, against the last release and CatBoost, on one thread.

    python benchmarks/ranking.py [training|python|http|catalogue]... [--keep DIR] [--rows N]

training   training with --join, against training on the joined file
python     Model.rank for one user and 500 videos, against the release's predict and CatBoost
http       POST /rank with keys alone, against the release's /predict; and one row's /predict
catalogue  `rank` for 1,000 users over all videos, against the network's matrix products alone

Contenders have their own processes and take turns, so that a busy moment falls on all of them.
Every call has another user and other videos. Models in DIR are used again.
"""

import argparse
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
from harness import command, data_folder, processor, table
from peers.environments import ROOT, python_of

RELEASE, LABEL = "fd2764e", "is_click"
CANDIDATES, TREES, TURN = 500, 400, 20
MOMENT = {"time_ms": 1_651_900_000_000, "tab": 1}
TABLES = {"user_id": "users.csv.gz", "video_id": "videos.csv.gz"}


def joins():
    return {key: str(data_folder("feed") / name) for key, name in TABLES.items()}


def flags():
    return [f"--join={key}={path}" for key, path in joins().items()]


def requests():
    """An endless run of a user's row and some videos' rows, the same in every process."""
    users, videos = map(pd.read_csv, joins().values())
    random = np.random.default_rng(0)
    while True:
        user = json.loads(users.iloc[random.integers(len(users))].to_json())
        yield MOMENT | user, videos.iloc[random.choice(len(videos), CANDIDATES, replace=False)]


def keys(context, videos):
    return {name: context[name] for name in (*MOMENT, "user_id")}, videos.video_id.tolist()


class Bench:
    """The files and models, each made when it is first asked for."""

    def __init__(self, folder, rows):
        self.folder = folder
        if not (folder / "joined.csv").exists():
            text = {"dtype": str, "keep_default_na": False}
            events = pd.read_csv(data_folder("feed") / "train.csv.gz", nrows=rows, **text)
            events = events[[*MOMENT, *TABLES, LABEL]]
            events.to_csv(folder / "events.csv", index=False)
            for path in joins().values():
                events = events.merge(pd.read_csv(path, **text), how="left")
            events.to_csv(folder / "joined.csv", index=False)

    def train(self, name):
        data = (
            [self.folder / "events.csv", *flags()]
            if name == "model"
            else [self.folder / "joined.csv"]
        )
        return command(
            "train", *data, "--label", LABEL, "--threads", 1, "--out", self.folder / name
        )

    def release(self):
        """The environment in which `deepcross` is the last release."""
        if not (source := self.folder / "source").exists():
            packed = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
            tarfile.open(fileobj=io.BytesIO(packed)).extractall(source, filter="data")  # noqa: SIM115
        return os.environ | {"PYTHONPATH": str(source / "src")}

    def __getitem__(self, name):
        path, joined = self.folder / name, self.folder / "joined.csv"
        if path.exists():
            return path
        if name == "model":
            self.train(name)
        elif name == "model.onnx":
            command("export", self["model"], "--out", path)
        elif name == "catboost":
            subprocess.run([booster(), __file__, "--fit", joined, path], check=True)
        else:
            train = [sys.executable, "-m", "deepcross", "train", joined, "--label", LABEL]
            subprocess.run(
                [*train, "--out", path], env=self.release(), check=True, capture_output=True
            )
        return path


def booster():
    """A Python that has CatBoost."""
    found = subprocess.run([sys.executable, "-c", "import catboost"], capture_output=True)
    return python_of("boosters") if found.returncode else sys.executable


def ids_of(rows):
    named = [name for name in rows if name.endswith("_id") or name == "tab"]
    return [*named, *rows.select_dtypes(exclude="number").columns.difference(named)]


def fit_catboost(joined, path):
    import catboost

    rows = pd.read_csv(joined)
    labels, ids = rows.pop(LABEL), ids_of(rows)
    model = catboost.CatBoostClassifier(TREES, allow_writing_files=False, verbose=False)
    model.fit(rows.fillna(dict.fromkeys(ids, "")), labels, cat_features=ids).save_model(path)


def scorer(contender, path):
    """A function of a request, which gives the call to be timed."""
    if contender == "catboost":
        import catboost

        model = catboost.CatBoostClassifier().load_model(path)
        names = model.feature_names_
        blanks = {names[at]: "" for at in model.get_cat_feature_indices()}

        def call(context, videos):
            rows = videos.assign(**context)[names].fillna(blanks).fillna(np.nan).infer_objects()
            return lambda: model.predict_proba(rows, thread_count=1)

        return call
    import deepcross

    if contender == "keys":
        model = deepcross.load(path, config={"data": {"join": joins()}})

        def call(*request):
            context, ids = keys(*request)
            return lambda: model.rank({"video_id": ids}, context=context)

        return call
    model = deepcross.load(path)
    method = model.predict if contender == "release" else model.rank
    return lambda context, videos: lambda: method(videos, context=context)


def work(contender, path):
    """Answer each line with the seconds of a turn's calls."""
    call, stream = scorer(contender, path), requests()
    for _ in sys.stdin:
        calls, seconds = [call(*next(stream)) for _ in range(TURN)], []
        for each in calls:
            started = time.perf_counter()
            each()
            seconds.append(time.perf_counter() - started)
        print(json.dumps(seconds), flush=True)


def in_turns(contenders, turns):
    """Each one's seconds, from functions that take a turn. The first turn only warms up."""
    seconds = {name: [] for name in contenders}
    for turn in range(turns + 1):
        for name, take in contenders.items():
            seconds[name] += take()[: TURN * bool(turn)]
    return seconds


def latencies(title, seconds, against):
    medians = {name: np.median(each) for name, each in seconds.items()}
    table(
        [title, "median, ms", "p99, ms", *(f"times as fast as {name}" for name in against)],
        (
            (
                name,
                *(f"{1000 * value:.2f}" for value in np.percentile(each, [50, 99])),
                *(f"{medians[other] / medians[name]:.1f}" for other in against),
            )
            for name, each in seconds.items()
        ),
    )
    return medians


def training(bench, options):
    runs = {"model": [], "joined": []}
    for name in [*runs] * options.repeats:
        runs[name].append(bench.train(name))
    table(
        ["training", "seconds", "peak MB"],
        (
            (title, f"{min(run.seconds for run in each):.1f}", f"{each[0].megabytes:,.0f}")
            for title, each in zip(
                ["with `--join`", "on the joined file"], runs.values(), strict=True
            )
        ),
    )


def python(bench, options):
    with ExitStack() as stack:

        def worker(contender, name, interpreter=sys.executable, env=None):
            arguments = [interpreter, "-W", "ignore", __file__, "--work", contender, bench[name]]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(arguments, env=env, **pipes))
            return lambda: (
                print(file=process.stdin, flush=True) or json.loads(process.stdout.readline())
            )

        contenders = {
            "the release": worker("release", "release", env=bench.release()),
            "CatBoost": worker("catboost", "catboost", booster()),
            "`rank`, keys": worker("keys", "model"),
            "`rank`, a frame of every column": worker("frame", "model"),
        }
        if options.onnx:
            contenders["`rank`, keys, ONNX file"] = worker("keys", "model.onnx")
        seconds = in_turns(contenders, options.turns)
    latencies(f"{CANDIDATES} videos in Python", seconds, ["the release", "CatBoost"])


@contextmanager
def server(model, *more, env=None):
    """Gives a function that sends a request, and gives its seconds and its answer."""
    serve = [sys.executable, "-m", "deepcross", "serve", model, "--port=0", "--threads=1", *more]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            port = next(
                filter(None, (re.search(r"http://.*:(\d+)", line) for line in process.stderr))
            )
            with closing(HTTPConnection("127.0.0.1", int(port[1]), timeout=60)) as connection:

                def ask(route, body=None):
                    started = time.perf_counter()
                    connection.request("POST" if body else "GET", route, body)
                    response = connection.getresponse()
                    answer, seconds = response.read(), time.perf_counter() - started
                    assert response.status == 200, answer
                    return seconds, json.loads(answer)

                yield ask, connection.close
        finally:
            process.terminate()


def http(bench, options):
    import deepcross

    def by_keys(*request):
        context, ids = keys(*request)
        return {"context": context, "rows": {"video_id": ids}}

    def joined(context, videos):
        return {"rows": [row | context for row in json.loads(videos.to_json(orient="records"))]}

    def one(context, videos):
        return joined(context, videos[:1])

    def turn(served, route, form=None):
        (ask, reconnect), stream = served, requests()

        def take():
            bodies = [form and json.dumps(form(*next(stream))).encode() for _ in range(TURN)]
            reconnect()  # The server closes a connection that waits through the others' turns.
            ask("/health")
            return [ask(route, body)[0] for body in bodies]

        return take

    def in_python(path):
        model, stream = deepcross.load(path), requests()

        def timed(rows):
            started = time.perf_counter()
            model.predict(rows)
            return time.perf_counter() - started

        return lambda: list(map(timed, [one(*next(stream))["rows"] for _ in range(TURN)]))

    with ExitStack() as stack:
        old = stack.enter_context(server(bench["release"], env=bench.release()))
        new, plain = (stack.enter_context(server(bench["model"], *more)) for more in (flags(), []))
        request = next(requests())
        ranked = new[0]("/rank", json.dumps(by_keys(*request) | {"top": CANDIDATES}))[1]
        expected = np.array(plain[0]("/predict", json.dumps(joined(*request)))[1]["probabilities"])
        difference = np.abs(expected[ranked["order"]] - ranked["scores"]).max()
        many = {
            "the release": turn(old, "/predict", joined),
            "`/rank`, keys": turn(new, "/rank", by_keys),
        }
        single = {
            "the release": turn(old, "/predict", one),
            "`/predict`": turn(plain, "/predict", one),
            "`/health`": turn(plain, "/health"),
            "`Model.predict`": in_python(bench["model"]),
        }
        if options.onnx:
            exported = stack.enter_context(server(bench["model.onnx"]))
            single["`/predict`, ONNX file"] = turn(exported, "/predict", one)
        latencies(f"{CANDIDATES} videos over HTTP", in_turns(many, options.turns), ["the release"])
        medians = latencies("one row", in_turns(single, options.turns), ["the release"])
    allowed = 2 * medians["`/health`"] + medians["`Model.predict`"]
    print(f"Twice an empty route, plus the model, is {1000 * allowed:.2f} ms.")
    print(f"/rank's scores differ from /predict's by at most {difference:.1g}.\n")


def catalogue(bench, options):
    import torch

    import deepcross

    modules = deepcross.load(bench["model"])._scorer.network.modules()
    layers = [layer.weight.detach().T for layer in modules if isinstance(layer, torch.nn.Linear)]
    inputs, videos = (
        [torch.rand(1024, len(w)) for w in layers],
        len(pd.read_csv(joins()["video_id"])),
    )

    def rows():
        for count in (options.users // 10, options.users):
            users = pd.DataFrame({"user_id": range(count), **MOMENT})
            users.to_csv(contexts := bench.folder / "contexts.csv", index=False)
            given = [contexts, "--candidates", joins()["video_id"], *flags(), "--threads", 1]
            kept = ["--keep=user_id", "--keep=video_id", "--out", bench.folder / "ranked.csv"]
            run, started = command("rank", bench["model"], *given, *kept), time.perf_counter()
            for _ in range(count * videos // 1024):
                list(map(torch.mm, inputs, layers))
            alone = time.perf_counter() - started
            ratio = f"{run.seconds / alone:.2f}"
            yield f"{count:,}", f"{run.seconds:.1f}", f"{alone:.1f}", ratio, f"{run.megabytes:,.0f}"

    header = ["the whole command, s", "matrix products alone, s", "ratio", "peak MB"]
    table([f"users, over {videos:,} videos", *header], rows())


def main():
    parts = {part.__name__: part for part in (training, python, http, catalogue)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--keep", type=Path, help="a folder for the files and the models")
    parser.add_argument("--rows", type=int, help="how many events to train on; without it, all")
    parser.add_argument("--turns", type=int, default=25, help=f"each has {TURN} calls")
    parser.add_argument("--repeats", type=int, default=2, help="of each training")
    parser.add_argument("--users", type=int, default=1000)
    parser.add_argument("--no-onnx", dest="onnx", action="store_false")
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--fit", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work or options.fit:
        return work(*options.work) if options.work else fit_catboost(*options.fit)
    os.environ["OMP_NUM_THREADS"] = "1"
    print(f"{processor()}, one thread, float32.\n")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        bench = Bench(folder.absolute(), options.rows)
        for name in options.parts or parts:
            parts[name](bench, options)


if __name__ == "__main__":
    main()
