"""What the rest of the job costs, beside the training loop that speed.py times.

    python benchmarks/costs.py [job|reading|memory|paths]... [--threads 2]

job      from a raw file of a million rows, through one epoch, to a saved model, against the peers
reading  encoding and scoring Criteo's CSV against Arrow parsing it alone, and --help
memory   the peak memory that a table of 10 million rows adds to a training
paths    the loop's speed for other models and other kinds of column
"""

import argparse
import gzip
import statistics
import tempfile
import time
from collections import deque
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import sets
import torch
import zipf
from contenders import DCN
from harness import command, processor, python, table
from peers.worker import BATCH, WIDTH
from speed import PEERS, peer_command

import deepcross
from deepcross.runtime.threads import limited, mapped
from deepcross.scoring.output import write_scores
from deepcross.scoring.plan import Plan
from deepcross.scoring.predict import Stream
from deepcross.training.runtime.hardware import uses_bfloat16

ONE_EPOCH = ["--label", "label", "--set", "training.epochs=1"]


def job(options, folder):
    log, threads = folder / "log.csv", ("--threads", options.threads)
    csv.write_csv(zipf.log(1_000_000, 1_000_000), log)
    settings = [f"--set=model.{key}={value}" for key, value in DCN.items()]
    settings += [f"--set=training.batch_size={BATCH}", "--set=features.*.min_count=1"]

    def runs():
        yield (
            "deepcross",
            command("train", log, *ONE_EPOCH, *settings, *threads, "--out", folder / "m"),
        )
        for name in PEERS:
            interpreter, script = peer_command(name)
            yield name, python(script, "job", log, folder / name, *threads, interpreter=interpreter)

    rows = ((name, round(run.seconds), f"{run.megabytes:,.0f}") for name, run in runs())
    table(["a million rows, from file to model", "seconds", "peak MB"], rows)


def reading(options, folder):
    criteo, log, copies = sets.real("criteo"), folder / "log.csv", 3
    header, _, body = gzip.decompress(criteo.file("train").read_bytes()).partition(b"\n")
    log.write_bytes(header + b"\n" + body * copies)
    criteo.trained(folder / "model", "--threads", options.threads, "--set=training.epochs=1")
    scorer = deepcross.load(folder / "model")._scorer
    columns = scorer.pipeline.columns

    def encode():
        batches = Stream(Plan(scorer, as_logged=True), log).batches()
        deque(mapped(lambda batch: columns.apply(columns.read(batch)), batches), 0)

    network = scorer.network.modules()
    layers = [layer.weight.detach().T for layer in network if isinstance(layer, torch.nn.Linear)]

    def products():
        inputs = [torch.rand(1024, len(weight)) for weight in layers]
        for _ in range(body.count(b"\n") * copies // 1024):
            deque(map(torch.mm, inputs, layers), 0)

    tasks = {
        "Arrow's streaming parser alone": lambda: deque(csv.open_csv(log), 0),
        "the network's matrix products alone": products,
        "one pass of encoding": encode,
        "`predict`, file to file": lambda: write_scores(scorer, log, folder / "scores.csv", ()),
    }
    seconds = {name: [] for name in tasks}
    with limited(options.threads):
        for name, task in [*tasks.items()] * 5:
            started = time.perf_counter()
            task()
            seconds[name].append(time.perf_counter() - started)
    speeds = [body.count(b"\n") * copies / statistics.median(each) for each in seconds.values()]
    table(
        ["Criteo's CSV", "rows a second", "against parsing"],
        ((n, f"{s:,.0f}", f"{s / speeds[0]:.0%}") for n, s in zip(tasks, speeds, strict=True)),
    )
    parsing, multiplying, _, whole = map(statistics.median, seconds.values())
    print(f"`predict` takes {whole / (parsing + multiplying):.2f} times the first two together.")
    helps = [command("--help").seconds for _ in range(9)]
    print(f"deepcross --help takes {statistics.median(helps):.2f} s.\n")


def memory(options, folder):
    log, small, large = folder / "log.csv", 100_000, 10_000_000
    csv.write_csv(zipf.log(50_000, large), log)

    def peak(rows, counting):
        settings = [f"--set=features.*.buckets={rows // zipf.FIELDS}"]
        settings += [f"--set=model.counting={counting}"]
        flags = ["--model", "dcn", "--threads", options.threads, "--out", folder / "model"]
        return command("train", log, "--label", "label", *settings, *flags).megabytes

    size = (large - small) * WIDTH * 4 / 1e6
    added = ((c, peak(large, c) - peak(small, c)) for c in ("false", "true"))
    table(
        ["`model.counting`", f"peak MB added by {size:.0f} MB of table", "against the table"],
        ((counting, f"{more:,.0f}", f"{more / size:.2f}") for counting, more in added),
    )


def products_alone(network, threads):
    """The rows a second of the three products that a step makes with each linear layer."""
    layers = [m.weight.detach() for m in network.modules() if isinstance(m, torch.nn.Linear)]
    parts = [(w, torch.randn(BATCH, w.shape[1]), torch.randn(BATCH, len(w))) for w in layers]
    bfloat16, seconds = uses_bfloat16("auto", torch.device("cpu")), []
    with limited(threads), torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        for _ in range(3):
            started = time.perf_counter()
            for weight, x, slopes in parts * 8:
                _ = x @ weight.T, slopes @ weight, slopes.T @ x
            seconds.append(time.perf_counter() - started)
    return 8 * BATCH / min(seconds)


def paths(options, _):
    ids = zipf.log(8 * BATCH, 1_000_000)

    def joined(separator):
        cells = pc.binary_join_element_wise(*ids.columns[1:6], separator)
        return ids.append_column("extra", cells), {"kind": {"|": "tags", " ": "text"}[separator]}

    def speed(model, rows=ids, extra=None):
        training = {"epochs": 3, "batch_size": BATCH, "threads": options.threads}
        config = {"features": {"extra": extra} if extra else {}, "training": training}
        fitted = deepcross.train(rows, valid=rows[:1000], label="label", model=model, config=config)
        fastest = max(figures["rows_per_second"] for figures in fitted.history)
        weights = sum(p.numel() for p in fitted._scorer.network.parameters())
        # A dense weight costs a row one multiplication and one addition, in three products.
        share = fastest / products_alone(fitted._scorer.network, options.threads)
        return (
            f"{fastest:,.0f}",
            f"{weights:,}",
            f"{6 * weights * fastest / 1e9:.0f}",
            f"{share:.0%}",
        )

    def rows():
        for model in ("auto", "dcn", "dcn-v2", "deep-crossing"):
            yield f"`{model}`", *speed(model)
        yield "`dcn`, and five tags a row", *speed("dcn", *joined("|"))
        yield "`dcn`, and 44 letters of text a row", *speed("dcn", *joined(" "))

    header = ["rows a second", "dense weights", "GFLOP/s", "against its matrix products alone"]
    table(["39 ids, default settings", *header], rows())


def main():
    parts = {part.__name__: part for part in (job, reading, memory, paths)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    print(f"{processor()}, {options.threads} threads, Arrow {pa.__version__}.\n")
    for part in [parts[name] for name in options.parts or parts]:
        with tempfile.TemporaryDirectory() as folder:
            part(options, Path(folder))


if __name__ == "__main__":
    main()
