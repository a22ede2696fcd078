"""Side tables, such as users or items, held in memory and found by their keys."""

import hashlib
import shlex
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from threading import RLock
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data import values
from deepcross.data.batch import IN_MEMORY, Batch, Link, place, shown
from deepcross.data.names import name_key
from deepcross.data.source import AbsentError, Source
from deepcross.data.spelling import mask, matches, plain
from deepcross.errors import DeepcrossError
from deepcross.settings import DataSettings

T = TypeVar("T")

SPARSEST = 64
"""Keys that are numbers index an array, unless they go past this many times the rows."""
MOST_OBJECTS = 2**19
"""A larger table's keys are not kept as Python objects too."""


class SideTable:
    """The rows of one `--join`. After the last comes a row of missing values, for absent keys."""

    def __init__(self, names: str, data: Any, settings: DataSettings) -> None:
        """`names` is one name for both sides, or `ad_id:id` for the rows' and then the table's."""
        # A name may have a colon of its own, so the table's columns show where to split.
        splits = {names: names} | {
            names[at + 1 :].strip(): names[:at].strip()
            for at, character in enumerate(names)
            if character == ":" and names[:at].strip() and names[at + 1 :].strip()
        }
        # Of the log's settings, only the encoding applies, and only to a file that is not UTF-8.
        form = DataSettings(encoding=settings.encoding)
        source = Source(data, form, expect=[], optional=list(splits), saved=True, every=True)
        own = next((name for name in splits if name in source.columns), list(splits)[-1])
        try:
            source.require([own])
        except AbsentError as error:
            option = shlex.quote(f"{splits[own]}:NAME=DATA")
            raise DeepcrossError(
                f"There is no column {own!r} in {error.origin}, which is joined by it. {error.hint}"
                f"\nIf its key has another name, pass --join {option}."
            ) from None
        self.key, self.own_key, self.paths = (key := splits[own]), own, source.paths
        self.nested = source.nested
        """Columns of objects. Their leaves are columns too, so they are joined only by name."""
        self.name = f"the table for {key!r}" if source.name == IN_MEMORY else source.name
        self.names = [name for name in [*source.columns, *source.nested] if name != own]
        if not self.names:
            raise DeepcrossError(f"{self.name} has only its key, {own!r}, so it adds nothing.")
        parts = list(source.batches([own, *self.names]))
        if not parts:
            raise DeepcrossError(f"{self.name} has no rows.\nGive a row for each {key!r}.")
        self._origins = [part.origin if source.paths else self.name for part in parts]
        self._starts = np.cumsum([0, *map(len, parts)])
        self._numbers = np.concatenate([part.numbers() for part in parts])
        keys = pa.concat_arrays([plain(values.ids(part, own)) for part in parts])
        self.size = len(keys)
        self._order = pc.sort_indices(keys).to_numpy()[: self.size - keys.null_count]
        self._keys = keys.take(self._order)
        self._refuse_repeats()

        whole = Batch.concat(parts)
        cells = {name: plain(whole.columns[name]) for name in self.names} | {key: keys}
        padded = {name: pa.concat_arrays([c, pa.nulls(1, c.type)]) for name, c in cells.items()}
        self.rows = Batch(padded, self.name, None, bool(np.any(whole.decimal_comma)))
        self.row_bytes = sum(c.nbytes for c in cells.values()) / self.size
        self._kept: dict[Hashable, Any] = {}
        self._making = RLock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_making": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _making=RLock())

    def find(self, ids: pa.DictionaryArray) -> np.ndarray:
        """The row of each id, as `values.ids` gives them, or `size` where there is none."""
        found = np.full(len(ids.dictionary) + 1, self.size, np.int32)
        if len(self._keys) and len(ids.dictionary):
            places = pc.search_sorted(self._keys, ids.dictionary).to_numpy()
            places = np.minimum(places, len(self._keys) - 1)
            same = mask(pc.equal(self._keys.take(places), ids.dictionary))
            found[:-1][same] = self._order[places[same]]
        return found.take(ids.indices.fill_null(len(ids.dictionary)).to_numpy())

    def find_exactly(self, cells: Sequence[Any]) -> np.ndarray | None:
        """`find` for Python values, without Arrow. None unless each equals a key exactly."""
        kinds = set(map(type, cells))
        with suppress(KeyError, OverflowError):
            if kinds == {int} and len(by_number := self.kept("numbers", self._by_number)):
                numbers = np.fromiter(cells, np.int64, len(cells))
                rows = by_number.take(numbers.clip(-1, len(by_number) - 1))
                return rows if rows.min() >= 0 else None
            if kinds <= {str, int} and self.size <= MOST_OBJECTS:
                by_text = self.kept("texts", self._by_text)
                texts = cells if kinds == {str} else map(str, cells)
                return np.array(itemgetter(*texts)(by_text), np.int32, ndmin=1)
        return None

    def _by_text(self) -> dict[str, int]:
        return dict(zip(self._keys.to_pylist(), self._order.tolist(), strict=True))

    def _by_number(self) -> np.ndarray:
        """Each number's row or -1, and a last -1. Empty unless all keys are small numbers."""
        if not len(self._keys) or not matches(self._keys, r"^(0|[1-9][0-9]{0,9})$").all():
            return np.empty(0, np.int32)
        numbers = self._keys.cast(pa.int64()).to_numpy()
        if numbers.max() > SPARSEST * self.size:
            return np.empty(0, np.int32)
        rows = np.full(numbers.max() + 2, -1, np.int32)
        rows[numbers] = self._order
        return rows

    def whole(self, names: Mapping[str, str]) -> Batch:
        """All its rows. `names` has each column's name in the batch, and its name here."""
        return replace(
            self.rows, columns={new: self.rows.columns[own] for new, own in names.items()}
        )

    def joined(self, names: Mapping[str, str], rows: np.ndarray) -> Batch:
        """Some of its rows. No cell is copied: each column is a dictionary, indexed by `rows`."""
        indices = pa.array(rows)
        columns = {
            name: pa.DictionaryArray.from_arrays(indices, cells, safe=False)
            for name, cells in self.whole(names).columns.items()
        }
        return Batch(columns, links={name: Link(self, own) for name, own in names.items()})

    def locate(self, row: int) -> tuple[str, int]:
        part = int(np.searchsorted(self._starts, row, "right")) - 1
        return self._origins[part], int(self._numbers[row])

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, cached for as long as the table is loaded."""
        if key not in self._kept:
            with self._making:
                if key not in self._kept:
                    self._kept[key] = make()
        return self._kept[key]

    def digest(self) -> str:
        rows = pa.record_batch(self.rows.columns).serialize()
        keys = pa.record_batch({"key": self._keys, "row": self._order}).serialize()
        return hashlib.sha256(rows.to_pybytes() + keys.to_pybytes()).hexdigest()

    def _refuse_repeats(self) -> None:
        again = np.flatnonzero(mask(pc.equal(self._keys[1:], self._keys[:-1])))
        if len(again):
            at = int(again[self._order[again + 1].argmin()])
            first, second = (place(*self.locate(int(row))) for row in self._order[at : at + 2])
            raise DeepcrossError(
                f"{second}: the key {self.own_key!r} repeats the value "
                f"{shown(self._keys[at].as_py())} of {first}.\n"
                "A joined table needs one row for each key. If its rows are events with a time, "
                "give it with --events NAME=DATA: keeping only the newest would leak the future."
            )


def load_tables(settings: DataSettings) -> list[SideTable]:
    """The tables of `data.join`."""
    given: Mapping[str, Any] = settings.join or {}
    return in_join_order([SideTable(key, data, settings) for key, data in given.items()])


def in_join_order(waiting: list[SideTable]) -> list[SideTable]:
    """A table whose key comes from another table follows that table."""
    ordered: list[SideTable] = []
    while waiting:
        added = {name_key(name) for table in waiting for name in table.names}
        ordered.append(next((t for t in waiting if name_key(t.key) not in added), waiting[0]))
        waiting.remove(ordered[-1])
    return ordered
