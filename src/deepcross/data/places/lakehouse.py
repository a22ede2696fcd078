"""Delta, Iceberg and Hudi tables, and Spark's streaming sinks, whose folders hold dead files."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from deepcross.data.places.fetched import Copies
from deepcross.data.places.files import File, reading
from deepcross.data.spelling import mask
from deepcross.errors import DeepcrossError, require, warn
from deepcross.storage.stores import Url

Place: TypeAlias = Path | Url

DELTA, HUDI, ICEBERG = "a Delta table", "a Hudi table", "an Iceberg table"
MARKS = {"_delta_log": DELTA, ".hoodie": HUDI, "metadata": ICEBERG}
"""The folder that each kind of table keeps its versions in."""
_REMEDIES = {
    DELTA: "Give the table's own folder, by itself.",
    HUDI: "In Python, pass its scan as an Arrow stream, such as "
    "pyarrow.Table.from_batches(hudi_table.read()).to_reader().",
    ICEBERG: "In Python, pass its scan as an Arrow stream, such as PyIceberg's "
    "table.scan().to_arrow_batch_reader().",
}
_KNOWN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "deletionVectors"}
"""A Delta table with any other reader feature in use is not read file by file."""


class Scan(NamedTuple):
    name: str
    stream: Any
    errors: Callable[[], AbstractContextManager[None]]


def kind_of(folder: Place) -> str | None:
    for mark, kind in MARKS.items():
        inner = folder / mark
        if inner.is_dir() and (
            kind != ICEBERG or any(".metadata.json" in each.name for each in inner.iterdir())
        ):
            return kind
    return None


def refuse_parts(places: Sequence[Place]) -> None:
    """Refuse files and folders that are a table, or are in one."""
    for folder, kind in _tables_around(places):
        raise DeepcrossError(
            f"{folder} is {kind}, whose files also hold rows that were deleted or replaced.\n"
            f"{_REMEDIES[kind]}"
        )


def warn_of_part(file: Place) -> None:
    """A file that is given by name is read, but a shell's wildcard may have named dead ones."""
    for folder, kind in _tables_around([file]) if file.name.endswith(".parquet") else ():
        warn(
            f"Files of {folder.name}, {kind}, are read as they are, with any rows that were "
            f"deleted or replaced. {_REMEDIES[kind]}"
        )


def _tables_around(places: Sequence[Place]) -> Iterator[tuple[Place, str]]:
    for folder in _folders_around(places):
        with suppress(OSError, DeepcrossError):  # The folders above may be forbidden.
            if kind := kind_of(folder):
                yield folder, kind


def _folders_around(places: Sequence[Place]) -> list[Place]:
    """Those of the places that are folders, and all the folders above them."""
    nearest = {(place if place.is_dir() else place.parent).resolve(): None for place in places}
    return list({above: None for folder in nearest for above in (folder, *folder.parents)})


def committed(files: list[Place], file_at: Callable[[Place], File]) -> list[Place]:
    """Without the files that a Spark streaming job wrote, but did not enter in its log."""
    for folder in _folders_around(files):
        log, logged = folder / "_spark_metadata", False
        with suppress(OSError, DeepcrossError):  # The folders above may be forbidden.
            logged = "=" not in folder.name and log.is_dir()
        if logged:
            names = set(_logged_names(log, file_at))
            files = [f for f in files if f.name in names or folder not in f.resolve().parents]
    return files


def _logged_names(log: Place, file_at: Callable[[Place], File]) -> Iterator[str]:
    """The batches are read from the newest back to a compacted one, which holds all before it."""
    batches = [each for each in log.iterdir() if each.name.removesuffix(".compact").isdigit()]
    for batch in sorted(batches, key=lambda each: -int(each.name.removesuffix(".compact"))):
        for line in b"".join(file_at(batch).chunks()).splitlines()[1:]:
            yield unquote(json.loads(line)["path"].rpartition("/")[2])
        if batch.name.endswith(".compact"):
            return


def read_delta(
    folder: Place, file_at: Callable[[Place], File], copies: Copies
) -> list[File] | Scan:
    """The live files of the newest version, oldest first, or else the library's own scan."""
    require("delta", "deltalake")
    from deltalake import QueryBuilder

    with _errors(folder):
        table = _open_delta(folder, copies)
        features = set(table.protocol().reader_features or ())
        # Flattening fails when only some of the files have deletion vectors.
        live = pa.table(table.get_add_actions(flatten=False))
        if (
            features - _KNOWN_FEATURES - {"columnMapping"}
            or table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
            or not len(live)
            or any(":/" in path for path in live["path"].to_pylist())  # a shallow clone
        ):
            # With several partitions, the rows would come in another order each time.
            query = QueryBuilder({"datafusion.execution.target_partitions": "1"})
            rows = query.register("t", table).execute("select * from t")
            return Scan(folder.name, rows, lambda: _errors(folder))
        live = live.sort_by([("modification_time", "ascending"), ("path", "ascending")])
        files = {path: file_at(folder / path) for path in map(unquote, live["path"].to_pylist())}
        for vectors in table.deletion_vectors() if "deletionVectors" in features else ():
            for uri, kept in zip(*pa.record_batch(vectors).columns, strict=True):
                path = unquote(uri.as_py()).removeprefix(unquote(table.table_uri)).lstrip("/")
                files[path].deleted = 1 + np.flatnonzero(~mask(kept.values))
    # A file that is older than a column lacks it.
    absent = dict.fromkeys(field.name for field in table.schema().fields)
    for at, file in enumerate(files.values()):
        file.table = absent | dict(
            live["partition"][at] if "partition" in live.schema.names else {}
        )
    return list(files.values())


def _open_delta(folder: Place, copies: Copies) -> Any:
    from deltalake import DeltaTable

    # deltalake takes `%20` for a space, however it is escaped, so such a table gets another path.
    if isinstance(folder, Url):
        if "%" not in str(folder):
            url, options = folder.for_deltalake
            return folder.retried(lambda: DeltaTable(url, storage_options=options))
        (log := copies.new() / "_delta_log").mkdir(parents=True)
        for file in filter(Url.is_file, (folder / log.name).iterdir()):
            (log / file.name).write_bytes(file.read(0, file.size))
        return DeltaTable(log.parent)
    if "%" in str(folder := folder.resolve()):
        (links := copies.new()).mkdir()
        for each in folder.iterdir():
            (links / each.name).symlink_to(each)
        folder = links
    return DeltaTable(folder)


def _errors(folder: Place) -> AbstractContextManager[None]:
    from deltalake.exceptions import DeltaError

    if isinstance(folder, Url):
        return folder.errors()
    remedy = "Check that it is whole, or upgrade deltalake."
    return reading(f"The Delta table {folder}", remedy, (DeltaError,))
