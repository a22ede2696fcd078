"""Tables whose folders keep the files of earlier versions, and so are not folders of Parquet."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from deepcross.data.places.fetched import Copies
from deepcross.data.places.files import File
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
_PLAIN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_OPTIONAL_FEATURES = {"deletionVectors", "columnMapping"}
"""A Delta table may allow these and not use them. With any other, only its scan reads it right."""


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
    """A file that is named is read, but a shell's wildcard names the dead ones too."""
    for folder, kind in _tables_around([file]) if file.name.endswith(".parquet") else ():
        warn(
            f"Files of {folder.name}, {kind}, are read as they are, with any rows that were "
            f"deleted or replaced. {_REMEDIES[kind]}"
        )


def _tables_around(places: Sequence[Place]) -> Iterator[tuple[Place, str]]:
    seen = set()
    for place in places:
        place = place.resolve() if isinstance(place, Path) else place
        for folder in [place, *place.parents] if place.is_dir() else place.parents:
            if str(folder) not in seen:
                seen.add(str(folder))
                kind = None
                with suppress(OSError, DeepcrossError):  # The folders above may be forbidden.
                    kind = kind_of(folder)
                if kind:
                    yield folder, kind


def committed(files: list[Place], file_at: Callable[[Place], File]) -> list[Place]:
    """Without the files that a Spark streaming job wrote, but did not enter in its log."""
    above = {str(folder): folder for file in files for folder in _absolute(file).parents}
    for folder in (folder for folder in above.values() if "=" not in folder.name):
        log, logged = folder / "_spark_metadata", False
        with suppress(OSError, DeepcrossError):  # The folders above may be forbidden.
            logged = log.is_dir()
        if not logged:
            continue
        batches = {each.name: each for each in log.iterdir()}
        # A compacted batch holds all those before it.
        numbers = {name: int(n) for name in batches if (n := name.split(".compact")[0]).isdigit()}
        first = max((numbers[name] for name in numbers if name.endswith(".compact")), default=0)
        names = set()
        for name in (name for name in numbers if numbers[name] >= first):
            lines = b"".join(file_at(batches[name]).chunks()).splitlines()[1:]
            names |= {unquote(json.loads(line)["path"].rpartition("/")[2]) for line in lines}
        inside = f"{folder / '_'}".removesuffix("_")
        files = [f for f in files if f.name in names or not str(_absolute(f)).startswith(inside)]
    return files


def _absolute(place: Place) -> Place:
    return place.absolute() if isinstance(place, Path) else place


def read_delta(
    folder: Place, file_at: Callable[[Place], File], copies: Copies
) -> list[File] | Scan:
    """The live files of the newest version, oldest first, or else the library's own scan."""
    require("delta", "deltalake")
    with _errors(folder):
        table = _open_delta(folder, copies)
        features = set(table.protocol().reader_features or ())
        names = [field.name for field in table.schema().fields]
        live = pa.table(table.get_add_actions(flatten=True))
        if (
            features - _PLAIN_FEATURES - _OPTIONAL_FEATURES
            or table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
            or not len(live)
            or any(":/" in path for path in live["path"].to_pylist())  # a shallow clone
            or ("deletionVectors" in features and len(pa.table(table.deletion_vectors())))
        ):
            if len(live):
                warn(
                    f"The rows of {folder.name} come in no fixed order, since only deltalake's "
                    "scan reads that table. To tell whose each score is, --keep an id."
                )
            return Scan(folder.name, table.scan(), lambda: _errors(folder))
    live = live.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    keys = {name: f"partition.{name}" for name in table.metadata().partition_columns}
    files = [file_at(folder / unquote(path)) for path in live["path"].to_pylist()]
    for at, file in enumerate(files):
        # A file that is older than a column lacks it.
        file.table = {name: live[keys[name]][at] if name in keys else None for name in names}
    return files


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


@contextmanager
def _errors(folder: Place) -> Iterator[None]:
    from deltalake.exceptions import DeltaError

    if isinstance(folder, Url):
        with folder.errors():
            yield
        return
    try:
        yield
    except (DeltaError, OSError, pa.ArrowException) as error:
        told = str(error).strip().partition("\n")[0].rstrip(".")
        raise DeepcrossError(
            f"The Delta table {folder} cannot be read: {told}.\n"
            "Check that it is whole, or upgrade deltalake."
        ) from None
