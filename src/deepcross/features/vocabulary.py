"""Values to codes, and codes to rows of an embedding table.

A *code* is a value's stable index, however rare the value is: count statistics are kept by code.
A *row* is the index of its embedding. Values under `min_count` share the unknown row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.ids import Normaliser, is_canonical, plain_id
from deepcross.data.spelling import mask
from deepcross.features.counter import Counter
from deepcross.features.graph import Value
from deepcross.features.index import Index, keys_of
from deepcross.features.onnx_ids import canonical_in_onnx

MISSING, UNKNOWN, RESERVED = 0, 1, 2
MOST_OBJECTS, SMALL = 2**16, 2**11


class Coder:
    """Gives each value a code. `rows[code]` is its row."""

    rows: np.ndarray

    def codes(self, values: pa.Array) -> np.ndarray:
        """The int32 code of each value. Only the distinct values are looked up."""
        if not pa.types.is_dictionary(values.type):
            values = values.dictionary_encode()
        distinct = np.append(self.find(values.dictionary), MISSING).astype(np.int32)
        return distinct.take(values.indices.fill_null(len(values.dictionary)).to_numpy())

    def few_codes(self, cells: Sequence[Any]) -> list[int] | None:
        """The codes of a few raw ids, or None if normalising could change any."""
        known = self._known
        if all(codes := [known.get(cell, 0) if type(cell) is str else 0 for cell in cells]):
            return codes
        ids = [cell if type(cell) is str and cell in known else plain_id(cell) for cell in cells]
        if None in ids or not all(text in known or not text or is_canonical(text) for text in ids):
            return None
        return self.looked_up([text or None for text in ids])

    def looked_up(self, values: Sequence[Any]) -> list[int]:
        """`codes` for a few Python values."""
        if known := self._known:
            return [MISSING if value is None else known.get(value, UNKNOWN) for value in values]
        present = [value for value in values if value is not None]
        found = iter(self.find(pa.array(present)).tolist() if present else ())
        return [MISSING if value is None else next(found) for value in values]

    @cached_property
    def _known(self) -> dict[Any, int]:
        """The code of every value, if there are few enough to keep as Python objects."""
        return {}

    def find(self, values: pa.Array) -> np.ndarray:
        """The codes of values of which none is missing."""
        raise NotImplementedError

    @classmethod
    def export_ids(cls, coders: Sequence[Self], cells: Value, normaliser: Normaliser) -> Value:
        """The codes of raw ids [N, n], by one coder for each column or one for all."""
        raise NotImplementedError

    def examples(self) -> list[Any]:
        """A few values, on which to check an export."""
        return ["a", "7"]

    def surviving(self, earlier: Any) -> np.ndarray:
        """The codes whose value is unchanged since `earlier`, from which this one grew."""
        return np.arange(len(self.rows))


class Numbered(Coder):
    """A fixed range of codes that the column computes, such as bins. Each has its own row."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.rows = np.arange(RESERVED + size, dtype=np.int32)


class Hashing(Numbered):
    """The hashing trick, by MurmurHash3, which is deterministic and which ONNX Runtime also has."""

    def find(self, values: pa.Array) -> np.ndarray:
        hashes = np.fromiter(map(mmh3.hash, values.to_pylist()), np.int32, len(values))
        return RESERVED + hashes.view(np.uint32) % self.size

    @classmethod
    def export_ids(cls, coders: Sequence[Self], cells: Value, normaliser: Normaliser) -> Value:
        ids = canonical_in_onnx(cells, normaliser)
        codes = ids.hashed() % [coder.size for coder in coders] + RESERVED
        return codes.unless(ids == "", MISSING)


@dataclass(frozen=True)
class Vocabulary(Coder):
    """The values that training has counted. The code of `values[i]` is `RESERVED + i`."""

    values: pa.Array
    counts: np.ndarray
    seen: np.ndarray
    """The last generation (0 for training, then one more for each update) that had the value."""
    admitted: np.ndarray
    """Whether the value has a row of its own."""

    @classmethod
    def empty(cls, type: pa.DataType) -> Self:
        none = np.zeros(0, np.int64)
        return cls(pa.array([], type), none, none, none.astype(bool))

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        arrays = (table[name].to_numpy() for name in ("count", "seen", "admitted"))
        return cls(table["value"].combine_chunks(), *arrays)

    def to_table(self) -> pa.Table:
        columns = [self.values, self.counts, self.seen, self.admitted]
        return pa.table(columns, names=["value", "count", "seen", "admitted"])

    @cached_property
    def rows(self) -> np.ndarray:  # type: ignore[override]
        own = np.where(self.admitted, RESERVED - 1 + np.cumsum(self.admitted), UNKNOWN)
        return np.concatenate([[MISSING, UNKNOWN], own]).astype(np.int32)

    @cached_property
    def _known(self) -> dict[Any, int]:
        values = self.values.to_pylist() if len(self.values) <= MOST_OBJECTS else []
        return {value: code for code, value in enumerate(values, RESERVED)}

    @cached_property
    def _index(self) -> Index:
        whole = self.values.type == pa.int64()
        return Index(self.values.to_numpy() if whole else keys_of(self.values))

    def of_integers(self, values: np.ndarray) -> np.ndarray:
        return RESERVED + self._index.find(values)

    def find(self, values: pa.Array) -> np.ndarray:
        if self.values.type == pa.int64():
            return self.of_integers(values.to_numpy())
        if len(self.values) <= SMALL:
            return self._scanned(values)
        places = self._index.find(keys_of(values))
        same = mask(pc.equal(self.values.take(places.clip(0)), values))
        if len(collided := np.flatnonzero(~same & (places >= 0))):
            places[collided] = self._scanned(values.take(collided)) - RESERVED
        return RESERVED + places

    def _scanned(self, values: pa.Array) -> np.ndarray:
        """`find` by hashing the whole vocabulary anew."""
        return RESERVED + pc.index_in(values, self.values).fill_null(UNKNOWN - RESERVED).to_numpy()

    @classmethod
    def export_ids(cls, coders: Sequence[Self], cells: Value, normaliser: Normaliser) -> Value:
        ids = canonical_in_onnx(cells, normaliser, [coder.values for coder in coders])
        return cls.export(coders, ids, "", normaliser)

    @classmethod
    def export(
        cls,
        vocabularies: Sequence[Self],
        values: Value,
        missing: Any = None,
        normaliser: Normaliser | None = None,
    ) -> Value:
        """`codes` of values [N, n], by one vocabulary for each column or one for all.

        However many there are, it takes two hash tables: one maps each distinct value to an
        integer, and the other maps that integer and a column to the code.
        """
        head = np.array([] if missing is None else [missing], values.dtype)
        keys, codes = [], []
        for vocabulary in vocabularies:
            known, places = vocabulary.values, np.arange(len(vocabulary.values))
            if normaliser:
                others, theirs = normaliser.aliases(known)
                known, places = pa.concat_arrays([known, others]), np.append(places, theirs)
            keys.append(np.append(head, known.to_numpy(zero_copy_only=False).astype(values.dtype)))
            codes.append(np.append([MISSING] * len(head), RESERVED + places))
        every_key, every_code = np.concatenate(keys), np.concatenate(codes).astype(np.int64)
        if not len(every_key):
            return values * 0 + UNKNOWN
        if len(vocabularies) == 1:
            return values.mapped(every_key, every_code, UNKNOWN)
        shared, count = pa.array(every_key).dictionary_encode(), len(vocabularies)
        distinct = shared.dictionary.to_numpy(zero_copy_only=False)
        numbers = values.mapped(distinct, count * np.arange(len(distinct)), -count)
        columns = np.repeat(np.arange(count), [len(part) for part in keys])
        placed = count * shared.indices.to_numpy().astype(np.int64) + columns
        return (numbers + np.arange(count)).mapped(placed, every_code, UNKNOWN)

    def examples(self) -> list[Any]:
        step = len(self.values) // 16 + 1
        commonest = np.argsort(-self.counts)[:16]
        return self.values.take(
            np.append(commonest, np.arange(0, len(self.values), step))
        ).to_pylist()

    def grown(self, counter: Counter, generation: int) -> Self:
        """With the counter's values added. Past its capacity, they evict the stalest."""
        totals = counter.totals()
        if totals is None:
            return self
        values, added = totals["value"].combine_chunks(), totals["count"].to_numpy()
        places = self.find(values) - RESERVED
        new = places < 0
        values = pa.concat_arrays([self.values, values.filter(new)])
        counts = np.concatenate([self.counts, added[new]])
        seen = np.concatenate([self.seen, np.full(new.sum(), generation)])
        admitted = np.concatenate([self.admitted, np.zeros(new.sum(), bool)])
        counts[places[~new]] += added[~new]
        seen[places[~new]] = generation

        size = min(len(values), max(counter.capacity, len(self.values)))
        keep = np.arange(size)
        if size < len(values):
            stays = np.zeros(len(values), bool)
            stays[np.lexsort((-counts, -seen, ~admitted))[:size]] = True
            keep[~stays[:size]] = size + np.flatnonzero(stays[size:])
        return type(self)(values.take(keep), counts[keep], seen[keep], admitted[keep])

    def admitting(self, min_count: int, max_values: int) -> Self:
        """With an embedding for values seen `min_count` times: most recent, then most frequent."""
        eligible = np.flatnonzero(self.counts >= min_count)
        order = np.lexsort((-self.counts[eligible], -self.seen[eligible]))
        admitted = np.zeros(len(self.counts), bool)
        admitted[eligible[order[:max_values]]] = True
        return type(self)(self.values, self.counts, self.seen, admitted)

    def surviving(self, earlier: "Vocabulary") -> np.ndarray:
        same = pc.equal(self.values[: len(earlier.values)], earlier.values)
        return np.flatnonzero(np.append([True] * RESERVED, same.to_numpy(zero_copy_only=False)))
