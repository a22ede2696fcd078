"""What scoring asks of a model, whatever runs its network."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from deepcross.data.batch import IN_MEMORY, Batch, RowError, place
from deepcross.data.joined import NONE, Joins
from deepcross.data.names import respell
from deepcross.data.readers.records import Objects
from deepcross.data.tables import SideTable
from deepcross.errors import DeepcrossError
from deepcross.features.kinds.base import Column
from deepcross.features.stages.columns import columns_of
from deepcross.scoring.manifest import Manifest
from deepcross.settings import DataSettings


class Scores(NamedTuple):
    predictions: np.ndarray
    """float32 [rows, outcomes]"""
    unfamiliar: np.ndarray
    """[columns, states]: in how many rows each column is in each of `unfamiliar.STATES`."""


class Shared(NamedTuple):
    """Columns that many rows have in common, such as a context's or a table's."""

    prepared: Any
    """What `Scorer.prepare` gave."""
    picks: np.ndarray
    """For each row that is scored, its row among those. A single pick stands for all."""


class Scorer(ABC):
    """A saved model, ready to score: a folder in torch, or an ONNX file in ONNX Runtime."""

    manifest: Manifest
    reading: DataSettings | None = None
    """How to read the files to be scored, if not as those of training were."""
    joins: Joins = NONE
    """The tables that are joined to the rows that it scores."""

    @abstractmethod
    def prepare(self, cells: Batch | Objects, count: int) -> Any:
        """All that can be worked out from some of the columns alone, for `count` rows."""

    @abstractmethod
    def combine(self, cells: Batch | Objects, shared: Sequence[Shared], count: int) -> Scores:
        """Score `count` rows, each of whose `columns` is in `cells` or in one of the `shared`."""

    def score(
        self, batch: Batch, context: Sequence[Shared] = (), skip: Container[str] = ()
    ) -> Scores:
        """Score a batch. The `context` stands for the columns in `skip`."""
        own, joined = {}, dict[SideTable, dict[str, str]]()
        for name in (name for name in self.columns if name not in skip):
            if batch.table_rows(name) is None:
                own[name] = batch.columns[name]
            else:
                joined.setdefault(batch.links[name].table, {})[name] = batch.links[name].name
        shared = [
            self.from_table(table, names, cast(np.ndarray, batch.table_rows(next(iter(names)))))
            for table, names in joined.items()
        ]
        cells = replace(batch, columns=own, row_numbers=batch.numbers())
        return self.combine(cells, [*context, *shared], len(batch))

    def from_table(self, table: SideTable, names: Mapping[str, str], rows: np.ndarray) -> Shared:
        """Some rows of a table. The whole of it is prepared once, and kept while it is loaded."""

        def whole() -> Any:
            with suppress(RowError):  # It is a fault only for the rows that are joined to it.
                return self.prepare(table.whole(names), table.size + 1)

        def expected() -> set[str]:
            return (self.by_name.keys() & respell(table.names, self.columns)) - {*self.constants}

        # Contexts may override any of its columns, and each such choice must not keep a copy.
        if names.keys() >= table.kept(self._token, expected):
            prepared = table.kept((self._token, *names.items()), whole)
            if prepared is not None:
                return Shared(prepared, rows)
        distinct, picks = np.unique(rows, return_inverse=True)
        with as_trained(cells := table.joined(names, distinct)):
            return Shared(self.prepare(cells, len(distinct)), picks)

    def __getstate__(self) -> dict[str, Any]:
        """Without what can be worked out again."""
        kept = (n for n in vars(self) if not isinstance(getattr(type(self), n, 0), cached_property))
        return {name: vars(self)[name] for name in kept}

    @property
    def keys(self) -> list[str]:
        """Those of its tables, spelt as its columns are."""
        given = [table.key for table in self.joins.tables]
        return given if self.by_name.keys() >= set(given) else respell(given, self.columns)

    @property
    def known_joins(self) -> Joins:
        return replace(self.joins, trained=self.manifest.joins)

    @cached_property
    def plans(self) -> dict[Any, Any]:
        """What `objects.py` has worked out for it."""
        return {}

    @cached_property
    def _token(self) -> object:
        """Marks what a table keeps for this scorer, without keeping the scorer alive."""
        return object()

    @cached_property
    def columns(self) -> list[str]:
        return [column["name"] for column in self.manifest.columns]

    @cached_property
    def by_name(self) -> dict[str, Column[Any]]:
        """The columns as the manifest has them, which is without their vocabularies."""
        return columns_of(self.manifest.columns)

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        """[columns, states]: the shares of the training rows."""
        return np.array([self.manifest.unfamiliar[name] for name in self.columns])

    @cached_property
    def constants(self) -> dict[str, str]:
        """The columns that are unknown at serving time, and what stands for each."""
        values = {c["name"]: c["settings"]["serve_as"] for c in self.manifest.columns}
        return {name: value for name, value in values.items() if value is not None}


def names_of(cells: Batch | Objects) -> tuple[str, ...]:
    return tuple(cells.columns if isinstance(cells, Batch) else cells)


@contextmanager
def as_trained(batch: Batch | None = None, origin: str = "") -> Iterator[None]:
    """Word a fault for a model whose columns are settled. Python values come without a batch."""
    try:
        yield
    except RowError as error:
        row = int(error.rows[0])
        where = place(IN_MEMORY, row + 1) if batch is None else batch.place(row, error.column)
        raise DeepcrossError(f"{origin or where}: {error.fault}") from None
