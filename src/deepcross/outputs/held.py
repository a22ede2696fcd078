"""Temporary folders, locked while their job runs. The system frees the lock if it is killed."""

import errno
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from deepcross.runtime.signals import unwinding_on_sigterm

_LOCK, _LOCKED = "lock", "claimed"


@contextmanager
def locked(file: Path, seconds: float = -1) -> Iterator[None]:
    """Raises `TimeoutError` if another job holds the lock for that long."""
    # An install that only scores from Python goes without filelock.
    from filelock import FileLock, SoftFileLock

    try:
        lock = FileLock(file, timeout=seconds).acquire()
    except OSError as error:
        if error.errno != errno.ENOLCK:
            raise
        # NFS with no lock daemon. The lock is then a file that names its host and process.
        lock = SoftFileLock(f"{file}.soft", timeout=seconds).acquire()
    with lock:
        yield


@contextmanager
def held_folder(parent: Path, prefix: str, mode: int = 0o777) -> Iterator[Path]:
    """A new folder that is removed when the block ends. After a kill, `abandoned` finds it."""
    folder = parent / f"{prefix}{secrets.token_hex(8)}"
    with unwinding_on_sigterm(), ExitStack() as stack:
        # Twice, since a signal may cut the first attempt short.
        for _ in range(2):
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
        folder.mkdir(mode, parents=True)
        stack.enter_context(locked(folder / _LOCK))
        (folder / _LOCKED).touch()
        yield folder


def abandoned(parent: Path, prefix: str) -> Iterator[Path]:
    """The folders that killed jobs held."""
    for mark in list(parent.glob(f"{prefix}*/{_LOCKED}")):
        with suppress(OSError):  # It is held, or it is another user's.
            wait_for(mark.parent, 0)
            yield mark.parent


def wait_for(folder: Path, seconds: float) -> None:
    """Raise an `OSError` unless the job that holds a folder releases it in time."""
    with locked(folder / _LOCK, seconds):
        pass
    if not (folder / _LOCKED).exists():  # Its job removed it, and locking has made it again.
        shutil.rmtree(folder, ignore_errors=True)
