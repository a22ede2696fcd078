"""Tables whose folders keep the files of earlier versions, and so are not folders of Parquet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import pyarrow as pa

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
    "pyarrow.Table.from_batches(hudi_table.read_snapshot()).to_reader().",
    ICEBERG: "In Python, pass its scan as an Arrow stream, such as PyIceberg's "
    "table.scan().to_arrow_batch_reader().",
}
_PLAIN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
"""With any other, a Delta table's rows are not just those of its live files."""
_STORE = {"max_retries": "3", "allow_http": "true"}
"""As pyarrow does: give up soon, and take an endpoint that begins with http:// as meant."""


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


def read_delta(folder: Place, file_at: Callable[[Place], File]) -> list[File] | Scan:
    """The live files of the newest version, oldest first, or else the library's own scan."""
    require("delta", "deltalake")
    from deltalake import DeltaTable

    with _errors(folder):
        table = DeltaTable(str(folder), storage_options=_STORE if isinstance(folder, Url) else None)
        protocol, names = table.protocol(), [field.name for field in table.schema().fields]
        live = pa.table(table.get_add_actions(flatten=True))
        if (
            protocol.min_reader_version == 2
            or set(protocol.reader_features or ()) - _PLAIN_FEATURES
            or not len(live)
            or any(":/" in path for path in live["path"].to_pylist())  # a shallow clone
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


@contextmanager
def _errors(folder: Place) -> Iterator[None]:
    from deltalake.exceptions import DeltaError

    if isinstance(folder, Url):
        with folder.errors(DeltaError):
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
