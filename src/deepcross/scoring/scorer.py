"""The interface of a loaded model, whether torch or ONNX Runtime runs it."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from deepcross.data.batch import Batch, LinkedTable, RowError
from deepcross.data.groups import ONE_LIST, list_starts
from deepcross.data.joined import NONE, Joins
from deepcross.data.names import respell
from deepcross.data.readers.records import Objects
from deepcross.derive.events import Events
from deepcross.features.kinds.base import Column
from deepcross.features.stages.columns import columns_of
from deepcross.scoring.manifest import Manifest
from deepcross.scoring.objects import Cells, Origins
from deepcross.settings import DataSettings


class Scores(NamedTuple):
    predictions: np.ndarray
    """float32 [rows, outcomes]"""
    anomalies: np.ndarray
    """[columns, states]: in how many rows each column is in each of `anomalies.STATES`."""


class Shared(NamedTuple):
    """Columns that many rows have in common, such as a context's or a table's."""

    prepared: Any
    """What `Scorer.prepare` gave."""
    picks: np.ndarray
    """For each scored row, its index into `prepared`. A single index is broadcast to all."""


class Scorer(ABC):
    """A saved model, ready to score: a folder in torch, or an ONNX file in ONNX Runtime."""

    manifest: Manifest
    reading: DataSettings | None = None
    """How to read the files to be scored, if they differ from the training files."""
    joins: Joins = NONE
    """The tables that are joined to the rows that it scores."""
    recommender: Any = None
    """The `retrieval.Recommender` whose ranker this is, once it has its events."""
    events: Events | None = None
    """What fills in its event features, if it has any."""

    @abstractmethod
    def prepare(self, cells: Batch | Objects, count: int) -> Any:
        """Precompute what depends on these columns alone, for `count` rows."""

    @abstractmethod
    def combine(
        self, cells: Batch | Objects, shared: Sequence[Shared], count: int, starts: np.ndarray
    ) -> Scores:
        """Score `count` rows, each of whose `columns` is in `cells` or in one of the `shared`.

        `starts` has the first row of each list. Only a model with a `group` reads it.
        """

    def score(
        self,
        rows: Cells,
        context: Sequence[Shared] = (),
        skip: Container[str] = (),
        starts: np.ndarray | None = None,
    ) -> Scores:
        """Score some rows. The `context` supplies the columns in `skip`.

        Without `starts`, the rows name their own lists.
        """
        starts = self.list_starts(rows) if starts is None else starts
        own, shared = self.split(rows, [name for name in self.columns if name not in skip])
        return self.combine(own, [*context, *shared], len(rows), starts)

    def list_starts(self, rows: Cells) -> np.ndarray:
        """The first row of each list, by the `group` column."""
        return list_starts(rows.only(self.group), self.group) if self.group else ONE_LIST

    def split(self, rows: Cells, names: Sequence[str]) -> tuple[Batch | Objects, list[Shared]]:
        """Split columns into the rows' own cells, and each joined table's prepared rows."""
        own, joined = [], dict[LinkedTable, tuple[dict[str, str], np.ndarray]]()
        for name in names:
            if (link := rows.links.get(name)) and link.table in joined:
                joined[link.table][0][name] = link.name
            elif link and (found := rows.table_rows(name)) is not None:
                joined[link.table] = {name: link.name}, found
            else:
                own.append(name)
        return rows.select(own), [self.from_table(table, *used) for table, used in joined.items()]

    def from_table(self, table: LinkedTable, names: Mapping[str, str], rows: np.ndarray) -> Shared:
        """Some rows of a table. All of it is prepared once, and cached while it is loaded."""

        def whole() -> Any:
            with suppress(RowError):  # A bad cell is an error only for the rows that join to it.
                return self.prepare(table.whole(names), table.size + 1)

        def expected() -> set[str]:
            return (self.by_name.keys() & respell(table.names, self.columns)) - {*self.constants}

        # Cache only the full set of columns, or each subset that a context leaves would add a copy.
        if names.keys() >= table.kept(self._token, expected):
            prepared = table.kept((self._token, *names.items()), whole)
            if prepared is not None:
                return Shared(prepared, rows)
        distinct, picks = np.unique(rows, return_inverse=True)
        with as_trained():
            return Shared(self.prepare(table.joined(names, distinct), len(distinct)), picks)

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached properties."""
        kept = (n for n in vars(self) if not isinstance(getattr(type(self), n, 0), cached_property))
        return {name: vars(self)[name] for name in kept}

    @property
    def group(self) -> str | None:
        """The column that names each row's list, if scores depend on the lists."""
        return self.manifest.data.group

    @property
    def keys(self) -> list[str]:
        """Its tables' join keys, spelt as the model's columns are."""
        given = [table.key for table in self.joins.tables]
        return given if self.by_name.keys() >= set(given) else respell(given, self.columns)

    @cached_property
    def origins(self) -> dict[tuple[Any, ...], Origins]:
        """`Plan`'s cache, by the input's columns."""
        return {}

    @cached_property
    def _token(self) -> object:
        """This scorer's key in a table's cache. `self` would keep the scorer alive."""
        return object()

    @cached_property
    def columns(self) -> list[str]:
        return [column["name"] for column in self.manifest.columns]

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that a caller supplies, in the rows, the context or a table."""
        names = [name for name in self.columns if name not in self.constants]
        names = self.manifest.events.given(names) if self.manifest.events else names
        return [name for name in names if name not in self.constants]  # An event's key may be one.

    @cached_property
    def derived(self) -> list[str]:
        """The columns that are made from events."""
        made = self.manifest.events.features if self.manifest.events else ()
        return [name for name in self.columns if name in made and name not in self.constants]

    @cached_property
    def by_name(self) -> dict[str, Column[Any]]:
        """The columns as the manifest has them, which is without their vocabularies."""
        return columns_of(self.manifest.columns)

    @cached_property
    def anomaly_rates(self) -> np.ndarray:
        """[columns, states]: the shares of missing, unseen and out-of-range rows in training."""
        return np.array([self.manifest.anomaly_rates[name] for name in self.columns])

    @cached_property
    def constants(self) -> dict[str, str]:
        """The `serve_as` columns, which are unknown at serving time, with their values."""
        values = {c["name"]: c["settings"]["serve_as"] for c in self.manifest.columns}
        return {name: value for name, value in values.items() if value is not None}

    @cached_property
    def ranking_constants(self) -> dict[str, str]:
        """`constants`, and the columns that are unknown until the candidates are ranked."""
        values = {c["name"]: c["settings"].get("rank_as") for c in self.manifest.columns}
        return self.constants | {name: value for name, value in values.items() if value is not None}


def names_of(cells: Batch | Objects) -> tuple[str, ...]:
    return tuple(cells.columns if isinstance(cells, Batch) else cells)


@contextmanager
def as_trained(origin: str = "") -> Iterator[None]:
    """Drop the remedies that only training can follow. `origin` replaces the cell's place."""
    try:
        yield
    except RowError as error:
        if origin:
            error.origin, error.row = origin, None
        error.after = error.when_trained
        error.args = (error.reworded(error.origin),)
        raise error from None
