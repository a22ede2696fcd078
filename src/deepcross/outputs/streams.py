"""Outputs that are not regular files: pipes, devices, and names such as /dev/stdout."""

import os
import shutil
from pathlib import Path

from deepcross.outputs.disk import disk_errors


def is_stream(path: Path) -> bool:
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def copy_to_stream(draft: Path, stream: Path) -> None:
    # Opening /dev/stdout anew would truncate the file that the shell opened with >>.
    descriptor = _descriptor(stream)
    with (
        disk_errors(stream),
        stream.open("wb") if descriptor is None else open(descriptor, "wb", closefd=False) as sink,
        draft.open("rb") as source,
    ):
        shutil.copyfileobj(source, sink)


def _descriptor(path: Path) -> int | None:
    """The open descriptor that a name such as /dev/stdout or /dev/fd/63 stands for."""
    named = path.parent / path.readlink() if path.is_symlink() else path
    descriptors = os.path.realpath("/dev/fd")
    for spelling in (path, named):
        if spelling.name.isdecimal() and os.path.realpath(spelling.parent) == descriptors:
            return int(spelling.name)
    return None
