"""The bodies of the store's entries, which the workers and `collect` read back.

They are JSON, and hold the clients' own cells, so a model with other features can read them too.
"""

from typing import Any, Required, TypedDict

import pyarrow as pa
from pydantic_core import from_json

from deepcross.data.readers.records import from_objects
from deepcross.errors import DeepcrossError
from deepcross.serving.store import Store

STORE_FORMAT = 1
"""The version of the entries and the snapshots, which outlive an upgrade."""
DESCRIPTION = "description"
"""The name of the value in which a server tells `collect` how its model was trained."""

Columns = dict[str, list[Any]]


class Record(TypedDict, total=False):
    """Events have only `rows`. A ranking is rows of a training log in which nothing has happened
    yet, and feedback is one of those rows again, with one `outcome` set.
    """

    rows: Required[Columns]
    shared: dict[str, Any]
    time: str
    """The column of `rows` that holds epoch microseconds."""
    id: str
    position: int
    outcome: str


class Description(TypedDict):
    format: int
    store_id: str
    retention: float
    settings: dict[str, Any]
    """Those that train on the served log."""
    positives: list[str]
    """The columns of a recommender's log. For any other model, none."""
    earlier: dict[str, dict[str, int | None]]
    """Each event table's files from before the store, with their sizes. A URL has none.

    Only a table's first files count, since later ones may repeat the store's events.
    """


def description_in(store: Store) -> Description | None:
    """None if no server has used the store. One that a later release has written is refused."""
    about: Description | None = from_json(store.get(DESCRIPTION) or b"null")
    if about and about["format"] > STORE_FORMAT:
        raise DeepcrossError(
            f"The store {store.name} has format version {about['format']}, and this deepcross "
            f"reads up to version {STORE_FORMAT}.\nUpgrade deepcross."
        )
    return about


def rows_in(record: Record) -> int:
    return len(next(iter(record["rows"].values()), ()))


class Rows:
    """Records' rows, gathered into columns. A column that a record lacks is missing there."""

    def __init__(self) -> None:
        self.columns: Columns = {}
        self.size = 0
        self._times = set[str]()

    def add(self, record: Record, time: str | None = None) -> None:
        """`time` renames the column of times of a ranking or of feedback."""
        count = rows_in(record)
        columns = {name: [value] * count for name, value in record.get("shared", {}).items()}
        columns |= record["rows"]
        if own := record.get("time"):
            columns[time or own] = columns.pop(own)
            self._times.add(time or own)
        for name, cells in columns.items():
            self._padded(name).extend(cells)
        self.size += count

    def array(self, name: str) -> pa.Array:
        if name in self._times:
            return pa.array(self._padded(name), pa.timestamp("us", "UTC"))
        return from_objects(self._padded(name))

    def _padded(self, name: str) -> list[Any]:
        cells = self.columns.setdefault(name, [])
        cells += [None] * (self.size - len(cells))
        return cells
