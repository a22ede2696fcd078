"""Latency over HTTP, and sixteen clients at once with bad requests mixed in.

    python benchmarks/serving.py MODEL ROWS.csv [--requests 1000] [--seconds 60] [--threads 1]

MODEL is a folder or an ONNX file. The script starts its own server on a free loopback port, and
checks every answer against `predict`. The clients are threads of this process, so they share the
machine with the server. The exit status is 1 if any answer is wrong. Memory is read on Linux only.
"""

import argparse
import csv
import gzip
import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from itertools import islice
from typing import NamedTuple

import numpy as np

import deepcross
from deepcross.serving.body import MAX_BODY_BYTES
from deepcross.serving.request import MAX_ROWS

CLIENTS, ROWS, BAD_SHARE = 16, 5000, 0.2


class Case(NamedTuple):
    body: bytes
    status: int
    probabilities: np.ndarray | None = None


def body(rows):
    return json.dumps({"rows": rows}).encode()


def good_cases(rows, expected, size):
    starts = np.linspace(0, len(rows) - size, 200 if size == 1 else 20, dtype=int)
    return [Case(body(rows[at : at + size]), 200, expected[at : at + size]) for at in starts]


def bad_cases(rows):
    return [
        Case(body(rows[:50])[:-9], 400),
        Case(b"[" * 100_000, 400),
        Case(body([{}]), 422),
        Case(body([*rows[:50], "a row"]), 422),
        Case(body([*rows[:50], dict.fromkeys(rows[0], {"not": "a value"})]), 422),  # noqa: RUF024
        Case(body([{}] * (MAX_ROWS + 1)), 413),
        Case(b" " * (MAX_BODY_BYTES + 1), 413),
    ]


@contextmanager
def server(model, threads):
    """Gives a function that opens a connection to it."""
    command = [sys.executable, "-m", "deepcross", "serve", model, "--port", "0"]
    with subprocess.Popen([*command, "--threads", threads], stderr=subprocess.PIPE) as process:
        log = ThreadPoolExecutor(1)
        try:
            line = process.stderr.readline().decode()
            log.submit(sys.stderr.buffer.writelines, process.stderr)
            if not (port := re.search(r"http://127\.0\.0\.1:(\d+)", line)):
                sys.exit(line)
            yield lambda: closing(HTTPConnection("127.0.0.1", int(port[1]), timeout=30))
        finally:
            process.terminate()
            log.shutdown()


def ask(connection, case):
    """The verdict on one answer, and its seconds."""
    started = time.perf_counter()
    try:
        connection.request("POST", "/predict", case.body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read()
    except (OSError, HTTPException):
        connection.close()
        return "no answer", time.perf_counter() - started
    seconds = time.perf_counter() - started
    if response.status != case.status:
        return "5xx" if response.status >= 500 else "wrong", seconds
    if case.probabilities is None:
        return "refused", seconds
    found, expected = np.array(json.loads(text)["probabilities"]), case.probabilities
    right = found.shape == expected.shape and np.abs(found - expected).max() <= 1e-5
    return "right" if right else "wrong", seconds


def client(connect, good, bad, until, seed):
    draw, verdicts = random.Random(seed), Counter()
    with connect() as connection:
        while time.monotonic() < until:
            cases = bad if draw.random() < BAD_SHARE else good
            verdicts[ask(connection, draw.choice(cases))[0]] += 1
    return verdicts


def watch(connect, until):
    """The seconds of each health check, and the server's resident megabytes after each."""
    waits, memory = [], []
    with connect() as connection:
        while time.monotonic() < until:
            started = time.perf_counter()
            connection.request("GET", "/health")
            assert json.load(connection.getresponse())["status"] == "ok"
            waits.append(time.perf_counter() - started)
            connection.request("GET", "/metrics")
            text = connection.getresponse().read().decode()
            found = re.search(r"^process_resident_memory_bytes (\S+)", text, re.M)
            memory.append(float(found[1]) / 1e6 if found else np.nan)
            time.sleep(0.25)
    return waits, memory


def percentiles(seconds):
    return " | ".join(f"{1000 * value:.2f}" for value in np.percentile(seconds, [50, 99]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("rows", help="A comma-separated file with a header; may be .gz.")
    parser.add_argument("--requests", type=int, default=1000, help="For each size.")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--threads", default="1")
    args = parser.parse_args()
    opener = gzip.open if args.rows.endswith(".gz") else open
    with opener(args.rows, "rt", encoding="utf-8-sig", newline="") as file:
        rows = list(islice(csv.DictReader(file), ROWS))
    if len(rows) < 500:
        parser.error(f"{args.rows} has {len(rows)} rows, and 500 are needed.")
    expected = deepcross.load(args.model).predict(rows)
    good = {size: good_cases(rows, expected, size) for size in (1, 500)}

    with server(args.model, args.threads) as connect:
        print("| request | p50, ms | p99, ms |\n|---|---|---|")
        alone = Counter()
        for size, cases in good.items():
            with connect() as connection:
                answers = [ask(connection, cases[n % len(cases)]) for n in range(args.requests)]
            verdicts, seconds = zip(*answers, strict=True)
            alone.update(verdicts)
            print(f"| rows: {size}, one client | {percentiles(seconds)} |")

        mix, until = (good[1] + good[500], bad_cases(rows)), time.monotonic() + args.seconds
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(client, connect, *mix, until, seed) for seed in range(CLIENTS)]
            waits, memory = watch(connect, until)
        together = sum((one.result() for one in clients), Counter())

    print(f"| /health, beside {CLIENTS} clients | {percentiles(waits)} |\n")
    print(f"One client: {dict(alone)}. {CLIENTS} clients for {args.seconds:g} s: {dict(together)}.")
    parts = np.array_split(memory, min(6, len(memory)))
    print("Peak memory in each sixth of the time, MB:", *(f"{part.max():.0f}" for part in parts))
    sys.exit(int(bool((alone + together).keys() - {"right", "refused"})))


if __name__ == "__main__":
    main()
