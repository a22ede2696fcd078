"""Under torchrun: the jobs of jobs.json, in turn, so that they share the cost of starting.

Each process writes what it got from each job to results-RANK.json.
"""

import errno
import itertools
import json
import os
import signal
from functools import partial
from pathlib import Path

import safetensors.torch
import torch

import deepcross
from deepcross.cli import main
from deepcross.training.learner import Learner

rank = os.environ["RANK"]
results = {}


def fail(owner, attribute, nth, how):
    original, calls = getattr(owner, attribute), itertools.count(1)
    setattr(owner, attribute, lambda *given: how() if next(calls) == nth else original(*given))


def full_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


class WithSpare(torch.nn.Module):
    def __init__(self, layout):
        super().__init__()
        self.used, self.spare = torch.nn.Linear(layout.dim, 1), torch.nn.Linear(2, 2)

    def forward(self, x):
        return self.used(x)[:, 0]


# torchrun would stop the survivor of a dead worker. It must also fail by itself.
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for name, job in json.loads(Path("jobs.json").read_text()).items():
    changes = job.pop("on_the_second", {})
    job |= changes if rank == "1" else {}
    if fault := job.pop("fault", None):
        if fault == "disk":
            fail(safetensors.torch, "save_file", 2, full_disk)
        else:
            fail(Learner, "step", 2, partial(signal.raise_signal, signal.SIGKILL))
    if own := job.pop("own group and network", False):
        job["model"] = WithSpare
        # Like NCCL's, this group has no backend for tensors on the CPU.
        address = f"file://{Path('group').absolute()}"
        torch.distributed.init_process_group("cuda:gloo", address, rank=int(rank), world_size=2)
    if "command" in job:
        try:
            main(job["command"].split())
        except SystemExit as ending:
            results[name] = {"status": ending.code}
        continue
    fit = deepcross.load(job.pop("parent")).update if "parent" in job else deepcross.train
    seen = []
    try:
        model = fit(job.pop("data"), out=name, callbacks=[seen.append], **job)
        results[name] = {"model": model and model.model_id, "callbacks": len(seen)}
    except (deepcross.DeepcrossError, RuntimeError) as error:
        results[name] = {"error": f"{type(error).__name__}: {error}"}
    if own:
        results[name]["group is left"] = torch.distributed.is_initialized()
        torch.distributed.destroy_process_group()
    Path(f"results-{rank}.json").write_text(json.dumps(results))
