"""A file's bytes and lines, wherever it is stored."""

import codecs
import hashlib
import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from deepcross.data.batch import place
from deepcross.data.limits import BATCH_BYTES, MAX_ROW_CHARACTERS
from deepcross.errors import DeepcrossError
from deepcross.settings.assignments import set_option

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".lz4": "lz4"}
_FIRST_CHUNK = 1 << 16

Constants = dict[str, Any]
"""The value that each row of a file has in a column: text, None, or an Arrow scalar."""


class File(ABC):
    """One input file, on a disk, in a store, in an archive or from a pipe."""

    location: Path | str
    """Where it is, so that no output replaces it."""
    remote = False
    """Whether reading a byte again would fetch it again."""
    size = 0
    """In bytes, or 0 where it is not known."""
    hashed = False
    """Whether reading it to its end also gives its `digest`."""
    again = True
    """Whether it may be read again after this pass."""
    eager = False
    """Whether its rows are given as they come, rather than in full batches."""
    deleted: np.ndarray | None = None
    """The numbers of the rows that its table's deletion vector removes."""

    def __init__(self, path: PurePath) -> None:
        self.path = path
        """Its name and its folders, which give its format and its partitions."""
        self.table: Constants = {}
        """The columns of the table that it is part of, for those that it lacks itself."""
        self._digest: str | None = None

    @property
    def compression(self) -> str | None:
        return compression(self.path)

    @abstractmethod
    def _opened(self) -> AbstractContextManager[IO[bytes] | io.RawIOBase]:
        """Its bytes as they are stored."""

    def random_access(self, whole: bool) -> Any:
        """A path or an open file, for a format that is not read in order."""
        return io.BytesIO(b"".join(self.chunks()))

    def chunks(self) -> Iterator[bytes]:
        """The first are small, since most readers stop after the header."""
        sha = hashlib.sha256() if self.hashed and not self._digest else None
        start = 0
        with self._opened() as stream:
            while chunk := stream.read(min(max(start, _FIRST_CHUNK), BATCH_BYTES)):
                start += len(chunk)
                if sha:
                    sha.update(chunk)
                yield chunk
        if sha:
            self._digest = sha.hexdigest()

    def open(self) -> pa.NativeFile:
        return pa.input_stream(self._raw(), self.compression)

    def bursts(self) -> Iterator[Any]:
        """As `open`, but in parts of whole lines of UTF-8, if there may be a wait between them."""
        yield self.open()

    def digest(self) -> str:
        """The SHA-256 of its bytes."""
        self.hashed = True
        with self.reading(self.path.name):
            for _ in self.chunks() if not self._digest else ():
                pass
        return str(self._digest)

    def reading(self, origin: str) -> AbstractContextManager[None]:
        return reading(origin)

    def waiting(self) -> bool:
        """Whether its next bytes have yet to be written."""
        return False

    def discard(self) -> None:  # noqa: B027
        """Remove any copy of it."""

    def _raw(self) -> io.BufferedReader:
        return io.BufferedReader(_Chunks(self.chunks()), 1)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        given, self._rest = rest[: len(buffer)], rest[len(buffer) :]
        buffer[: len(given)] = given
        return len(given)


class LocalFile(File):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.location = self._file = path
        self.size = path.stat().st_size

    def _opened(self) -> io.RawIOBase:
        return self._file.open("rb", buffering=0)

    def random_access(self, whole: bool) -> Any:
        return self._file


def may_be_data(name: str) -> bool:
    return not (name.lower().startswith((".", "_", "readme")) or name.endswith((".crc", ".md")))


def partitions(path: PurePath) -> Constants:
    """The `key=value` folders above a file."""
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def format_suffix(path: PurePath) -> str:
    """`.csv` for `day.CSV.gz`."""
    return (PurePath(path.stem) if compression(path) else path).suffix.lower()


def compression(path: PurePath) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


@contextmanager
def reading(
    origin: str,
    remedy: str = "If it is truncated or damaged, copy or export it again.",
    also: tuple[type[Exception], ...] = (),
) -> Iterator[None]:
    """Turns a failure to read into a message. `also` has a library's own classes of error."""
    try:
        yield
    except (OSError, pa.ArrowException, *also) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise DeepcrossError(f"{origin} cannot be read: {reason}.\n{remedy}") from error


class Lines:
    """A text file in blocks of whole lines, each of which ends in a line feed."""

    def __init__(self, file: File, origin: str, encoding: str) -> None:
        self.file, self.origin, self.encoding = file, origin, encoding

    def blocks(self, size: int = BATCH_BYTES) -> Iterator[tuple[int, bytes]]:
        """The number of each block's first line, and the block in UTF-8."""
        number = 1
        with self.file.reading(self.origin):
            try:
                for block in self._texts(size):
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
        with self.file.reading(self.origin), self.file.open() as stream:
            marked = self.file.again and stream.read(2) in (b"\xff\xfe", b"\xfe\xff")
        option = set_option("data.encoding", "utf-16" if marked else "cp1252")
        return DeepcrossError(
            f"{where} has bytes that are not {self.encoding.upper()} text.\nSave the file as "
            f"UTF-8, or name its encoding, such as {option}."
        )

    def _texts(self, size: int) -> Iterator[str]:
        eager = self.file.eager and codecs.lookup(self.encoding).name == "utf-8"
        for part in self.file.bursts() if eager else [self.file.open()]:
            # Undecodable bytes are kept until the block is encoded, which tells their row.
            with io.TextIOWrapper(part, self.encoding, "surrogateescape") as text:
                while block := text.read(size):
                    yield block + text.readline(MAX_ROW_CHARACTERS)

    def _check_last_line(self, block: str, number: int) -> None:
        if len(block) - block.rfind("\n", 0, -1) > MAX_ROW_CHARACTERS:
            raise DeepcrossError(
                f"{place(self.origin, number - block.endswith(chr(10)))} is longer than the limit "
                f"of {MAX_ROW_CHARACTERS:,} characters.\nPut each row on a line of its own."
            )


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
