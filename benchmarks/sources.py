"""Training from a store and from a pipe, against the local file: time, memory and bytes fetched.

    python benchmarks/sources.py [--rows 1000000] [--only cost|bytes] [--repeats 1] [--threads 2]

The store is the tests' S3 server on the loopback address, which shares the processor. The log is
the synthetic one, and training is the default model for one epoch, so that reading counts for
more than it does in a full job. A command's time includes starting it.
"""

import argparse
import os
import runpy
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pyarrow.csv as csv
import pyarrow.parquet as pq
from harness import command, processor, table
from pyarrow import fs

from deepcross.data.synthetic import TRUTH, ad_log

SERVER = runpy.run_path(str(Path(__file__).parents[1] / "tests/sources/s3_server.py"))
FILES = ["log.csv", "log.parquet"]


@contextmanager
def piped(file):
    pipe = file.with_name("pipe")
    os.mkfifo(pipe)
    with subprocess.Popen(["sh", "-c", 'exec cat "$0" >"$1"', file, pipe]) as writer:
        try:
            yield pipe
        finally:
            writer.kill()
            pipe.unlink()


def train(data, options, folder):
    settings = ["--set", "training.epochs=1", "--threads", options.threads, "--json"]
    return command("train", data, "--label", "click", "--out", folder / "model", *settings)


def cost(options, folder):
    def runs(name):
        yield "local file", train(folder / name, options, folder)
        yield "S3", train(f"s3://logs/{name}", options, folder)
        if name.endswith(".csv"):
            with piped(folder / name) as pipe:
                yield "pipe", train(pipe, options, folder)

    def measured(name):
        every = [pair for _ in range(options.repeats) for pair in runs(name)]
        best = {
            source: min((run for other, run in every if other == source), key=lambda r: r.seconds)
            for source, _ in every
        }
        local = best["local file"]
        for source, run in best.items():
            yield (
                f"{name}, {source}",
                f"{run.seconds:.1f}",
                f"{run.seconds / local.seconds:.2f}",
                f"{run.megabytes:,.0f}",
                f"{run.megabytes / local.megabytes:.2f}",
                "yes" if run.json["model_id"] == local.json["model_id"] else "no",
            )

    header = [f"train, {options.rows:,} rows", "s", "ratio", "MB", "ratio", "the same model"]
    table(header, (row for name in FILES for row in measured(name)))


def fetched(options, folder):
    model, threads = folder / "model", ["--threads", options.threads]

    def measured(name):
        url, size = f"s3://logs/{name}", (folder / name).stat().st_size
        for title, run in {
            "train": lambda: train(url, options, folder),
            "predict": lambda: command("predict", model, url, "--out", f"{url}.csv", *threads),
            "evaluate": lambda: command("evaluate", model, url, *threads),
        }.items():
            SERVER["fetched"](folder / "fetched")
            run()
            total, most = SERVER["fetched"](folder / "fetched")[f"logs/{name}"]
            yield f"{title} {name}", f"{size:,}", f"{total:,}", f"{total / size:.3f}", most

    header = ["command", "bytes", "fetched", "ratio", "most fetches of one byte"]
    table(header, (row for name in FILES for row in measured(name)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["cost", "bytes"])
    parser.add_argument("--repeats", type=int, default=1, help="the quickest run counts")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    print(f"{processor()}, {options.threads} threads\n")
    with tempfile.TemporaryDirectory() as name, SERVER["started"](Path(name, "fetched")) as leading:
        os.environ.update(leading)
        folder, log = Path(name), ad_log(options.rows).drop_columns(TRUTH)
        csv.write_csv(log, folder / "log.csv")
        pq.write_table(log, folder / "log.parquet")
        store, _ = fs.FileSystem.from_uri("s3://logs?allow_bucket_creation=true")
        store.create_dir("logs")
        for file in FILES:
            with store.open_output_stream(f"logs/{file}") as stream:
                stream.write((folder / file).read_bytes())
        if options.only != "bytes":
            csv.write_csv(log[:1000], folder / "warm.csv")
            train(folder / "warm.csv", options, folder)  # Compiles the kernels.
            cost(options, folder)
        if options.only != "cost":
            fetched(options, folder)


if __name__ == "__main__":
    main()
