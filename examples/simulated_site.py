"""A site that shows three ads to each visitor, and learns overnight from what it showed.

    python examples/simulated_site.py FOLDER [--explore 0.2] [--days 6] [--visits 2000]

It runs the real commands: `serve` by day, then `collect` and `update`. A better ad arrives on
day 3. With `--explore 0` it is never shown, so the model never learns of it.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

DAY = 86_400
RATES = {f"ad{number}": 0.02 + 0.012 * number for number in range(12)}
"""Each ad's click rate in the first slot, which only the simulation knows."""
NEWCOMER, NEWCOMER_RATE, ARRIVAL = "newcomer", 0.3, 3
SLOTS = [1, 0.7, 0.5]
"""The share of visitors who look at each slot."""
DEVICES = {"phone": 0.8, "desktop": 1.2}
DEEPCROSS = [sys.executable, "-m", "deepcross"]


class Site:
    def __init__(self, folder, visits, days, seed):
        self.folder, self.visits, self.random = folder, visits, random.Random(seed)
        # The simulated days end today, since the server refuses events from the future.
        self.start, self.rates = (int(time.time()) // DAY - days - 1) * DAY, dict(RATES)

    def visitors(self, day):
        for visit in range(self.visits):
            moment = self.start + day * DAY + visit * DAY // self.visits
            yield {"ts": moment, "device": self.random.choice(list(DEVICES))}

    def clicks(self, visitor, ad, position):
        return self.random.random() < self.rates[ad] * SLOTS[position] * DEVICES[visitor["device"]]

    def run(self, *arguments):
        """A deepcross command. Says whether it succeeded."""
        command = [*DEEPCROSS, *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            print(done.stderr, file=sys.stderr)
        return not done.returncode

    def first_model(self):
        """From day 0, on which the site showed its ads in turn."""
        with (self.folder / "day0.csv").open("w", newline="") as file:
            log = csv.writer(file)
            log.writerow(["ts", "device", "ad_id", "position", "click"])
            for visitor in self.visitors(0):
                for position, ad in enumerate(self.random.sample(list(RATES), len(SLOTS))):
                    click = int(self.clicks(visitor, ad, position))
                    log.writerow([*visitor.values(), ad, position, click])
        slot = "--set=features.position.kind=categorical", "--set=features.position.serve_as=0"
        if not self.run("train", "day0.csv", "--label", "click", *slot, "--out", "model-0"):
            sys.exit(1)
        self.go_live("model-0")

    def go_live(self, model):
        """As `ln -sfn model live` does."""
        (self.folder / "next").symlink_to(model)
        (self.folder / "next").replace(self.folder / "live")

    @contextmanager
    def serving(self):
        command = [*DEEPCROSS, "serve", "live", "--store", "store.db", "--reload", "--port", "0"]
        with subprocess.Popen(
            command, cwd=self.folder, stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                line = server.stderr.readline()
                if not line.startswith("serving"):
                    sys.exit(line + server.stderr.read())
                self.port = int(line.rpartition(":")[2])
                yield server.stderr
            finally:
                server.terminate()

    def day(self, day, explore):
        """Serve a day's visitors. Gives their clicks, and how often the newcomer was shown."""
        if day == ARRIVAL:
            self.rates[NEWCOMER] = NEWCOMER_RATE
        ads, clicks, shown = list(self.rates), 0, 0
        with closing(HTTPConnection("127.0.0.1", self.port)) as server:
            for visitor in self.visitors(day):
                query = {"context": visitor, "rows": {"ad_id": ads}, "top": len(SLOTS)}
                answer = post(server, "/rank", **query, explore=explore)
                for position, place in enumerate(answer["order"]):
                    shown += ads[place] == NEWCOMER
                    if self.clicks(visitor, ads[place], position):
                        clicks += 1
                        item = {"request_id": answer["request_id"], "position": position}
                        post(server, "/feedback", **item, outcomes={"click": 1})
        return clicks, shown

    def night(self, day):
        """The daily job. A real site keeps the default --wait, for clicks that come late."""
        self.run("collect", "store.db", "--out", "logs", "--wait", "0s")
        logs = "logs/log", "--config", "logs/settings.yaml"
        if updated := self.run("update", "live", *logs, "--out", f"model-{day}"):
            self.go_live(f"model-{day}")
        return updated

    def best(self, day):
        """The ad that the live model puts first."""
        ads, context = list(self.rates), {"ts": self.start + day * DAY, "device": "desktop"}
        with closing(HTTPConnection("127.0.0.1", self.port)) as server:
            scores = post(server, "/predict", context=context, rows={"ad_id": ads})["probabilities"]
        return ads[scores.index(max(scores))]


def post(server, route, **body):
    server.request("POST", route, json.dumps(body).encode())
    answer = json.load(server.getresponse())
    if "error" in answer:
        sys.exit(answer["error"])
    return answer


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="A new folder for the store, logs and models.")
    parser.add_argument("--explore", type=float, default=0.2)
    parser.add_argument("--days", type=int, default=6)
    parser.add_argument("--visits", type=int, default=2000, help="In a day.")
    parser.add_argument("--seed", type=int, default=0, help="Of the visitors.")
    args = parser.parse_args()
    if args.folder.exists() and any(args.folder.iterdir()):
        parser.error(f"{args.folder} is not empty. Name a new folder.")
    args.folder.mkdir(parents=True, exist_ok=True)
    site = Site(args.folder, args.visits, args.days, args.seed)
    site.first_model()
    print("| day | clicks a visit | newcomer shown | first next morning |\n|---|---|---|---|")
    with site.serving() as server_log:
        for day in range(1, args.days + 1):
            clicks, shown = site.day(day, args.explore)
            if site.night(day):
                print(server_log.readline(), end="", file=sys.stderr)  # It has taken the model up.
            row = day, f"{clicks / args.visits:.3f}", shown, site.best(day + 1)
            print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
