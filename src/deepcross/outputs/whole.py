"""Atomic writes: a temporary draft, which a rename puts in place."""

import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from deepcross.outputs.checks import check_file, check_folder, resolved
from deepcross.outputs.disk import disk_errors
from deepcross.outputs.drafts import EARLIER, NEW, drafts, put_back
from deepcross.outputs.locks import reserved
from deepcross.outputs.streams import copy_to_stream, is_stream
from deepcross.storage.stores import Url, is_url, without_file_scheme


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yield a draft with the same extension, which becomes `path` if the block succeeds.

    Whatever else is written in the draft's folder goes with the block.
    """
    if is_url(path := without_file_scheme(path)):
        with _uploaded(Url(str(path), "written")) as draft:
            yield draft
        return
    path = Path(path)
    check_file(path)
    target, piped = resolved(path), is_stream(path)
    # A pipe cannot be renamed over, and some writers seek: it gets a finished copy.
    parent = Path(tempfile.gettempdir()) if piped else target.parent
    with disk_errors(path), drafts(parent, 0o700 if piped else 0o777) as folder:
        draft = folder / f"draft{''.join(path.suffixes[-2:])[-32:]}"
        draft.touch()
        mode = _mode(target if target.is_file() and not piped else draft)
        draft.chmod(mode)
        yield draft
        if piped:
            copy_to_stream(draft, path)
        else:
            _seal(draft, mode)
            draft.replace(target)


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
            _seal(file, _mode(draft) & 0o666)
        # Someone may have put a file there while the draft was being written.
        check_folder(path, marker=marker, owns=owns)
        try:
            if target.exists():
                target.rename(folder / EARLIER / target.name)
            draft.rename(target)
        finally:
            put_back(folder)


@contextmanager
def _uploaded(url: Url) -> Iterator[Path]:
    """The draft is a local file, so that nothing is uploaded unless it is complete."""
    parent = Path(tempfile.gettempdir())
    with disk_errors(parent), drafts(parent, 0o700) as folder:
        draft = folder / f"draft{url.path.suffix}"
        yield draft
        # Signals interrupt only the main thread, so none closes the stream half-way.
        with ThreadPoolExecutor(1) as other:
            other.submit(url.upload, draft).result()


def _mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


def _seal(file: Path, mode: int) -> None:
    """Put a file on the disk before its rename, and undo a writer's private permissions."""
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())
    file.chmod(mode)
