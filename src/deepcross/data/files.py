"""Finding the files that a path, a folder or a glob stands for, and opening them."""

import glob
import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO
from urllib.parse import unquote

import pyarrow as pa

from deepcross.data.batch import place
from deepcross.data.limits import BATCH_BYTES, MAX_ROW_CHARACTERS
from deepcross.errors import DeepcrossError

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".lz4": "lz4"}


def find_files(given: str | os.PathLike[str]) -> list[Path]:
    if given == "":  # As a path it is the current folder, but it comes of an unset variable.
        raise DeepcrossError("The path of the data is empty. Name a file, a folder or a glob.")
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path.expanduser raises on "~typo")
    try:
        if path.is_file():
            return [path]
        if path.is_dir():
            found = _in_folder(path)
        elif path.exists():
            raise DeepcrossError(f"{given} is not a regular file. Save its rows to one first.")
        else:
            found = _matching(path)
    except OSError as error:
        raise DeepcrossError(f"{given} cannot be read: {error.strerror}.") from None
    if not found:
        problem = "is a folder with no data files" if path.is_dir() else "matches no file"
        raise DeepcrossError(f"{given} {problem}. Check the path.")
    return list(dict.fromkeys(found))


def _matching(pattern: Path) -> list[Path]:
    """The files of a glob. A wildcard passes over whatever the reading of a folder would."""
    matched = map(Path, sorted(glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    return [
        file
        for match in matched
        if all(_may_be_data(Path(part)) for part in match.parts if part not in pattern.parts)
        for file in _files_at(match)
    ]


def _in_folder(folder: Path) -> list[Path]:
    inside = filter(_may_be_data, sorted(folder.iterdir()))
    return [file for path in inside for file in _files_at(path)]


def _files_at(path: Path) -> list[Path]:
    if path.is_dir():
        return _in_folder(path)
    return [path] if path.stat().st_size else []  # Spark leaves empty parts


def _may_be_data(path: Path) -> bool:
    aside = path.name.lower().startswith((".", "_", "readme")) or path.suffix in (".crc", ".md")
    return not aside


def partitions(path: Path) -> dict[str, str | None]:
    """The `key=value` folders above a file."""
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def format_suffix(path: Path) -> str:
    """`.csv` for `day.CSV.gz`."""
    return (Path(path.stem) if compression(path) else path).suffix.lower()


def compression(path: Path) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Turns the failure to read a file into a message that names it."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise DeepcrossError(
            f"{origin} cannot be read: {str(error).strip().rstrip('.')}.\n"
            "If it is truncated or damaged, copy or export it again."
        ) from None


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression(path))


class Lines:
    """A text file in blocks of whole lines, each of which ends in a line feed."""

    def __init__(self, path: Path, origin: str, encoding: str) -> None:
        self.path, self.origin, self.encoding = path, origin, encoding

    def blocks(self, size: int = BATCH_BYTES) -> Iterator[tuple[int, bytes]]:
        """The number of each block's first line, and the block in UTF-8."""
        number = 1
        with reading(self.origin), self._open() as text:
            try:
                while block := text.read(size):
                    block += text.readline(MAX_ROW_CHARACTERS)
                    # Files that were joined each bring their byte order mark.
                    block = block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                    lines = block.count("\n")
                    self._check_last_line(block, number + lines)
                    yield number, (block if block.endswith("\n") else block + "\n").encode()
                    number += lines
            except UnicodeEncodeError as error:
                row = number + error.object.count("\n", 0, error.start)
                raise self.undecodable(place(self.origin, row)) from None
            except UnicodeError:
                raise self.undecodable(self.origin) from None

    def decodes(self) -> bool:
        try:
            return not any(b"\0" in block for _, block in self.blocks())
        except DeepcrossError:
            return False

    def undecodable(self, where: str) -> DeepcrossError:
        return DeepcrossError(
            f"{where} has bytes that are not {self.encoding.upper()} text.\nSave the file as "
            "UTF-8, or name its encoding, such as --set data.encoding=cp1252 or utf-16."
        )

    def _open(self) -> TextIO:
        # Undecodable bytes are kept until the block is encoded, which tells their row.
        return io.TextIOWrapper(open_bytes(self.path), self.encoding, "surrogateescape")

    def _check_last_line(self, block: str, number: int) -> None:
        if len(block) - block.rfind("\n", 0, -1) > MAX_ROW_CHARACTERS:
            raise DeepcrossError(
                f"{place(self.origin, number - block.endswith(chr(10)))} is longer than the limit "
                f"of {MAX_ROW_CHARACTERS:,} characters.\nPut each row on a line of its own."
            )


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
