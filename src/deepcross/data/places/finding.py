"""Finding the files that a path, a URL, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from deepcross.data.places import lakehouse
from deepcross.data.places.fetched import Copies, Pipe, Stored, is_pipe
from deepcross.data.places.files import File, LocalFile, may_be_data
from deepcross.data.places.lakehouse import Place
from deepcross.errors import DeepcrossError
from deepcross.storage.stores import Url, is_url, scheme_of, without_file_scheme

_WILDCARD = re.compile(r"[*?[]")


def check_present(data: Iterable[str]) -> None:
    """Refuse a local path that matches no file. Nothing is opened or fetched."""
    for given in data:
        if not (scheme_of(given) or is_pipe(given) or os.path.lexists(given)):
            find(given, Copies(None))


def find(given: str | os.PathLike[str], copies: Copies) -> list[File] | lakehouse.Scan:
    """The files, in order; or a scan, for a table whose files cannot be read one by one."""
    if given == "":  # As a path it is the current folder, but it is likely an unset variable.
        raise DeepcrossError("The path of the data is empty. Name a file, a folder or a glob.")
    if is_pipe(given):
        return [Pipe(os.fspath(given), copies)]

    def file_at(place: Place) -> File:
        return Stored(place, copies) if isinstance(place, Url) else LocalFile(place)

    place = _place(without_file_scheme(given))
    name = place if isinstance(place, Url) else given
    try:
        if place.is_file():
            lakehouse.warn_of_part(place)
            return [file_at(place)]
        if place.is_dir() and lakehouse.kind_of(place) == lakehouse.DELTA:
            return lakehouse.read_delta(place, file_at, copies)
        matches = [place] if place.is_dir() else _matching(place)
        lakehouse.refuse_parts(matches)
        found = dict.fromkeys(file for match in matches for file in _files_at(match))
        files = lakehouse.committed(list(found), file_at)
    except OSError as error:
        raise DeepcrossError(f"{name} cannot be read: {error.strerror}.") from None
    if not files:
        if isinstance(place, Url):
            place.check_bucket()
        problem = "is a folder with no data files" if place.is_dir() else "matches no file"
        raise DeepcrossError(f"{name} {problem}. Check the path.")
    return list(map(file_at, files))


def _place(given: str | os.PathLike[str]) -> Place:
    if is_url(given):
        return Url(os.fspath(given))
    if scheme := scheme_of(given):
        raise DeepcrossError(
            f"A path begins with {scheme}:/, which is what Path makes of a URL.\n"
            f"Give a URL as a string that begins with {scheme}://."
        )
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path.expanduser raises on "~typo")


def _matching(pattern: Place) -> list[Any]:
    """What a glob matches. A wildcard skips the names that reading a folder skips."""
    matched: list[Any]
    if isinstance(pattern, Path):
        matched = [*map(Path, sorted(glob.glob(str(pattern), recursive=True)))]  # noqa: PTH207
    elif wild := [at for at, part in enumerate(pattern.parts) if _WILDCARD.search(part)]:
        matched = sorted(_walk(pattern.parents[-1 - wild[0]], pattern.parts[wild[0] :]), key=str)
    else:
        matched = []
    return [
        match
        for match in matched
        if all(may_be_data(part) for part in match.parts if part not in pattern.parts)
    ]


def _walk(place: Url, pattern: tuple[str, ...]) -> list[Url]:
    """Lists only the folders that could hold a match: a bucket may have years of others."""
    if not pattern:
        return [place]
    first, rest = pattern[0], pattern[1:]
    inside = [] if place.is_file() else place.iterdir()
    if first == "**":
        folders = [each for each in inside if each.is_dir() and may_be_data(each.name)]
        return _walk(place, rest) + [found for each in folders for found in _walk(each, pattern)]
    matched = [each for each in inside if fnmatchcase(each.name, first)]
    return [found for each in matched for found in _walk(each, rest)]


def _files_at(place: Place) -> list[Place]:
    if not place.is_dir():
        size = place.size if isinstance(place, Url) else place.stat().st_size
        return [place] if size else []  # Spark leaves empty parts
    inside: list[Place] = list(place.iterdir())
    if any(each.name in lakehouse.MARKS for each in inside):
        lakehouse.refuse_parts([place])
    inside.sort(key=lambda each: os.path.normcase(each.name))
    return [file for each in inside if may_be_data(each.name) for file in _files_at(each)]
