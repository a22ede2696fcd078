"""Whether an output can be written, and whether writing it would lose something."""

import errno
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from deepcross.errors import DeepcrossError
from deepcross.outputs.disk import disk_errors
from deepcross.outputs.streams import is_stream
from deepcross.storage.stores import Url, is_url, scheme_of, without_file_scheme

# File managers leave these in any folder that they show.
_LITTER = {".DS_Store", "Thumbs.db"}


def check_file(path: str | Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse a file that cannot be written, or that is an input or part of an input folder.

    An input in a store is given by its `Url.identity`.
    """
    if is_url(path := without_file_scheme(path)):
        return _check_stored(str(path), inputs)
    _refuse_url(path)
    with disk_errors(path):
        target = resolved(path)
        if target.is_dir():
            raise DeepcrossError(f"The output {path} is a folder.\nGive the name of a file.")
        if target.is_file():
            for source in inputs:
                if _holds(source, target):
                    raise _would_replace(path, source)
        if not is_stream(Path(path)):
            _check_writable(target)


def check_folder(
    path: str | Path,
    *,
    marker: str,
    owns: Callable[[str], bool],
    inputs: Iterable[str | Path] = (),
) -> None:
    """Refuse a folder that cannot be written, or whose replacement would lose something.

    An earlier output is known by its file `marker`. `owns` is asked about each other file in it,
    by its path from the folder (`weights.safetensors`, `vocabularies/0.parquet`).
    """
    _refuse_url(path)
    with disk_errors(path):
        target = resolved(path)
        if target.exists():
            for source in inputs:
                if _holds(target, source):
                    raise _would_replace(path, source)
            if reason := _reason_to_keep(target, marker, owns):
                raise DeepcrossError(f"The output {path} {reason}")
        _check_writable(target)


def _check_stored(given: str, inputs: Iterable[str | Path]) -> None:
    url = Url(given, "written")
    if url.identity in inputs:
        raise DeepcrossError(f"The output {url} would overwrite an input.\nChoose another name.")
    url.check_bucket()
    if not url.parts or url.is_dir():
        raise DeepcrossError(f"The output {url} is a folder.\nGive the name of a file.")


def _refuse_url(path: str | Path) -> None:
    if scheme := scheme_of(path):
        raise DeepcrossError(
            f"The output is a URL ({scheme}://), but only scores are written to a store.\n"
            "Give a path on this machine, and copy it from there."
        )


def _reason_to_keep(folder: Path, marker: str, owns: Callable[[str], bool]) -> str | None:
    if not folder.is_dir():
        return "is a file, and a folder is to be written.\nChoose another name."
    if folder == Path.cwd() or os.path.ismount(folder):
        return "is the current folder or a mount point, so cannot be replaced.\nName one inside it."
    if not (folder / marker).is_file() and any(f.name not in _LITTER for f in folder.iterdir()):
        return f"is not empty, and has no {marker}, so it is something else.\nChoose another name."
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder).as_posix()
        is_leaf = file.is_symlink() or not file.is_dir()
        if is_leaf and name != marker and file.name not in _LITTER and not owns(name):
            return f"holds {name}, which would be lost.\nMove that file, or choose another name."
    return None


def _would_replace(path: str | Path, source: str | Path) -> DeepcrossError:
    return DeepcrossError(
        f"The output {path} would overwrite the input {source}.\nChoose another name."
    )


def resolved(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _holds(outer: str | Path, inner: str | Path) -> bool:
    """Whether `inner` is `outer` or lies in it, however either is spelt or linked."""
    outer, inner = resolved(outer), resolved(inner)
    return outer.exists() and inner.exists() and any(map(outer.samefile, [inner, *inner.parents]))


def _check_writable(target: Path) -> None:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "read-only")
    # On Windows even the root may be absent: it is a drive.
    nearest = next(filter(Path.exists, target.parents), target.anchor)
    tempfile.TemporaryFile(dir=nearest).close()
