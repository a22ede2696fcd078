"""Many trainings side by side, each on one thread in a process that has imported everything."""

import os
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from multiprocessing import get_context
from typing import NamedTuple
from unittest.mock import patch

from sets import Set

import deepcross
from deepcross.api.config import assigned, layered


@dataclass(frozen=True)
class Fit:
    data: Set
    settings: str = ""
    """As for --set, with spaces between them."""
    constants: dict = field(default_factory=dict)
    """Values for constants of the source, by their dotted names."""
    stopped_by_valid: bool = True
    scored_on: str = "test"


class Result(NamedTuple):
    auc: float
    log_loss: float
    calibration_ratio: float
    parameters: float
    seconds: float

    def __str__(self):
        return f"{self.auc:.4f} / {self.log_loss:.4f}"


def _run(fit, seed):
    config = layered(assigned(fit.settings.split()), {"training": {"seed": seed, "threads": 1}})
    valid = fit.data.file("valid") if fit.stopped_by_valid else None
    with ExitStack() as stack:
        for name, value in fit.constants.items():
            stack.enter_context(patch(name, value))
        started = time.perf_counter()
        model = deepcross.train(
            fit.data.file("train"), valid=valid, label=fit.data.label, config=config
        )
        seconds = time.perf_counter() - started
    figures = model.evaluate(fit.data.file(fit.scored_on))
    return Result(*map(figures.get, Result._fields[:3]), model.summary()["parameters"], seconds)


def _warm_up():
    warnings.simplefilter("ignore")
    deepcross.train([{"x": str(i % 3), "y": i % 2} for i in range(500)], label="y")


def results(fits, seeds):
    """For each fit in turn, the list of its results with each seed."""
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=_warm_up) as pool:
        waiting = iter([pool.submit(_run, fit, seed) for fit in fits for seed in range(seeds)])
        while each := list(islice(waiting, seeds)):
            yield [future.result() for future in each]


def mean(runs):
    return Result(*map(statistics.fmean, zip(*runs, strict=True)))
