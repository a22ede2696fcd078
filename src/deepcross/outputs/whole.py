"""Atomic writes: a temporary draft, which a rename puts in place."""

import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from deepcross.outputs.checks import check_file, check_folder, resolved
from deepcross.outputs.disk import disk_errors
from deepcross.outputs.drafts import EARLIER, NEW, drafts, put_back
from deepcross.outputs.locks import reserved
from deepcross.outputs.streams import copy_to_stream, is_stream
from deepcross.storage.stores import Url, is_url, without_file_scheme


def whole_file(path: str | Path) -> AbstractContextManager[Path]:
    """Gives a draft with the same extension, which becomes `path` if the block succeeds.

    Whatever else is written in the draft's folder goes with the block.
    """
    path = without_file_scheme(path)
    if is_url(path):
        url = Url(str(path), "written")
        return _sent(url.name, url.upload)
    check_file(path)
    if is_stream(stream := Path(path)):
        return _sent(stream.name, partial(copy_to_stream, stream=stream))
    return _renamed(Path(path))


@contextmanager
def _renamed(path: Path) -> Iterator[Path]:
    target = resolved(path)
    with disk_errors(path), drafts(target.parent) as folder:
        draft = _draft(folder, path.name)
        mode = _mode(target if target.is_file() else draft)
        draft.chmod(mode)
        yield draft
        _sync(draft, mode)
        draft.replace(target)


@contextmanager
def _sent(name: str, send: Callable[[Path], None]) -> Iterator[Path]:
    """A pipe or a store cannot be renamed over, and some writers seek: it gets a finished copy."""
    parent = Path(tempfile.gettempdir())
    with disk_errors(parent), drafts(parent, 0o700) as folder:
        yield (draft := _draft(folder, name))
        send(draft)


def _draft(folder: Path, name: str) -> Path:
    draft = folder / f"draft{''.join(Path(name).suffixes[-2:])[-32:]}"
    draft.touch()
    return draft


@contextmanager
def whole_folder(path: str | Path, *, marker: str, owns: Callable[[str], bool]) -> Iterator[Path]:
    """Yield an empty draft folder, which becomes `path` if the block succeeds."""
    check_folder(path, marker=marker, owns=owns)
    target = resolved(path)
    with reserved(path, again=True), disk_errors(path), drafts(target.parent) as folder:
        draft = folder / NEW
        draft.mkdir()
        (folder / EARLIER).mkdir()
        if target.exists():
            draft.chmod(_mode(target))
        yield draft
        for file in filter(Path.is_file, draft.rglob("*")):
            _sync(file, _mode(draft) & 0o666)
        # Someone may have put a file there while the draft was being written.
        check_folder(path, marker=marker, owns=owns)
        try:
            if target.exists():
                target.rename(folder / EARLIER / target.name)
            draft.rename(target)
        finally:
            put_back(folder)


def _mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


def _sync(file: Path, mode: int) -> None:
    """Put a file on the disk before its rename, and undo a writer's private permissions."""
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())
    file.chmod(mode)
