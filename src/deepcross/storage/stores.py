"""Files and folders in object stores and HDFS. Names and errors never show a credential."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path, PurePosixPath
from typing import Self, TypeVar
from urllib.parse import quote, unquote

from deepcross.errors import DeepcrossError
from deepcross.storage.clients import EMPTY_SEGMENT, FOLDER, ArrowClient, ObstoreClient, Root

T = TypeVar("T")

# The path is taken as it is typed, as the stores' own commands do, so `?` and `%` may be in it.
# Only Hadoop's hosts have ports. Elsewhere, `id:12/ab@` is a secret that begins with digits.
_URL = re.compile(
    r"(?P<scheme>(?P<hadoop>hdfs|viewfs)|[A-Za-z][\w+.-]+)://"
    r"(?:(?P<user>[^/:@]*):(?(hadoop)(?!\d+/))(?P<password>[^@]*)@)?"
    r"(?P<host>[^/?]*)(?P<path>.*?)(?:\?(?P<query>\w+=.*))?",
    re.DOTALL,
)
_AZURE_PATH = re.compile(r"^(abfss?://(?:\w+:[^@]*@)?)(\w+\.blob\.core\.windows\.net)/([^/?]+)")
_SCHEMES = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfss": "abfs", "az": "abfs"}
_BUSY = re.compile(r"SLOW_?DOWN|THROTTL|SERVICE_UNAVAILABLE|(status|code:) (429|50[0234])\b", re.I)
_PAUSES = (0.5, 1, 2, 4, 8, 15, 30, 30, 30)
"""The seconds between the tries of a request that a busy store turns away."""
_KEYS = "Check the credentials and the region in the store's environment variables."
_ERRORS: dict[str | re.Pattern[str], str] = {
    r"NO_SUCH_BUCKET|NoSuchBucket|ContainerNotFound|Bucket '.*' not found": (
        "there is no such bucket.\nCheck its name."
    ),
    _BUSY: "the store is still too busy after two minutes.\nTry again later.",
    r"NETWORK_CONNECTION|curlCode|error sending request": (
        "the store does not answer, or the connection broke.\n"
        "Check the network, and any endpoint in the store's environment variables."
    ),
    r"(?i)ACCESS_?DENIED|PERMISSION_DENIED|UNAUTHENTICATED|INVALID_?ACCESS_?KEY|"
    r"SIGNATURE_?DOES|ExpiredToken|Forbidden|status 40[13]": f"the store refuses access.\n{_KEYS}",
    EMPTY_SEGMENT: "it holds keys with // in them.\nRename those with single slashes.",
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


def without_file_scheme(name: T) -> T | str:
    """A `file://` URL as its path. All else is unchanged."""
    start = r"(?i)^file://(localhost)?(/(?=[a-z]:)|(?=/))"
    return re.sub(start, "", name) if isinstance(name, str) else name


class Url:
    """A place in a store, with those methods of `Path` that finding files needs."""

    def __init__(self, given: str, verb: str = "read") -> None:
        # Azure's other spelling has the container in the path.
        given = _AZURE_PATH.sub(r"\1\3@\2", given)
        url = _URL.fullmatch(given)
        assert url
        self.parts = tuple(filter(None, url["path"].split("/")))
        self._shown, self._verb = f"{url['scheme']}://{url['host']}", verb
        self._secrets = [url["user"], url["password"], *re.findall("=([^&]*)", url["query"] or "")]
        self._size: int | None = None
        scheme = _SCHEMES.get(url["scheme"].lower(), url["scheme"].lower())
        user, password, query = (url[part] or "" for part in ("user", "password", "query"))
        self._root = Root(scheme, user, unquote(password), url["host"], query)
        with self.errors():
            self._client = (ObstoreClient if scheme in ("gs", "abfs") else ArrowClient)(self._root)

    def __str__(self) -> str:
        return "/".join([self._shown, *self.parts])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __truediv__(self, path: str) -> Self:
        return self._at((*self.parts, *path.split("/")))

    @property
    def identity(self) -> str:
        """The same for all spellings of one object, so that no output replaces an input."""
        scheme, host = self._root.scheme, self._root.host
        bucket = {"abfs": host.partition("@")[0], "hdfs": ""}.get(scheme, host)
        return f"{scheme}://{bucket}/{self._key}"

    @property
    def for_deltalake(self) -> tuple[str, dict[str, str]]:
        """Its URL and its storage options."""
        url = f"{self._root.scheme}://{self._root.host}/{quote(self._key)}"
        return url, {"max_retries": "3", "allow_http": "true", **self._client.delta_options}

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self._root.host, *self.parts)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> Self:
        return self._at(self.parts[:-1])

    @property
    def parents(self) -> list[Self]:
        """The nearest first, and the bucket last."""
        return [self._at(self.parts[:depth]) for depth in reversed(range(len(self.parts)))]

    @property
    def size(self) -> int:
        if self._size is None:
            self._size = self.retried(lambda: self._client.size(self._key))
        return self._size

    def resolve(self) -> Self:
        return self

    def is_file(self) -> bool:
        return self.size >= 0

    def is_dir(self) -> bool:
        return self.size == FOLDER

    def iterdir(self) -> list[Self]:
        """What a folder holds, by name. Nothing, if there is no such folder."""
        sizes = self.retried(lambda: self._client.sizes(self._key))
        return [self._at((*self.parts, name), sizes[name]) for name in sorted(sizes)]

    def read(self, start: int, most: int) -> bytes:
        if not self.is_file():
            raise self._error("There is no such file")
        count = min(most, self.size - start)
        if count <= 0:
            return b""
        return self.retried(lambda: self._client.read(self._key, start, count))

    def upload(self, file: Path) -> None:
        """Replace the object, or on an error leave it as it was."""
        self.retried(lambda: self._client.upload(self._key, file))

    def check_bucket(self) -> None:
        """Refuse a bucket that is known to be absent. Credentials may be limited to one folder."""
        absent = False
        with suppress(DeepcrossError):
            absent = not self._at(()).is_dir()
        if absent:
            raise self._error("NO_SUCH_BUCKET")

    def retried(self, request: Callable[[], T]) -> T:
        """Wait out a busy store here, where Ctrl-C works. The libraries make three quick tries."""
        with self.errors():
            for seconds in _PAUSES:
                try:
                    return request()
                except Exception as error:
                    if not _BUSY.search(str(error)):
                        raise
                time.sleep(seconds)
            return request()

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except DeepcrossError:
            raise
        except Exception as error:  # Each library has its own classes.
            raise self._error(str(error)) from None

    @property
    def _key(self) -> str:
        return "/".join(self.parts)

    def _error(self, reason: str) -> DeepcrossError:
        """The library's own message may hold an endpoint or a key, so those are masked."""
        known = next((known for sign, known in _ERRORS.items() if re.search(sign, reason)), None)
        if not known:
            named = re.compile("KEY|SECRET|TOKEN|PASSWORD|ENDPOINT")
            for secret in [*self._secrets, *(v for k, v in os.environ.items() if named.search(k))]:
                reason = reason.replace(secret, "...") if len(secret or "") > 3 else reason
            reason = re.sub(r"\w+://\S+", "...", reason.strip()).partition("\n")[0]
            known = f"{reason.rstrip('.')}.\nCheck the URL, and that the file is whole. {_KEYS}"
        return DeepcrossError(f"{self} cannot be {self._verb}: {known}")

    def _at(self, parts: tuple[str, ...], size: int | None = None) -> Self:
        other = copy(self)
        other.parts, other._size = parts, size
        return other
