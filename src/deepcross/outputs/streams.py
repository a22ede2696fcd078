"""Outputs that are not regular files: pipes, devices, and names such as /dev/stdout."""

import os
import shutil
from pathlib import Path


def is_stream(path: Path) -> bool:
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def copy_to_stream(draft: Path, stream: Path) -> None:
    # Opening /dev/stdout anew would truncate the file that the shell opened with >>.
    descriptor = _descriptor(stream)
    sink = stream.open("wb") if descriptor is None else os.fdopen(descriptor, "wb", closefd=False)
    with sink, draft.open("rb") as source:
        shutil.copyfileobj(source, sink)


def _descriptor(path: Path) -> int | None:
    """The open descriptor that a name such as /dev/stdout or /dev/fd/63 stands for."""
    named = path.parent / path.readlink() if path.is_symlink() else path
    for spelling in (path, named):
        if spelling.name.isdecimal() and os.path.realpath(spelling.parent) == os.path.realpath(
            "/dev/fd"
        ):
            return int(spelling.name)
    return None
