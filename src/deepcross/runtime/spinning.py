"""Keeping torch's idle threads from spinning while other programs need the CPUs.

Between two operations, GNU OpenMP's threads spin for milliseconds. That is quickest on a free
machine. On a busy one, they take the CPU from the very thread that they wait for.

The policy is read from the environment when torch is imported, which may be too early for us. But
the library all but stops spinning while it has more threads than there are CPUs (see GOMP_SPINCOUNT
in its manual). So for as long as the machine is busy, it is given a team that does nothing.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

LOOK_SECONDS, BUSY_SECONDS = 0.1, 3.0
"""How long it takes to tell that the machine is busy, and how long that is taken to last."""
BUSY_SHARE = 0.25
"""The machine is busy when our threads together wait for a CPU for this share of the time."""

_watching = threading.Lock()


@contextmanager
def yielding(threads: int, start_team: Callable[[int], object]) -> Iterator[None]:
    """`start_team` makes the calling thread run some work on that many of OpenMP's threads."""
    chosen = os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}
    if threads == 1 or chosen or sys.platform != "linux" or not _watching.acquire(blocking=False):
        yield
        return

    def watch() -> None:
        while not ended.is_set():
            before = _seconds_waited()
            if not ended.wait(LOOK_SECONDS) and _is_busy(before, _seconds_waited()):
                # A team lives as long as the thread that started it.
                with suppress(RuntimeError), ThreadPoolExecutor(1) as idle:
                    idle.submit(start_team, max(len(os.sched_getaffinity(0)) - threads + 2, 2))
                    ended.wait(BUSY_SECONDS)

    ended, watcher = threading.Event(), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        _watching.release()
        watcher.join()


def _is_busy(before: dict[str, float], after: dict[str, float]) -> bool:
    """A kernel that does not tell counts as busy, since that mistake costs far less."""
    waited = sum(after[thread] - before[thread] for thread in before.keys() & after)
    return not after or waited > BUSY_SHARE * LOOK_SECONDS


def _seconds_waited() -> dict[str, float]:
    """How long each of this process's threads has been ready to run, with no CPU free."""
    waited = {}
    with suppress(OSError):
        for thread in Path("/proc/self/task").iterdir():
            with suppress(OSError):  # It has ended.
                figures = (thread / "schedstat").read_bytes().split()
                waited[thread.name] = int(figures[1]) / 1e9
    return waited
