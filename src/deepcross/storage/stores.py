"""Files and folders in the stores that `pyarrow.fs` opens. Their names never show a credential."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import quote, unquote

import pyarrow as pa

from deepcross.errors import DeepcrossError

# The path is taken as it is typed, as the stores' own commands do, so `?` and `%` may be in it.
_URL = re.compile(
    r"(?P<scheme>[A-Za-z][\w+.-]+)://(?:(?P<user>[^/:@]*):(?!\d+/)(?P<password>[^@]*)@)?"
    r"(?P<host>[^/?]*)(?P<path>.*?)(?P<query>\?\w+=.*)?",
    re.DOTALL,
)
_UPLOAD_BYTES = 32 << 20
_KEYS = "Check the credentials and the region in the store's environment variables."
_FAULTS = {
    r"NO_SUCH_BUCKET|NoSuchBucket|Bucket '.*' not found": (
        "there is no such bucket.\nCheck its name."
    ),
    r"NETWORK_CONNECTION|curlCode|UNAVAILABLE|DEADLINE_EXCEEDED|error sending request": (
        "the store does not answer, or the connection broke.\n"
        "Check the network, and any endpoint in the store's environment variables."
    ),
    r"(?i)ACCESS_?DENIED|PERMISSION_DENIED|UNAUTHENTICATED|INVALID_?ACCESS_?KEY|"
    r"SIGNATURE_?DOES|ExpiredToken|Forbidden|status 40[13]": f"the store refuses access.\n{_KEYS}",
    r"Unrecognized filesystem type": (
        "pyarrow does not open that kind of URL.\nCopy the file, or pipe it in as -."
    ),
}


def is_url(name: object) -> bool:
    return isinstance(name, str) and bool(_URL.fullmatch(name))


def shown_name(name: str | os.PathLike[str]) -> str:
    """A path, or a URL without its password and its options."""
    url = _URL.fullmatch(os.fspath(name))
    return f"{url['scheme']}://{url['host']}{url['path']}" if url else os.fspath(name)


def scheme_of(path: os.PathLike[str] | str) -> str | None:
    """`s3`, if the path is a URL or was made from one, which leaves it with one slash."""
    found = re.match(r"([A-Za-z][\w+.-]+):[/\\]", os.fspath(path))
    return found[1] if found and not os.path.lexists(f"{found[1]}:") else None


class Url:
    """A place in a store, with those methods of `Path` that finding files needs."""

    def __init__(self, given: str, verb: str = "read") -> None:
        from pyarrow import fs  # It loads each store's library.

        url = _URL.fullmatch(given)
        assert url
        self.parts = tuple(filter(None, url["path"].split("/")))
        self._root, self._verb = f"{url['scheme']}://{url['host']}", verb
        self._secrets = [url["user"], url["password"], *re.findall("=([^&]*)", url["query"] or "")]
        self._info: Any = None
        # Hadoop has its own names for S3.
        scheme = re.sub("^s3[an]$", "s3", url["scheme"].lower())
        login = f"{url['user']}:{quote(unquote(url['password']), '')}@" if url["password"] else ""
        path = "/".join(self.parts)
        with self.errors():
            self.store, key = fs.FileSystem.from_uri(
                f"{scheme}://{login}{url['host']}/{quote(path)}{url['query'] or ''}"
            )
        if isinstance(self.store, fs.S3FileSystem) and "tls_" not in (url["query"] or ""):
            # From a URL it tries a silent server 30 times. A copy has the class's default of three.
            self.store = copy(self.store)
        self._above = key.removesuffix(path).rstrip("/") + "/" if key != path else ""

    def __str__(self) -> str:
        return "/".join([self._root, *self.parts])

    def __truediv__(self, path: str) -> Self:
        return self._at((*self.parts, *path.split("/")))

    @property
    def key(self) -> str:
        """What `store` calls it."""
        return (self._above + "/".join(self.parts)).rstrip("/") or self._above

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.key.lstrip("/"))

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parents(self) -> list[Self]:
        """The nearest first, and the bucket last."""
        return [self._at(self.parts[:depth]) for depth in reversed(range(len(self.parts)))]

    @property
    def size(self) -> int:
        return int(self._looked_up().size)

    def is_file(self) -> bool:
        return bool(self._looked_up().is_file)

    def is_dir(self) -> bool:
        return bool(self._looked_up().type.name == "Directory")

    def iterdir(self) -> list[Self]:
        """What a folder holds, by name. Nothing, if there is no such folder."""
        from pyarrow.fs import FileSelector

        with self.errors():
            listed = self.store.get_file_info(FileSelector(self.key, allow_not_found=True))
        listed.sort(key=lambda info: info.base_name)
        return [self._at((*self.parts, info.base_name), info) for info in listed]

    def upload(self, file: Path) -> None:
        """Not by `pyarrow.fs.copy_files`, which does not report a part that failed."""
        with (
            file.open("rb") as source,
            self.errors(),
            self.store.open_output_stream(self.key, compression=None) as sink,
        ):
            while chunk := source.read(_UPLOAD_BYTES):
                sink.write(chunk)
                sink.flush()  # Otherwise all the parts would wait in memory.

    def check_bucket(self) -> None:
        """Refuse a bucket that is known to be absent. A key may be good for one folder only."""
        bucket, absent = self._at(()), False
        with suppress(DeepcrossError):
            absent = bool(bucket.key) and not bucket.is_dir()
        if absent:
            raise self._error("NO_SUCH_BUCKET")

    @contextmanager
    def errors(self, *also: type[Exception]) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException, *also) as error:
            raise self._error(str(error)) from None

    def _error(self, told: str) -> DeepcrossError:
        """The libraries' own words may hold an endpoint or a key."""
        fault = next((fault for sign, fault in _FAULTS.items() if re.search(sign, told)), None)
        if not fault:
            named = re.compile("KEY|SECRET|TOKEN|PASSWORD|ENDPOINT")
            for secret in [*self._secrets, *(v for k, v in os.environ.items() if named.search(k))]:
                told = told.replace(secret, "...") if len(secret or "") > 3 else told
            told = re.sub(r"\w+://\S+", "...", told.strip()).partition("\n")[0]
            fault = f"{told.rstrip('.')}.\nCheck the URL, and that the file is whole. {_KEYS}"
        return DeepcrossError(f"{self} cannot be {self._verb}: {fault}")

    def _at(self, parts: tuple[str, ...], info: Any = None) -> Self:
        other = copy(self)
        other.parts, other._info = parts, info
        return other

    def _looked_up(self) -> Any:
        if self._info is None:
            with self.errors():
                self._info = self.store.get_file_info(self.key)
        return self._info
