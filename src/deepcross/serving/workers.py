"""Several server processes on one socket, and the parent that replaces any that dies."""

import multiprocessing
import os
import signal
import socket
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from prometheus_client.multiprocess import mark_process_dead

from deepcross.errors import DeepcrossError
from deepcross.serving.console import log
from deepcross.serving.metrics import SHARED_FOLDER

Ready = Callable[[list[str]], object]
"""A worker calls it once it can answer, with the lines to print."""
Work = Callable[[socket.socket, Ready], None]

# A forked child would inherit the libraries' threads in whatever state they were.
_spawn = multiprocessing.get_context("spawn")


class Workers:
    """`work` must pickle. A worker's pipe brings its report, and closes when it dies."""

    def __init__(self, work: Work, listener: socket.socket) -> None:
        self._work, self._listener = work, listener
        self._running: dict[Any, Any] = {}
        self._stopping = False

    def run(self, count: int, ready: Ready, signals: Sequence[int]) -> None:
        for number in signals:
            signal.signal(number, self._forward)
        with tempfile.TemporaryDirectory(prefix="deepcross-metrics-") as metrics:
            os.environ[SHARED_FOLDER] = metrics
            try:
                for report in (reports := [*map(_report, [self._start() for _ in range(count)])]):
                    if not isinstance(report, list) and not self._stopping:
                        raise report or DeepcrossError("A worker died while it loaded the model.")
                if not self._stopping:
                    ready(reports[0])
                    self._replace_the_dead()
            finally:
                if not self._stopping:
                    self._forward(signal.SIGTERM)
                for process in self._running.values():
                    process.join()

    def _replace_the_dead(self) -> None:
        while (pipes := wait(list(self._running))) and not self._stopping:
            for pipe in pipes:
                if isinstance(report := _report(pipe), DeepcrossError):
                    log(f"warning: a new worker cannot start: {report}")
                    time.sleep(1)
                elif report is None:
                    (process := self._running.pop(pipe)).join()
                    log(f"warning: worker {process.pid} ended with status {process.exitcode}")
                    mark_process_dead(process.pid)
                    self._start()

    def _start(self) -> Connection:
        pipe, reporter = _spawn.Pipe(duplex=False)
        process = _spawn.Process(target=_worker, args=(self._work, self._listener, reporter))
        with reporter:
            if not self._stopping:
                process.start()
                self._running[pipe] = process
        return pipe

    def _forward(self, number: int, _: object = None) -> None:
        if number in (signal.SIGTERM, signal.SIGINT) and not self._stopping:
            # A terminal has sent Ctrl-C to the workers too, and a second would end their grace.
            self._stopping, number = True, signal.SIGTERM
            self._listener.close()
        for process in self._running.values():
            if process.is_alive():
                os.kill(process.pid, number)


def _report(pipe: Any) -> Any:
    with suppress(EOFError):
        return pipe.recv()


def _worker(work: Work, listener: socket.socket, reporter: Connection) -> None:
    warnings.showwarning = lambda message, *_, **__: log(f"warning: {message}")
    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            work(listener, reporter.send)
        except DeepcrossError as error:
            reporter.send(DeepcrossError(str(error)))
