"""Ids as hashes of 53 bits, which float64 holds exactly. No vocabulary limits which ids count."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import mmh3
import numpy as np

from deepcross.data import values
from deepcross.data.batch import Batch, Link
from deepcross.data.ids import is_canonical
from deepcross.features.index import ODD

SHIFT = np.uint64(11)


class Cells(Protocol):
    """A `Batch`, or rows of Python values that read as one."""

    @property
    def links(self) -> Mapping[str, Link]: ...
    def __len__(self) -> int: ...
    def only(self, name: str) -> Batch: ...
    def select(self, names: Sequence[str]) -> Any: ...
    def table_rows(self, name: str) -> np.ndarray | None: ...


def hash_texts(texts: Iterable[str]) -> np.ndarray:
    digests = b"".join(map(mmh3.hash_bytes, texts))
    return (np.frombuffer(digests, np.uint64)[::2] >> SHIFT).astype(np.float64)


def hash_column(rows: Cells, name: str) -> np.ndarray:
    """NaN for a missing id. A joined table's column is hashed once, while the table is loaded."""
    if name in rows.links and (found := rows.table_rows(name)) is not None:
        table, there = rows.links[name]
        return table.kept(("hashes", there), lambda: hash_column(table.rows, there))[found]
    if not isinstance(rows, Batch) and (texts := _plain_ids(rows.select([name])[name])):
        return hash_texts(texts)
    ids = values.ids(rows.only(name), name)
    distinct = np.append(hash_texts(ids.dictionary.to_pylist()), np.nan)
    return distinct[ids.indices.fill_null(len(ids.dictionary)).to_numpy()]


def _plain_ids(cells: Sequence[Any]) -> list[str] | None:
    """The fast path: Python values whose text is canonical already."""
    texts = list(map(str, cells)) if set(map(type, cells)) <= {str, int} else []
    return texts if all(map(is_canonical, set(texts))) else None


def combined(hashes: Sequence[np.ndarray]) -> np.ndarray:
    """The hash of a key of any number of columns. It is NaN if any of them is."""
    key = hashes[0] if hashes else np.zeros(1)
    for other in hashes[1:]:
        first, second = (np.fmax(each, 0).astype(np.uint64) for each in (key, other))
        key = (((first * ODD) ^ second) * ODD >> SHIFT) + 0 * (key + other)
    return key
