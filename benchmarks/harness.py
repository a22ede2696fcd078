"""What the benchmark scripts share: the real data, a measured command, and a Markdown table."""

import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# Linux carries a process's peak memory over to its children, so a small one starts the command.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"\\n{time.perf_counter() - started} {peak}", end="")
sys.exit(status)
"""


class Run(NamedTuple):
    seconds: float
    """From the start of the command to its end, imports included."""
    megabytes: float
    """The peak resident memory of its largest process."""
    output: str

    @property
    def json(self):
        return json.loads(self.output)


def data_folder(name):
    """The folder of one real data set, under DEEPCROSS_DATA."""
    root = os.environ.get("DEEPCROSS_DATA")
    if not root or not Path(root, name).is_dir():
        sys.exit(f"Set DEEPCROSS_DATA to a folder that holds the folder {name}.")
    return Path(root, name)


def python(*arguments, processes=1, interpreter=sys.executable):
    """Run Python with these arguments: under torchrun, on loopback, if `processes` is over 1."""
    command, environment = [str(interpreter)], dict(os.environ)
    if processes > 1:
        command += ["-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
        command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        environment["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    command += map(str, arguments)
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *command], capture_output=True, text=True, env=environment
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    output, _, measured = done.stdout.rpartition("\n")
    seconds, peak = map(float, measured.split())
    return Run(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, output)


def command(*arguments, processes=1):
    """Run the deepcross command."""
    return python("-m", "deepcross", *arguments, processes=processes)


def table(header, rows):
    """Print a Markdown table, each row as soon as `rows` gives it."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def spread(values, digits=4):
    """The mean of some seeds' figures, and half their range."""
    mean, half = sum(values) / len(values), (max(values) - min(values)) / 2
    return f"{mean:.{digits}f}" + (f" ± {half:.{digits}f}" if len(values) > 1 else "")


def processor():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor()
