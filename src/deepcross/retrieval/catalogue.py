"""The item table: which items may be recommended, which are alike, and filters on its columns."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data import values
from deepcross.data.batch import Batch
from deepcross.data.names import name_key
from deepcross.data.spelling import mask, plain
from deepcross.data.tables import SideTable
from deepcross.errors import DeepcrossError, suggest
from deepcross.features.kinds.base import Column
from deepcross.features.stages.columns import columns_of
from deepcross.features.tokens import tokens_of
from deepcross.retrieval.log import Codes
from deepcross.retrieval.neighbours import content_vectors
from deepcross.retrieval.spec import Spec


def item_table(tables: Sequence[SideTable], item: str) -> SideTable | None:
    return next((table for table in tables if name_key(table.key) == name_key(item)), None)


class Catalogue:
    """Without an item table, every item that has an event is in the catalogue."""

    def __init__(self, spec: Spec, tables: Sequence[SideTable], items: Codes) -> None:
        self.table, self._items, self._item = item_table(tables, spec.item), items, spec.item
        self._rows, self._codes = Batch({}), np.empty(0, np.int32)
        self._listed, tokens = np.ones(0, bool), []
        self._columns = columns_of(spec.attributes)
        if table := self.table:
            codes = items.find(table.rows.columns[table.key], add=True)
            self._rows, self._codes = table.rows.take(np.flatnonzero(codes >= 0)), codes[codes >= 0]
            self._listed = np.isin(np.arange(len(items)), self._codes)
            tokens = [self._tokens(c) for name, c in self._columns.items() if name in table.names]
        self.vectors = content_vectors(tokens, self._codes, len(items))
        self._values: dict[str, tuple[Codes, np.ndarray, np.ndarray]] = {}

    def allowed(self, where: Mapping[str, Any] | None = None) -> np.ndarray:
        """A mask of the items in it, or of those with one of the values that `where` gives."""
        if not isinstance(where, Mapping | None):
            raise DeepcrossError(
                f'where is {where!r:.60}.\nWrite it as {{"category": ["books", "toys"]}}.'
            )
        if not self.table and len(self._listed) != len(self._items):
            self._listed = np.ones(len(self._items), bool)
        allowed = self._listed
        for name, wanted in (where or {}).items():
            known, cells, items = self._values_of(name)
            found = np.zeros(len(allowed), bool)
            found[items[np.isin(cells, known.find(ids_of(wanted, f"where.{name}")))]] = True
            allowed = allowed & found
        return allowed

    def _values_of(self, name: str) -> tuple[Codes, np.ndarray, np.ndarray]:
        """A column's distinct values, and the value and the item of each of its cells or tags."""
        if not self.table:
            raise DeepcrossError(
                f"where filters by the item table's columns, but there is no such table.\n"
                f"Pass --join {shlex.quote(self._item)}=DATA."
            )
        if name not in self._rows.columns:
            hint = suggest(str(name)[:60], self._rows.columns)
            raise DeepcrossError(f"There is no column {name!r:.60} in {self.table.name}. {hint}")
        if name not in self._values:
            column, known = self._columns.get(name), Codes()
            tags = column and column.settings.kind == "tags"
            cells = self._tokens(column) if column and tags else _each(values.ids(self._rows, name))
            items = self._codes[cells.value_parent_indices().to_numpy()]
            self._values[name] = known, known.find(cells.flatten(), add=True), items
        return self._values[name]

    def _tokens(self, column: Column[Any]) -> pa.ListArray:
        """Each item's tags, the words of its text, or its category."""
        cells = column.form.read(self._rows)
        if column.settings.kind == "text":
            runs, words = tokens_of(column.form, {column.name: cells}).words
            return pa.ListArray.from_arrays(np.asarray(runs.offsets, np.int32), words)
        return cells if pa.types.is_list(cells.type) else _each(cells)


def _each(cells: pa.DictionaryArray) -> pa.ListArray:
    offsets = np.append(0, mask(cells.is_valid()).cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pc.drop_null(plain(cells)))


def ids_of(given: Any, name: str) -> pa.Array:
    """One Python value or a list of them, spelt as the ids of a file are."""
    given = given.tolist() if hasattr(given, "tolist") else given
    given = list(given) if isinstance(given, list | tuple | set | range) else [given]
    if not all(isinstance(each, str | int | float | np.generic) for each in given):
        raise DeepcrossError(f"{name} is {given!r:.60}, but must list strings or numbers.")
    return plain(values.ids(Batch({name: pa.array(map(str, given), pa.string())}), name))
