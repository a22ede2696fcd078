"""Training speed against three peers and against the matrix products alone, with the chart.

    python benchmarks/speed.py [--threads 2] [--turns 5] [--device cpu] [--chart FILE.png]

The work is DCN with 39 fields x 16, 3 cross layers, 3 x 400 hidden units and batches of 4,096.
Each contender lives in a process of its own, and they take turns. A first turn is not counted.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
import zipf
from harness import processor, table
from peers.environments import python_of
from peers.worker import BATCH

from deepcross.training.runtime.hardware import uses_bfloat16

HERE = Path(__file__).parent
PEERS = {"TorchRec": "torchrec", "torch-rechub": "torch-rechub", "DeepCTR-Torch": "deepctr-torch"}
TABLES = {"100 thousand": 10**5, "1 million": 10**6, "10 million": 10**7}
EPOCH = 32 * BATCH
TURN_SECONDS = 3
LIMIT, SMALLEST = "matrix products alone", "deepcross, at 100 thousand"


def peer_command(name):
    return [python_of(PEERS[name]), HERE / f"peers/dcn_{PEERS[name].replace('-', '_')}.py"]


def heat(commands, turns):
    """The rows a second of each contender, in each turn."""
    with ExitStack() as stack:
        errors = stack.enter_context(tempfile.TemporaryFile("w+"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        running = {
            name: stack.enter_context(subprocess.Popen(map(str, words), text=True, **pipes))
            for name, words in commands.items()
        }

        def ask(name, steps=None):
            if steps:
                print(steps, file=running[name].stdin, flush=True)
            if not (line := running[name].stdout.readline()):
                errors.seek(0)
                sys.exit(f"{name} failed:\n{errors.read()[-3000:]}")
            return json.loads(line).get("rows_per_second")

        for name in running:
            ask(name)
        speeds = {name: [ask(name, 2)] for name in running}
        for _ in range(turns):
            for name, so_far in speeds.items():
                so_far.append(ask(name, max(1, round(max(so_far) * TURN_SECONDS / BATCH))))
    return {name: np.array(so_far[1:]) / 1000 for name, so_far in speeds.items()}


def heats(options, precision, folder):
    flags = ["--threads", options.threads, "--device", options.device]

    def ours(contender, rows):
        file = folder / f"{rows}.npz"
        script = [sys.executable, HERE / "contenders.py"]
        return [*script, contender, file, *flags, "--precision", precision]

    for label, rows in TABLES.items():
        np.savez(folder / f"{rows}.npz", **zipf.drawn(EPOCH, rows))
        commands = {LIMIT: ours("limit", rows), "deepcross": ours("deepcross", rows)}
        if rows == max(TABLES.values()):
            commands[SMALLEST] = ours("deepcross", min(TABLES.values()))
        for name in PEERS:
            commands[name] = [*peer_command(name), "steps", folder / f"{rows}.npz", *flags]
        yield label, heat(commands, options.turns)


def draw(speeds, caption, path):
    names = ["deepcross", *PEERS]
    figure, panels = plt.subplots(1, len(speeds), sharex=True, sharey=True, figsize=(9, 2.4))
    for panel, (label, turns) in zip(panels, speeds.items(), strict=True):
        medians = [np.median(turns[name]) for name in names]
        bars = panel.barh(names, medians, color=["#2563eb"] + ["#b6bfcc"] * len(PEERS))
        panel.bar_label(bars, fmt="%.1f", padding=3)
        panel.set_title(f"{label} table rows", fontsize=10, loc="left")
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(bottom=False, labelbottom=False, left=False)
        panel.margins(x=0.2)
    panels[0].invert_yaxis()
    figure.suptitle("Training DCN, in thousands of rows a second", weight="bold")
    figure.supxlabel(caption, fontsize=8)
    figure.tight_layout()
    figure.savefig(path, dpi=150)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--chart", type=Path, default=HERE.parent / "docs/images/speed.png")
    options = parser.parse_args()
    precision = "bfloat16" if uses_bfloat16("auto", torch.device(options.device)) else "float32"
    machine = torch.cuda.get_device_name() if options.device == "cuda" else processor()
    caption = (
        f"{machine}, {options.threads} threads. deepcross in {precision}, its peers in float32."
    )
    with tempfile.TemporaryDirectory() as folder:
        speeds = dict(heats(options, precision, Path(folder)))

    def cell(turns):
        return f"{np.median(turns):.1f} ({turns.min():.1f} to {turns.max():.1f})"

    def ratio(turns, others):
        fastest = max(np.median(turns.get(name, np.nan)) for name in others)
        return "" if np.isnan(fastest) else f"{np.median(turns['deepcross']) / fastest:.2f}"

    rows = [[n, *(cell(t[n]) for t in speeds.values())] for n in (LIMIT, "deepcross", *PEERS)]
    rivals = {
        "the fastest peer": PEERS,
        "the products": [LIMIT],
        "itself at 100 thousand": [SMALLEST],
    }
    for name, others in rivals.items():
        rows.append([f"deepcross against {name}", *(ratio(t, others) for t in speeds.values())])
    print(f"{caption}\n")
    table(["thousand rows a second, at table rows", *speeds], rows)
    draw(speeds, caption, options.chart)


if __name__ == "__main__":
    main()
