"""The server while its model is replaced, behind large requests, and when it is stopped.

    python benchmarks/pressure.py [reload|queue|stop]...

reload  ten reloads under sixteen clients: by saving over the folder, and by changing a link
queue   one-row requests behind six of 8 MB
stop    SIGTERM with more work queued than the server has time for

The models are trained on a made-up log, and served on loopback with one thread. The exit status is
1 if any answer is wrong.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import numpy as np
from harness import processor, table

import deepcross
from deepcross.data.synthetic import TRUTH, ad_log

CLIENTS, RELOADS, LARGE_ROWS = 16, 10, 10_000


def made_up(rows, words, seed):
    random, log = np.random.default_rng(seed), ad_log(rows, seed).drop_columns(TRUTH)
    titles = np.char.add("word", random.integers(1000, size=(rows, words)).astype(str))
    log = log.append_column("title", [list(map(" ".join, titles))])
    return json.loads(json.dumps(log.to_pylist(), default=str))


@contextmanager
def server(model, *flags):
    """Gives its process, and a function that posts a body and gives the status and the JSON."""
    command = [sys.executable, "-m", "deepcross", "serve", model, "--port", "0", "--threads", "1"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as process:

        def post(body):
            try:
                with closing(HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
                    connection.request("POST", "/predict", body)
                    answer = connection.getresponse()
                    return answer.status, json.loads(answer.read())
            except (OSError, HTTPException, ValueError):
                return "no JSON answer", None

        try:
            found = (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in process.stderr)
            port = int(next(filter(None, found))[1])
            yield process, post
        finally:
            process.kill()


def reload(models, folder):
    rows, done = made_up(CLIENTS, 8, 2), threading.Event()
    expected = {model.model_id: model.predict(rows) for model in models}
    link, places = folder / "current", [folder / "even", folder / "odd"]

    def client(row):
        verdicts = Counter()
        while not done.is_set():
            status, answer = post(json.dumps({"rows": [rows[row]]}))
            if status != 200:
                verdicts["failed"] += 1
                continue
            gap = abs(answer["probabilities"][0] - expected[answer["model_id"]][row])
            verdicts["right" if gap <= 1e-5 else "wrong"] += 1
        return verdicts

    def replace(turn):
        started, model, place = time.perf_counter(), models[turn % 2], places[turn // 2 % 2]
        model.save(place)
        if turn % 2 == 0:
            link.with_name("next").symlink_to(place)
            link.with_name("next").replace(link)
        if not process.stderr.readline().startswith(f"serving {model.model_id}"):
            sys.exit("A model was not taken up.")
        seconds = time.perf_counter() - started
        time.sleep(0.5)
        return seconds

    models[0].save(places[0])
    link.symlink_to(places[0])
    with server(link, "--reload") as (process, post), ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, row) for row in range(CLIENTS)]
        try:
            seconds = [replace(turn) for turn in range(1, RELOADS + 1)]
        finally:
            done.set()
        verdicts = sum((each.result() for each in clients), Counter())
    counts = [verdicts[kind] for kind in ("right", "wrong", "failed")]
    header = ["reloads", "right answers", "wrong", "failed", "seconds from saving to serving"]
    table(header, [[RELOADS, *counts, f"{statistics.median(seconds):.1f}"]])
    return not any(counts[1:])


def large_body():
    return json.dumps({"rows": made_up(LARGE_ROWS, 66, 3)})


def queue(models, folder):
    models[0].save(folder / "model")
    small, large = json.dumps({"rows": made_up(1, 8, 2)}), large_body()

    def timed():
        started = time.perf_counter()
        statuses.append(post(small)[0])
        return 1000 * (time.perf_counter() - started)

    with server(folder / "model") as (_, post), ThreadPoolExecutor(6) as pool:
        statuses, behind = [], []
        alone, started = [timed() for _ in range(50)], time.perf_counter()
        sent = [pool.submit(post, large) for _ in range(6)]
        while not all(each.done() for each in sent):
            behind.append(timed())
            time.sleep(0.02)
        seconds = time.perf_counter() - started
    cases = {"alone": alone, f"behind six of {len(large) / 1e6:.1f} MB ({seconds:.0f} s)": behind}
    rows = ([name, f"{np.median(ms):.0f}", f"{max(ms):.0f}"] for name, ms in cases.items())
    table(["a one-row request", "median ms", "longest ms"], rows)
    return {*statuses, *(each.result()[0] for each in sent)} == {200}


def stop(models, folder):
    models[0].save(folder / "model")
    large = large_body()
    with server(folder / "model") as (process, post), ThreadPoolExecutor(100) as pool:
        sent = [pool.submit(post, large) for _ in range(100)]
        time.sleep(10)
        process.terminate()
        statuses, log = Counter(each.result()[0] for each in sent), process.stderr.readlines()
        row = [dict(statuses), len(log), process.wait()]
    table(["answers to 100 large requests", "lines in the log", "exit status"], [row])
    return statuses.keys() <= {200, 503}


def main():
    parts = {part.__name__: part for part in (reload, queue, stop)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    options = parser.parse_args()
    print(f"{processor()}.\n")
    config = {"training": {"epochs": 1}}
    models = [deepcross.train(made_up(5000, 8, s), label="click", config=config) for s in (0, 1)]
    sound = []
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            sound.append(parts[name](models, Path(folder)))
    sys.exit(not all(sound))


if __name__ == "__main__":
    main()
