"""The live server: its scores, its times, its durability and its memory.

    python benchmarks/live.py replay|times|kills|memory|site [--scale 1] [--work FOLDER]

| part | what it does |
|---|---|
| replay | Sends `hotels`' test period over HTTP, and compares each score with `predict`. |
| times | `/rank` of 500 hotels with and without events and a store, and `/events` of 100 rows. |
| kills | 16 clients, two workers, ten `kill -9`s and ten reloads, on SQLite and on Redis. |
| memory | Ten million events through one server, and then a restart. |
| site | The simulated site of examples/, with and without `explore`. |

`--scale` shortens a part. `--work` keeps the hotels' models for the next run. Every server is the
script's own, on loopback. The exit status is 1 if a check fails. Memory is read on Linux only.
"""

import argparse
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import numpy as np
import pandas as pd
from harness import command, data_folder, python, table

import deepcross

CANDIDATE = ["item_id", "price", "position"]
PAST = 1_700_000_000


class Server:
    def __init__(self, model, *flags):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._command = [sys.executable, "-m", "deepcross", "serve", model, "--threads", "1"]
        self._command += [f"--port={self.port}", *flags]
        self._local, self.lines = threading.local(), []

    def __enter__(self):
        started = time.perf_counter()
        self.process = subprocess.Popen(
            [*map(str, self._command)], stderr=subprocess.PIPE, text=True, start_new_session=True
        )
        if not (line := self.process.stderr.readline()).startswith("serving"):
            sys.exit(line + self.process.stderr.read())
        self.start_seconds = time.perf_counter() - started
        threading.Thread(target=self.lines.extend, args=[self.process.stderr], daemon=True).start()
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def ask(self, route, body=None, key=None):
        """The answer, or None if the server went away or asks for a retry."""
        if not hasattr(self._local, "connection"):
            self._local.connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection, headers = self._local.connection, {"Idempotency-Key": key} if key else {}
        try:
            sent = body if isinstance(body, bytes | None) else json.dumps(body).encode()
            connection.request("POST" if body else "GET", route, sent, headers)
            text = (response := connection.getresponse()).read()
        except (OSError, HTTPException):
            return connection.close()
        if response.status == 200:
            return json.loads(text) if body or route == "/health" else text.decode()
        if response.status != 503:
            raise RuntimeError(f"{route} gave {response.status}: {text.decode()}")

    def insist(self, route, body=None, key=None):
        while (answer := self.ask(route, body, key)) is None:
            time.sleep(0.05)
        return answer

    def megabytes(self):
        found = re.search(r"^process_resident_memory_bytes (\S+)", self.insist("/metrics"), re.M)
        return float(found[1]) / 1e6 if found else np.nan

    def workers(self):
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [int(p) for p in children if "spawn_main" in Path(f"/proc/{p}/cmdline").read_text()]


@contextmanager
def redis(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--bind", "127.0.0.1", "--port", str(port), "--appendonly", "yes", "--save", ""]
    with subprocess.Popen(["redis-server", *flags], cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            assert any(b"Ready to accept" in line for line in process.stdout)
            yield f"redis://127.0.0.1:{port}"
        finally:
            process.kill()


def columns(frame):
    return {
        name: cells.astype(object).where(cells.notna(), None).tolist()
        for name, cells in frame.items()
    }


class Hotels:
    def __init__(self, work, folder):
        self.data, self._work = data_folder("hotels"), work
        self.past = [self.data / f"{part}.csv.gz" for part in ("train", "valid")]
        self.test, self.actions = (
            pd.read_csv(self.data / f"{name}.csv.gz", dtype={"item_id": str})
            for name in ("test", "actions")
        )
        earlier = self.actions["timestamp"] < self.test["timestamp"].min()
        self.actions[earlier].to_csv(folder / "actions.csv", index=False)
        self.actions = self.actions[~earlier].sort_values("timestamp", kind="stable")
        self.flags = [f"--events=actions={folder}/actions.csv"]
        self.flags += [f"--events=log={path}" for path in self.past]

    def model(self, events):
        out = self._work / ("hotels-events" if events else "hotels-plain")
        flags = [f"--events=actions={self.data}/actions.csv.gz", *self.flags[1:]] * events
        if not out.exists():
            command("train", *self.past, "--label=click", "--group=list_id", *flags, "--out", out)
        return out

    @staticmethod
    def query(rows):
        context = columns(rows.drop(columns=[*CANDIDATE, "click"])[:1])
        context = {name: cells[0] for name, cells in context.items()}
        return {"context": context, "rows": columns(rows[CANDIDATE]), "top": len(rows)}


def replay(args, folder):
    """Twice: with the log's own rows sent as events, and with the server's served log instead."""
    hotels = Hotels(args.work, folder)
    lists = hotels.test["list_id"].unique()
    test = hotels.test[hotels.test["list_id"].isin(lists[: int(len(lists) * args.scale)])]
    model, found = hotels.model(events=True), []

    def logged(server, rows):
        query = hotels.query(rows)
        scores = server.insist("/predict", {key: query[key] for key in ("context", "rows")})
        server.insist("/events", {"table": "log", "rows": columns(rows)})
        return pd.Series(scores["probabilities"], rows.index)

    def served(server, rows):
        answer = server.insist("/rank", hotels.query(rows))
        for position in np.flatnonzero(rows["click"].to_numpy()[answer["order"]]).tolist():
            item = {"request_id": answer["request_id"], "position": position}
            server.insist("/feedback", item | {"outcomes": {"click": 1}})
        return pd.Series(answer["scores"], rows.index[answer["order"]]).sort_index()

    def mrr(scores):
        ranks = test.assign(s=scores).groupby("list_id")["s"].rank(ascending=False, method="first")
        return f"{(test['click'] / ranks).groupby(test['list_id']).max().mean():.4f}"

    for ask, routes in ((logged, "/predict, /events"), (served, "/rank, /feedback, /events")):
        store, parts, sent = folder / f"{ask.__name__}.db", [], 0
        with Server(model, "--store", store, *hotels.flags) as server:
            for _, rows in test.groupby("list_id", sort=False):
                due = hotels.actions["timestamp"].searchsorted(rows["timestamp"].iloc[0], "right")
                if new := columns(hotels.actions[sent:due]) if due > sent else None:
                    server.insist("/events", {"table": "actions", "rows": new})
                sent = max(sent, due)
                parts.append(ask(server, rows))
        log, rows = hotels.data / "test.csv.gz", test
        if ask is served:  # It has its own order, and scores each hotel as if it came first.
            command("collect", store, "--out", folder / "out", "--wait", "0s")
            log, rows = folder / "out" / "log", test.assign(position=1)
        every = {"actions": hotels.data / "actions.csv.gz", "log": [*hotels.past, log]}
        offline = deepcross.load(model, config={"data": {"events": every}}).predict(rows)
        online = pd.concat(parts)[test.index].to_numpy()
        found.append([routes, len(test), np.abs(online - offline).max(), mrr(online), mrr(offline)])
    table(["routes", "rows", "largest difference", "MRR over HTTP", "MRR offline"], found)
    return all(row[2] <= 1e-5 for row in found)


def times(args, folder):
    hotels, count = Hotels(args.work, folder), int(500 * args.scale)
    test, rankings, batches = hotels.test, [], []
    for at in range(count):
        rows = test[20 * at : 20 * at + 500].assign(position=range(1, 501))
        rankings.append(json.dumps(hotels.query(rows) | {"top": 10}).encode())
        rows = columns(hotels.actions[20 * at : 20 * at + 100])
        batches.append(json.dumps({"table": "actions", "rows": rows}).encode())

    def timed(server, **bodies):
        """The median milliseconds of each route. With several, they take turns."""
        seconds = []
        for turn in zip(*bodies.values(), strict=True):
            for route, body in zip(bodies, turn, strict=True):
                started = time.perf_counter()
                server.insist(f"/{route}", body)
                seconds.append(time.perf_counter() - started)
        return 1000 * np.median(np.reshape(seconds, (count, -1)), 0)

    with Server(hotels.model(events=False)) as server:
        (plain,) = timed(server, rank=rankings)
    found, model = {}, hotels.model(events=True)
    for name, store in (("SQLite", nullcontext(folder / "store.db")), ("Redis", redis(folder))):
        with store as place, Server(model, "--store", place, *hotels.flags) as live:
            (alone,) = timed(live, rank=rankings)
            found[name] = alone, alone / plain, *timed(live, events=batches, rank=rankings)
    rows = [[f"events, {name}", *(f"{x:.2f}" for x in row)] for name, row in found.items()]
    header = ["server", "/rank, ms", "ratio", "/events, ms", "/rank after each /events, ms"]
    table(header, [["no events, no store", f"{plain:.2f}", 1, "", ""], *rows])
    return all(ratio <= 2 and events <= rank for rank, ratio, events, _ in found.values())


def toy_model(folder, name, seed=0):
    """An ONNX file that counts each user's views, and how often each item is shown and clicked."""
    draw = np.random.default_rng(seed)
    views, log = (
        pd.DataFrame({"ts": np.sort(draw.integers(PAST - 9999, PAST, 2000))}).assign(
            user=[f"u{n}" for n in draw.integers(16, size=2000)],
            item=[f"i{n}" for n in draw.integers(8, size=2000)],
        )
        for _ in range(2)
    )
    log["click"] = draw.integers(2, size=2000)
    counts = [
        {"stat": "count", "by": by, "half_life": "10m"} for by in (["user"], ["user", "item"])
    ]
    rate = {"stat": "rate", "by": ["user", "item"], "of": "click", "half_life": "1h"}
    features = {"views": [*counts, {"stat": "since_last", "by": ["item"]}], "log": [rate]}
    events = {
        table: {"data": rows, "features": features[table], "max_age": "9999d", "forget_after": "1h"}
        for table, rows in (("views", views), ("log", log))
    }
    config = {"data": {"time": "ts", "events": events}, "training": {"epochs": 1}}
    deepcross.train(log, label="click", model="dcn", config=config).export(folder / name)
    return folder / name


def visitor(server, user, done, progress):
    """Sends views, rankings and clicks until `done`. A write is repeated until it is accepted."""
    draw, moment, views, answers = random.Random(user), PAST, [], []
    items = [f"i{number}" for number in range(8)]
    while not done.is_set():
        moment += 10
        # Items of its own, so that no other client's timing affects its scores.
        own = [f"{item}-{user}" for item in items]
        rows = [{"ts": moment - draw.randint(1, 300), "user": user, "item": draw.choice(own)}] * 2
        server.insist("/events", {"table": "views", "rows": rows}, f"{user} {moment}")
        views += [row | {"sent": moment} for row in rows]
        query = {"context": {"user": user, "ts": moment}, "rows": {"item": own}, "top": 2}
        answer = server.insist("/rank", query)
        if clicked := answer["request_id"] and draw.random() < 0.5:
            item = {"request_id": answer["request_id"], "position": 1, "outcomes": {"click": 1}}
            for _ in range(2):
                server.insist("/feedback", item)
        items_shown = [own[place] for place in answer["order"]]
        answers.append(answer | query["context"] | {"item": items_shown, "clicked": bool(clicked)})
        progress.release()
        time.sleep(0.2)
    return views, answers


def kills_on(store, folder, models, rounds):
    live, done = shutil.copy(models[0], folder / "live.onnx"), threading.Event()
    ids = [deepcross.load(model).model_id for model in models]
    flags, progress = ("--store", store, "--workers", 2, "--reload"), threading.Semaphore(0)
    with Server(live, *flags) as server, ThreadPoolExecutor(16) as pool:
        clients = [pool.submit(visitor, server, f"u{user}", done, progress) for user in range(16)]
        try:
            for turn in range(1, rounds + 1):
                Path(shutil.copy(models[turn % 2], folder / "next")).replace(live)
                while server.insist("/health")["model_id"] != ids[turn % 2]:
                    time.sleep(0.1)
                for _ in range(64):  # Each kill must come amid traffic.
                    assert progress.acquire(timeout=120)
                if turn % 5:
                    os.kill(min(server.workers()), signal.SIGKILL)
                else:  # The parent and both workers at once.
                    server.__exit__()
                    server.__enter__()
                while progress.acquire(blocking=False):
                    pass
            for _ in range(64):
                assert progress.acquire(timeout=120)
        finally:
            done.set()
        results = [client.result() for client in clients]
    views, answers = (pd.DataFrame([r for each in results for r in each[at]]) for at in (0, 1))
    command("collect", store, "--out", folder / "out", "--wait", "0s")
    stored, log = (pd.read_parquet(folder / "out" / name) for name in ("views", "log"))

    def counted(frame, names):
        return Counter(map(tuple, frame[names].to_numpy()))

    sent = counted(views, ["ts", "user", "item"]) + counted(
        answers[answers["clicked"]], ["request_id"]
    )
    kept = counted(stored, ["ts", "user", "item"]) + counted(log[log["click"] > 0], ["request_id"])
    # A late view counts only in the rankings that came after it was sent.
    paths, wrong = dict(zip(ids, models, strict=True)), 0
    for (model_id, moment), group in answers.groupby(["model_id", "ts"]):
        events = {"views": views[views["sent"] <= moment], "log": log}
        offline = deepcross.load(paths[model_id], config={"data": {"events": events}})
        rows = group.explode(["item", "scores"])
        wrong += np.sum(
            np.abs(offline.predict(rows[["ts", "user", "item"]]) - rows["scores"]) > 1e-5
        )
    faults = (sent - kept).total(), (kept - sent).total(), int(wrong)
    return len(views), int(answers["clicked"].sum()), len(answers), *faults


def kills(args, folder):
    models, found = [toy_model(folder, f"{seed}.onnx", seed) for seed in range(2)], []
    for name in ("SQLite", "Redis"):
        (own := folder / name).mkdir()
        with redis(own) if name == "Redis" else nullcontext(own / "store.db") as store:
            found.append([name, *kills_on(store, own, models, int(10 * args.scale))])
    table(["store", "events", "clicks", "rankings", "lost", "counted twice", "wrong scores"], found)
    return not any(any(row[-3:]) for row in found)


def memory(args, folder):
    """Each simulated minute brings 10,000 events of 1,000 new users, who expire after an hour."""
    model, batches = toy_model(folder, "model.onnx"), int(1000 * args.scale)
    draw, sizes, started = np.random.default_rng(0), [], time.perf_counter()
    with Server(model, "--store", folder / "store.db") as server:
        for batch in range(batches):
            moments = PAST + 60 * batch + draw.integers(60, size=10_000)
            users = 1000 * batch + draw.integers(1000, size=10_000)
            rows = {"ts": moments, "user": users, "item": draw.integers(1000, size=10_000)}
            server.insist(
                "/events", {"table": "views", "rows": {n: c.tolist() for n, c in rows.items()}}
            )
            query = {"context": {"user": int(users[0]), "ts": PAST + 60 * batch + 60}}
            query |= {"rows": {"item": rows["item"][:10].tolist()}}
            before = server.insist("/predict", query)
            sizes.append(server.megabytes())
        seconds = time.perf_counter() - started
    with server:
        after = server.insist("/predict", query)
    with Server(model, "--store", folder / "empty.db") as empty:
        peaks = [f"{part.max():.0f}" for part in np.array_split(sizes, 5)]
    row = f"{batches * 10_000:,}", f"{seconds:.0f}", ", ".join(peaks)
    starts = (f"{each.start_seconds:.1f}" for each in (server, empty))
    header = ["events", "seconds", "peak MB in each fifth", "restart, s", "start with no events, s"]
    table(header, [[*row, *starts]])
    return np.allclose(before["probabilities"], after["probabilities"], rtol=0, atol=1e-5)


def site(args, folder):
    script, firsts = Path(__file__).parents[1] / "examples" / "simulated_site.py", []
    for explore in ("0.2", "0"):
        flags = "--explore", explore, "--days", 5, "--visits", int(2000 * args.scale)
        output = python(script, folder / explore, *flags).output
        print(f"explore: {explore}\n\n{output}")
        firsts.append(output.strip().endswith("newcomer |"))
    return firsts == [True, False]


def main():
    parts = {part.__name__: part for part in (replay, times, kills, memory, site)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--work", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore", deepcross.DeepcrossWarning)
    with tempfile.TemporaryDirectory() as folder:
        args.work = args.work or Path(folder)
        args.work.mkdir(parents=True, exist_ok=True)
        sys.exit(int(not parts[args.part](args, Path(folder))))


if __name__ == "__main__":
    main()
