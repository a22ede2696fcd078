"""The temporary folders of atomic writes, and recovery after a writer is killed.

Each writer has a hidden folder beside its output, with the draft in it. No rename replaces a
folder, so an earlier output is first moved in there too. If the writer is killed before it has
moved the draft out, the next reader or writer puts the earlier output back.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from deepcross.errors import DeepcrossError, warn
from deepcross.outputs.checks import resolved
from deepcross.outputs.held import abandoned, held_folder, wait_for

T = TypeVar("T")

HIDDEN = ".deepcross-"
"""How the names of locks and of writers' folders begin."""
NEW, EARLIER = "new", "earlier"
_SWAP_SECONDS = 30
"""How long a reader waits for a writer that is between its two renames."""


def clear_drafts(parent: Path) -> None:
    """Undo what killed writers left in a folder, whatever their outputs were called."""
    for folder in abandoned(parent, HIDDEN):
        with suppress(OSError):
            for target in put_back(folder):
                warn(f"A job was killed while it replaced {target}. The earlier one is put back.")
            shutil.rmtree(folder)


@contextmanager
def drafts(parent: Path, mode: int = 0o777) -> Iterator[Path]:
    clear_drafts(parent)
    with held_folder(parent, HIDDEN, mode) as folder:
        yield folder


def put_back(folder: Path) -> list[Path]:
    """Undo the first of a writer's two renames, if the second did not follow."""
    moved = folder.glob(f"{EARLIER}/*") if (folder / NEW).exists() else ()
    return [
        earlier.rename(target)
        for earlier in moved
        if not (target := folder.parent / earlier.name).exists()
    ]


def read_whole(path: Path, read: Callable[[], T]) -> T:
    """The result of `read`, from a time when no writer replaced the folder at `path`."""
    while True:
        _await_swap(resolved(path))
        before = _identity(path)
        try:
            result = read()
        except Exception:
            # With parts of two outputs, anything may have gone wrong.
            if not _moved_away(resolved(path)) and _identity(path) == before:
                raise
        else:
            if _identity(path) == before:
                return result


def _moved_away(target: Path) -> Path | None:
    """Where `target` was moved, if a writer has made only the first of its two renames."""
    found = () if target.exists() else target.parent.glob(f"{HIDDEN}*/{NEW}")
    places = (draft.with_name(EARLIER) / target.name for draft in found)
    return next(filter(Path.exists, places), None)


def _await_swap(target: Path) -> None:
    if earlier := _moved_away(target):
        with suppress(OSError):
            wait_for(earlier.parents[1], _SWAP_SECONDS)
        clear_drafts(target.parent)
    if earlier and earlier == _moved_away(target):
        raise DeepcrossError(
            f"A job stopped while it replaced {target}, and this one cannot put the earlier one "
            f"back.\nMove {earlier} to {target}."
        )


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_mtime_ns
    return None
