"""The folder in which encoded rows wait. It goes when the run ends, however that happens."""

import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from deepcross.outputs import disk_errors

PREFIX = "deepcross-scratch-"


@contextmanager
def scratch_folder(parent: str | None) -> Iterator[Path]:
    root = Path(parent or tempfile.gettempdir())
    with ExitStack() as stack:
        stack.enter_context(_unwinding_on_sigterm())
        with disk_errors(f"the scratch folder {root} (training.scratch)"):
            root.mkdir(parents=True, exist_ok=True)
            _remove_abandoned(root)
            folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=root))
            # Twice, since a signal may cut the first attempt short.
            for _ in range(2):
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(FileLock(folder / "lock"))
            (folder / "claimed").touch()
        yield folder


def _remove_abandoned(root: Path) -> None:
    """A killed run leaves its folder behind, but the system releases its lock."""
    for mark in root.glob(f"{PREFIX}*/claimed"):
        with suppress(OSError), FileLock(mark.with_name("lock"), timeout=0):
            shutil.rmtree(mark.parent)


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends the process on the spot, and nothing is cleaned up."""
    ours = threading.current_thread() is threading.main_thread()
    if ours := ours and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
