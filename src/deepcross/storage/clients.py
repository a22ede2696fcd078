"""The two libraries that reach the stores, behind the same few methods.

pyarrow serves S3, for AWS's profiles and its search for a bucket's region, and HDFS. obstore serves
GCS and Azure, where pyarrow omits folders from listings, empties a blob before it uploads the new
one, and logs SAS tokens.
"""

import re
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote

FOLDER, ABSENT = -1, -2
"""These stand in place of a file's size."""
EMPTY_SEGMENT = "empty path segment"
"""obstore's words for a key with `//` in it, which neither library can read."""
_UPLOAD_BYTES = 32 << 20


class Root(NamedTuple):
    """All of a URL but its path."""

    scheme: str
    user: str
    password: str
    host: str
    query: str


class ArrowClient:
    def __init__(self, root: Root) -> None:
        from pyarrow import fs  # It loads each store's library.

        scheme, user, password, host, query = root
        login = f"{user}:{quote(password, '')}@" if password else ""
        self._store, self._top = fs.FileSystem.from_uri(f"{scheme}://{login}{host}/?{query}")
        self.delta_options: dict[str, str] = {}
        if scheme == "s3":
            if "tls_" not in query:
                # From a URL it tries a silent server 30 times. A copy has the default of three.
                self._store = copy(self._store)
            given = dict(parse_qsl(query))
            endpoint = given.get("endpoint_override", "")
            if endpoint and "://" not in endpoint:
                endpoint = f"{given.get('scheme', 'https')}://{endpoint}"
            options = {"region": self._store.region, "endpoint_url": endpoint}
            options |= {"access_key_id": user, "secret_access_key": password}
            self.delta_options = {f"aws_{name}": value for name, value in options.items() if value}
        self._opened = lru_cache(1)(self._store.open_input_file)

    def size(self, key: str) -> int:
        return _size(self._store.get_file_info(self._path(key)))

    def sizes(self, key: str) -> dict[str, int]:
        """Of what a folder holds, by name."""
        from pyarrow.fs import FileSelector

        listed = self._store.get_file_info(FileSelector(self._path(key), allow_not_found=True))
        if any(info.path == self._path(key) for info in listed):
            raise OSError(EMPTY_SEGMENT)
        return {info.base_name: _size(info) for info in listed}

    def read(self, key: str, start: int, count: int) -> bytes:
        return bytes(self._opened(self._path(key)).read_at(count, start))

    def upload(self, key: str, file: Path) -> None:
        if self._store.type_name == "s3":
            # An object appears when its stream is closed, which Ctrl-C in this thread would do.
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(self._write, self._path(key), file).result()
        folder = self._path(key.rpartition("/")[0]).rstrip("/")
        draft = f"{folder}/.deepcross-{secrets.token_hex(8)}"
        try:
            self._write(draft, file)
            self._store.move(draft, self._path(key))
        finally:
            with suppress(OSError):
                self._store.delete_file(draft)

    def _write(self, path: str, file: Path) -> None:
        """Not by `pyarrow.fs.copy_files`, which does not report a part that failed."""
        with file.open("rb") as source, self._store.open_output_stream(path, None) as sink:
            while chunk := source.read(_UPLOAD_BYTES):
                sink.write(chunk)
                sink.flush()  # Otherwise all the parts would wait in memory.

    def _path(self, key: str) -> str:
        return f"{self._top.rstrip('/')}/{key}" if key else self._top


def _size(info: Any) -> int:
    return int(info.size) if info.is_file else FOLDER if info.type.name == "Directory" else ABSENT


class ObstoreClient:
    def __init__(self, root: Root) -> None:
        from obstore.store import from_url

        scheme, user, password, host, query = root
        signed = re.search("(^|&)sig=", query)
        options: Any = {"sas_key": query} if signed else dict(parse_qsl(query))
        if password:
            options |= {"account_name": user, "account_key": password}
        self.delta_options = options
        self._store = from_url(
            f"{scheme}://{host}",
            config=options,
            client_options={"allow_http": True},  # An endpoint with http:// is taken as meant.
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
        )

    def size(self, key: str) -> int:
        with suppress(FileNotFoundError):
            if key and (size := self._store.head(key)["size"]):
                return size
        # An empty object may only mark a folder.
        return FOLDER if not key or next(iter(self._store.list(key, chunk_size=1)), ()) else ABSENT

    def sizes(self, key: str) -> dict[str, int]:
        listed = self._store.list_with_delimiter(key or None)
        sizes = {each["path"]: each["size"] for each in listed["objects"] if each["path"] != key}
        sizes |= dict.fromkeys(listed["common_prefixes"], FOLDER)
        return {path.rpartition("/")[2]: size for path, size in sizes.items()}

    def read(self, key: str, start: int, count: int) -> bytes:
        return bytes(self._store.get_range(key, start=start, length=count))

    def upload(self, key: str, file: Path) -> None:
        self._store.put(key, file)
