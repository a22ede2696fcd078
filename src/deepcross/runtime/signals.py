"""Stopping on SIGTERM as on Ctrl-C."""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

AGAIN_SECONDS = 0.5


class _Terminated(SystemExit):
    pass


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends the process on the spot, and nothing is cleaned up."""
    main = threading.main_thread()
    if threading.current_thread() is not main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    ended, repeating = threading.Event(), list[int]()

    def repeat() -> None:
        # Compiled libraries drop an exception at some points, such as while they are imported.
        # A person would press Ctrl-C again, but a scheduler sends its signal once.
        while not ended.wait(AGAIN_SECONDS):
            os.kill(os.getpid(), signal.SIGTERM)

    def stop(number: int, _: object) -> None:
        if not (ended.is_set() or _is_unwinding()):
            if not repeating:
                repeating.append(_thread.start_new_thread(repeat, ()))
            raise _Terminated(128 + number)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        ended.set()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _is_unwinding() -> bool:
    error = sys.exception()
    while error and not isinstance(error, _Terminated):
        error = error.__context__
    return error is not None
