import os
import sys
import time
from pathlib import Path

import pytest
import torch

from deepcross.runtime import spinning
from deepcross.runtime.threads import limited

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="concerns GNU OpenMP")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def threads():
    return set(Path("/proc/self/task").iterdir())


def test_openmp_has_more_threads_than_cpus_while_the_machine_is_busy(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    monkeypatch.setattr(spinning, "BUSY_SECONDS", 0.3)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12))
    busy = []
    monkeypatch.setattr(spinning, "_is_busy", lambda *_: bool(busy))
    with limited(2):
        before = threads()
        busy.append(True)
        # OpenMP starts 11. With this thread's team of 2, it then counts 13 for 12 CPUs.
        eventually(lambda: len(threads() - before) == 1 + 11)
        assert torch.get_num_threads() == 2
        busy.clear()
        eventually(lambda: not threads() - before)


def test_a_policy_that_the_user_chose_is_left_alone(monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "ACTIVE")
    before = threads()
    with spinning.yielding(2, print):
        assert not threads() - before


@pytest.mark.parametrize(
    ("after", "busy"),
    [
        ({"1": 5.01, "2": 9.0}, False),
        ({"1": 5.02, "2": 9.02}, True),
        ({"1": 5, "3": 80}, False),
        ({}, True),
    ],
)
def test_the_machine_is_busy_when_threads_wait_for_a_cpu(after, busy):
    assert spinning._is_busy({"1": 5.0, "2": 9.0}, after) == busy
