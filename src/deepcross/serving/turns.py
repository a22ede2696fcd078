"""Fair scheduling of requests. A small request waits for no more than one slice of a large one."""

import asyncio
from collections import defaultdict
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, TypeVar

from deepcross.serving import request

T = TypeVar("T")

THREADS = 2
"""Enough for small requests to pass a large one. More would only contend for the GIL."""
_PAUSED: Any = object()


class Turns:
    """Large requests share one thread, a slice at a time. The other stays free."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(THREADS)
        self._large = asyncio.Lock()
        # Parsed rows take many times their bytes, so requests of a like size go one at a time.
        self._lanes = defaultdict[int, asyncio.Lock](asyncio.Lock)

    async def run(self, steps: Generator[None, None, T], body_bytes: int) -> T:
        """Run each step in a thread, and give what the generator returns."""
        lane, loop = (body_bytes // request.SLICE_BYTES).bit_length(), asyncio.get_running_loop()
        async with self._lanes[lane] if lane else nullcontext():
            large, result = bool(lane), _PAUSED
            while result is _PAUSED:
                async with self._large if large else nullcontext():
                    result = await loop.run_in_executor(self._threads, _step, steps)
                large = True  # A long context makes much work of a small body.
        return result


def _step(steps: Generator[None, None, T]) -> T:
    try:
        next(steps)
    except StopIteration as end:
        return end.value
    return _PAUSED
