"""The deepcross command, which sends itself a real signal at a chosen moment.

    doomed.py SIGKILL step:40 train ...

The moment is the n-th `step`, the n-th shard write (`encoding`), or half-way through writing the
n-th `checkpoint` or `model`. Under torchrun the last process gets the signal, in the first round.
"""

import itertools
import os
import signal
import sys
from pathlib import Path

import safetensors.torch

from deepcross.cli import main
from deepcross.prepare.shards import Shards
from deepcross.training import loop
from deepcross.training.learner import Learner

name, moment, *arguments = globals().get("ARGUMENTS") or sys.argv[1:]
moment, nth = moment.split(":")
calls = itertools.count(1)


def doom(owner, attribute, applies=lambda *arguments: True, halve=False):
    original = getattr(owner, attribute)

    def replacement(*arguments):
        result = original(*arguments)
        if applies(*arguments) and next(calls) == int(nth):
            if halve:
                os.truncate(arguments[1], Path(arguments[1]).stat().st_size // 2)
            Path("signalled").touch()
            signal.raise_signal(signal.Signals[name])
        return result

    setattr(owner, attribute, replacement)


signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
loop.CHECKPOINT_SECONDS = 0
if "RANK" not in os.environ or (os.environ["RANK"] == "1" and not Path("signalled").exists()):
    if moment == "step":
        doom(Learner, "step")
    elif moment == "encoding":
        doom(Shards, "append")
    else:
        doom(
            safetensors.torch,
            "save_file",
            lambda _, path, *rest: (".checkpoint" in str(path)) == (moment == "checkpoint"),
            halve=True,
        )
main(arguments)
