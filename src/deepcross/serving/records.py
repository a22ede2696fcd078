"""The bodies of the store's entries, which the workers and `collect` read back.

They are JSON, and hold the clients' own cells, so a model with other features can read them too.
"""

from collections.abc import Mapping
from typing import Any, TypedDict

import pyarrow as pa

from deepcross.data.readers.records import from_objects

LOG = "log"
"""The event table that the served log feeds."""
DESCRIPTION = "description"
"""The name of the value in which a server tells `collect` how its model was trained."""
REQUEST_ID, MODEL_ID, POSITION, PROPENSITY = "request_id", "model_id", "position", "propensity"

Columns = dict[str, list[Any]]


class Impressions(TypedDict):
    """The items of one answer, as rows of a training log in which nothing has happened yet."""

    id: str
    shared: dict[str, Any]
    rows: Columns
    time: str
    """The column of `rows` that holds epoch microseconds."""


class Feedback(Impressions):
    """One of those rows again, with one outcome set."""

    position: int
    outcome: str


class Description(TypedDict):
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


class Rows:
    """Entries' rows, gathered into columns. A column that an entry lacks is missing there."""

    def __init__(self) -> None:
        self.columns: Columns = {}
        self.size = 0
        self._times = set[str]()

    def add(self, rows: Mapping[str, list[Any]]) -> None:
        for name, cells in rows.items():
            self._padded(name).extend(cells)
        self.size += len(next(iter(rows.values()), ()))

    def add_impressions(self, shown: Impressions, time: str | None = None) -> None:
        """`time` renames their column of times."""
        rows = dict(shown["rows"])
        times = rows.pop(shown["time"])
        shared = {name: [value] * len(times) for name, value in shown["shared"].items()}
        self.add({time or shown["time"]: times, **shared, **rows, time or shown["time"]: times})
        self._times.add(time or shown["time"])

    def array(self, name: str) -> pa.Array:
        if name in self._times:
            return pa.array(self._padded(name), pa.timestamp("us", "UTC"))
        return from_objects(self._padded(name))

    def _padded(self, name: str) -> list[Any]:
        cells = self.columns.setdefault(name, [])
        cells += [None] * (self.size - len(cells))
        return cells
