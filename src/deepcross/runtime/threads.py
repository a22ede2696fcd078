"""One limit for every pool of threads, and the pool that works on batches."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

MOST_WORKERS = 8
"""Each worker holds a batch, and more would only wait for the one thread that parses."""
TRAINING = threading.RLock()
"""Held by the thread that trains, since thread pools are shared by the whole process."""
DRAWING = threading.RLock()
"""Held from seeding torch's generator, which all threads share, to the last draw from it."""
SPINS = 1000
"""How long an idle OpenMP thread spins before it sleeps: some tens of microseconds."""
_SETTING, _own = threading.Lock(), threading.local()


def granted() -> int:
    """This process's share of the CPUs, within its affinity and its container's quota."""
    import joblib  # Like threadpoolctl, it is not needed to score an ONNX file from Python.

    asked, processes = os.environ.get("OMP_NUM_THREADS", ""), os.environ.get("LOCAL_WORLD_SIZE", 1)
    set_by_torchrun = asked == "1" and int(processes) > 1
    if asked.isdecimal() and int(asked) and not set_by_torchrun:
        return int(asked)
    return max(1, joblib.cpu_count() // int(processes))


def limit_spinning() -> None:
    """Call it before torch is imported, which is when GNU OpenMP reads its environment.

    By default idle threads spin for milliseconds, and on a busy machine they take the CPU from
    the thread that they wait for.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS))


@contextmanager
def limited(threads: int | None, blas: int | None = None) -> Iterator[None]:
    """Limit the threads of Arrow, BLAS and, if it is loaded, torch.

    After each product, BLAS's idle threads spin. So work that is shared out by `mapped`, and has
    only small products, is faster with `blas` at 1.
    """
    from threadpoolctl import threadpool_limits

    threads = threads or granted()
    pools = [(pa.cpu_count, pa.set_cpu_count)]
    if torch := _torch():
        pools.append((torch.get_num_threads, torch.set_num_threads))
    with ExitStack() as stack:
        for current, limit in pools:
            stack.callback(limit, current())
            limit(threads)
        stack.enter_context(threadpool_limits(blas or threads, user_api="blas"))
        yield


@contextmanager
def capped(threads: int | None) -> Iterator[None]:
    """Limit the threads that this thread scores with. Unlike `limited`, it affects no other."""
    if threads is None:
        yield
        return
    before = getattr(_own, "most", None), _set_own_torch(threads)
    _own.most = threads
    try:
        yield
    finally:
        _own.most = before[0]
        _set_own_torch(before[1] or threads)


def mapped(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on as many threads as are allowed, the caller's included. Errors come in order."""
    workers = min(getattr(_own, "most", None) or pa.cpu_count(), MOST_WORKERS)
    calls, waiting = _calls(function, items), deque[Future[R]]()
    first = list(islice(calls, workers))
    if len(first) < 2:  # A lone item, such as a request's rows, starts no thread.
        yield from (call() for call in chain(first, calls))
        return
    with ThreadPoolExecutor(workers, initializer=start_worker) as pool:
        waiting.extend(map(pool.submit, first))
        del first
        while waiting:
            yield waiting.popleft().result()
            waiting.extend(map(pool.submit, islice(calls, 1)))


def mapped_between_waits(
    function: Callable[[T], R], items: Iterator[T], waiting: Callable[[], bool]
) -> Iterator[R]:
    """`mapped`, but it yields all pending results before it blocks on the next item."""

    def at_hand(first: T) -> Iterator[T]:
        yield first
        while not waiting() and (more := list(islice(items, 1))):
            yield more.pop()

    for first in items:
        yield from mapped(function, at_hand(first))


def _calls(function: Callable[[T], R], items: Iterable[T]) -> Iterator[Callable[[], R]]:
    """An error in making an item becomes a last call, which raises it."""
    try:
        yield from (partial(function, item) for item in items)
    except Exception as error:
        failed = Future[R]()
        failed.set_exception(error)
        yield failed.result


def start_worker() -> None:
    """Make this thread one of a pool, which uses no further threads."""
    _own.most = 1
    _set_own_torch(1)


def _set_own_torch(threads: int) -> int | None:
    """Set torch's threads for this thread alone, if torch is loaded. Gives the number before."""
    if not (torch := _torch()):
        return None
    with _SETTING:
        if (before := torch.get_num_threads()) != threads:
            # This also sets the default for threads to come, so another thread sets that back.
            with ThreadPoolExecutor(1) as other:
                default = other.submit(torch.get_num_threads).result()
                torch.set_num_threads(threads)
                other.submit(torch.set_num_threads, default)
    return int(before)


def _torch() -> Any:
    """torch, if it is loaded. Another thread may be in the middle of importing it."""
    torch = sys.modules.get("torch")
    return None if getattr(getattr(torch, "__spec__", None), "_initializing", False) else torch
