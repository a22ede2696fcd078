"""Files whose bytes come from a store or a pipe. Whatever is read twice comes from a copy."""

import io
import os
import re
import select
import shutil
import stat
import sys
import tempfile
import threading
import time
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa

from deepcross.data.limits import MAX_ROW_CHARACTERS
from deepcross.data.places.files import File, reading
from deepcross.errors import DeepcrossError
from deepcross.outputs import disk_errors
from deepcross.storage.stores import Url

STANDARD_INPUT = "-"
PAUSE_SECONDS = 0.2
"""How long a pipe's rows wait for others to fill their batch."""
_FOOTER_BYTES = 1 << 16
"""What Arrow fetches of a Parquet file to find its columns."""
_SIGNATURES = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


class Copies:
    """A temporary folder that is made on first use, and removed with this object."""

    def __init__(self, parent: Path | None) -> None:
        self._parent, self._numbers = parent or Path(tempfile.gettempdir()), count()

    def new(self) -> Path:
        return self._folder / str(next(self._numbers))

    def errors(self) -> AbstractContextManager[None]:
        return disk_errors(f"{self._parent}, where a copy of the input is kept")

    @cached_property
    def _folder(self) -> Path:
        self._parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(prefix="deepcross-copies-", dir=self._parent)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)


class Fetched(File):
    """Each byte is fetched once. If it may be read `again`, it is also added to the copy."""

    def __init__(self, path: PurePath, copies: Copies) -> None:
        super().__init__(path)
        self._copies, self._lock = copies, threading.Lock()
        self._fetched = self._copied = 0
        self._ended = False

    @abstractmethod
    def _fetch(self, start: int, most: int) -> bytes:
        """The next bytes, or none at the end."""

    def discard(self) -> None:
        if self._copied:
            self._copy.unlink()
            self._copied = 0

    def random_access(self, whole: bool) -> Any:
        self.again = True
        for _ in self.chunks() if not self._ended else ():
            pass
        with self._copies.errors():
            self._copy.touch()
        return self._copy

    def _opened(self) -> io.RawIOBase:
        return _Ranges(self._read, self.size)

    def _read(self, start: int, most: int) -> bytes:
        with self._lock:
            if start < self._copied:
                with self._copy.open("rb") as copy:
                    copy.seek(start)
                    return copy.read(most)
            assert start == self._fetched, "A second pass needs Passes.again."
            chunk = b"" if self._ended else self._fetch(start, most)
            self._fetched, self._ended = start + len(chunk), not chunk
            if self.again and chunk:
                with self._copies.errors(), self._copy.open("ab") as copy:
                    self._copied += copy.write(chunk)
            return chunk

    @cached_property
    def _copy(self) -> Path:
        return self._copies.new()


class Stored(Fetched):
    remote = True

    def __init__(self, url: Url, copies: Copies) -> None:
        super().__init__(url.path, copies)
        self.location, self.size, self._url = url.identity, url.size, url

    def reading(self, origin: str) -> AbstractContextManager[None]:
        return self._url.errors()

    def random_access(self, whole: bool) -> Any:
        """Unless the whole file is wanted, only the columns that are read are fetched."""
        whole = whole or self._fetched > 0 or self.size <= _FOOTER_BYTES
        return super().random_access(whole) if whole else _Ranges(self._url.read, self.size)

    def _fetch(self, start: int, most: int) -> bytes:
        return self._url.read(start, most)


class _Ranges(io.RawIOBase):
    """A seekable file over a function that reads up to so many bytes from an offset."""

    def __init__(self, read_at: Callable[[int, int], bytes], size: int) -> None:
        self._read_at, self._size, self._at = read_at, size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        chunk = self._read_at(self._at, self._size if size < 0 else size)
        self._at += len(chunk)
        return chunk


class Pipe(Fetched):
    def __init__(self, name: str, copies: Copies) -> None:
        standard = name == STANDARD_INPUT
        # A shell calls `<(command)` /dev/fd/63.
        shown = "standard input" if standard else re.sub(r"^\d+$", r"pipe \g<0>", Path(name).name)
        super().__init__(PurePath(shown), copies)
        self.location = Path("/dev/stdin" if standard else name)
        if standard and not hasattr(sys.stdin, "buffer"):
            raise DeepcrossError("There is no standard input to read as -.\nName a file.")
        with reading(shown):
            self._pipe: Any = sys.stdin.buffer if standard else Path(name).open("rb")  # noqa: SIM115
        if not standard:
            weakref.finalize(self, self._pipe.close)

    @cached_property
    def compression(self) -> str | None:
        """By its first bytes, since a pipe has no extension."""
        with pa.input_stream(self._raw(), None) as stream:
            start = stream.read(4)
        found = (codec for signature, codec in _SIGNATURES.items() if start.startswith(signature))
        return next(found, super().compression)

    def waiting(self) -> bool:
        return not (self._ended or self._ready(0))

    def bursts(self) -> Iterator[Any]:
        if self.compression:
            yield self.open()
            return
        rest = b""
        for chunk in self.chunks():
            rest += chunk
            end = 1 + max(rest.rfind(b"\n"), rest.rfind(b"\r", 0, -1))
            if end or len(rest) > 4 * MAX_ROW_CHARACTERS:  # Such a line is refused.
                yield io.BytesIO(rest[: end or None])
                rest = rest[end:] if end else b""
        yield io.BytesIO(rest)

    def _fetch(self, start: int, most: int) -> bytes:
        parts = [self._pipe.read1(most)]
        size, deadline = len(parts[0]), time.monotonic() + PAUSE_SECONDS
        while parts[-1] and size < most and self._ready(max(deadline - time.monotonic(), 0)):
            parts.append(self._pipe.read1(most - size))
            size += len(parts[-1])
        return b"".join(parts)

    def _ready(self, seconds: float) -> bool:
        with suppress(OSError, ValueError):  # Windows cannot tell, so there a batch is filled.
            return bool(select.select([self._pipe], [], [], seconds)[0])
        return True


def is_pipe(name: object) -> bool:
    """Whether it names something that gives its bytes only once."""
    if name == STANDARD_INPUT:
        return True
    with suppress(OSError, ValueError):
        mode = Path(name).stat().st_mode if isinstance(name, str | os.PathLike) else 0
        return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)
    return False
