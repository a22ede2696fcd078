"""One job at a time for each model."""

import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from deepcross.errors import DeepcrossError
from deepcross.outputs.checks import resolved
from deepcross.outputs.disk import disk_errors
from deepcross.outputs.drafts import HIDDEN, clear_drafts
from deepcross.outputs.held import locked
from deepcross.outputs.streams import is_stream
from deepcross.runtime.signals import unwinding_on_sigterm

_reserved = ContextVar[frozenset[Path]]("reserved", default=frozenset())


@contextmanager
def reserved(path: str | Path, *, again: bool = False) -> Iterator[None]:
    """Keep other jobs from writing `path`. With `again`, the caller may have reserved it before."""
    target = resolved(path)
    if (again and target in _reserved.get()) or (is_stream(Path(path)) and not target.is_dir()):
        yield
        return
    file = target.parent / f"{HIDDEN}{zlib.crc32(os.fsencode(target.name)):08x}.lock"
    with unwinding_on_sigterm(), ExitStack() as stack:
        with disk_errors(path):
            try:
                stack.enter_context(locked(file, 0))
            except TimeoutError:
                raise DeepcrossError(
                    f"Another job is writing {path}.\nWait for it to end, or choose another name."
                ) from None
        stack.callback(_reserved.reset, _reserved.set(_reserved.get() | {target}))
        try:
            clear_drafts(target.parent)
            yield
        finally:
            # Removed under the lock, so it is not another job's. On Windows, filelock removes it.
            with suppress(OSError):
                file.unlink()
