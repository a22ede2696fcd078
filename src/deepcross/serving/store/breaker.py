"""A circuit breaker, so that a store which hangs does not hold up the requests."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from deepcross.serving.console import log
from deepcross.serving.metrics import Metrics
from deepcross.serving.store.base import Store, StoreError

READ, WRITE = "read", "write"


class Breaker:
    """After a failure, requests leave the store alone for longer than that failure took.

    A quick refusal thus pauses nothing. The background loop probes, and so ends the pause.
    """

    def __init__(self, store: Store, metrics: Metrics) -> None:
        self.store, self._metrics = store, metrics
        self.failing = set[str]()
        """The kinds of operation that have failed, and not succeeded since."""
        self._paused_until = {READ: 0.0, WRITE: 0.0}

    @contextmanager
    def __call__(self, operation: str, probe: bool = False) -> Iterator[Store]:
        started = time.monotonic()
        if not probe and started < max(self._paused_until[READ], self._paused_until[operation]):
            raise StoreError(f"The store {self.store.name} does not answer.")
        try:
            yield self.store
        except StoreError as error:
            now = time.monotonic()
            self._paused_until[operation] = now + 2 * (now - started)
            if not self.failing:
                log(f"warning: {error} Ranking goes on, and writes get status 503.")
            self.failing.add(operation)
            self._metrics.store_errors.inc()
            self._metrics.store_down.set(1)
            raise
        if operation in self.failing:
            self.failing.discard(operation)
            self._paused_until[operation] = 0
            self._metrics.store_down.set(bool(self.failing))
