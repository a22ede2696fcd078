"""A column for each leaf of a struct, a map, or a cell of JSON text, named as `properties.ad`.

`records.py` does the same for rows that are mappings.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import Batch, shown
from deepcross.data.cells import is_absent
from deepcross.data.names import ancestors, check_width, name_key, respell
from deepcross.data.readers.reader import Reader, Skipped, malformed, uncounted
from deepcross.data.readers.records import flattened, from_json, parsed_object
from deepcross.data.spelling import holds, is_list, plain

_HEAD_CELLS = 100


class WithLeaves:
    """A `Reader`. `leaves` has the column that holds each leaf."""

    def __init__(self, reader: Reader, leaves: Mapping[str, str]) -> None:
        self.origin, self._reader = reader.origin, reader
        own = {name_key(name): at for at, name in enumerate(reader.names)}
        self._roots = {
            leaf: own[name_key(root)]
            for leaf, root in leaves.items()
            if name_key(root) in own and name_key(leaf) not in own
        }
        self.names = [*reader.names, *self._roots]

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        own = {name: at for name, at in columns.items() if at < len(self._reader.names)}
        leaves = {name: self.names[at] for name, at in columns.items() if name not in own}
        roots = {self.names[at]: at for at in map(self._roots.__getitem__, leaves.values())}
        for batch in self._reader.read(own | roots, skipped):
            found: dict[str, pa.Array] = {}
            invalid: set[int] = set()
            for root in roots:
                cells, rows = _leaves(root, batch.columns[root])
                found |= {name_key(name): column for name, column in cells.items()}
                for at in sorted({*rows} - invalid):
                    problem = (
                        f"column {root!r} holds JSON objects, but this row has "
                        f"{shown(str(batch.columns[root][at]))}.\nCorrect the row."
                    )
                    malformed(self.origin, batch.number(at), problem, skipped)
                invalid |= {*rows}
            absent = pa.nulls(len(batch), pa.string())
            cells = {name: found.get(name_key(leaf), absent) for name, leaf in leaves.items()}
            batch = batch.with_columns(cells).select(columns)
            yield batch.without(np.array([*invalid])) if invalid else batch


def roots_of(names: Sequence[str], wanted: Sequence[str]) -> dict[str, str]:
    """For each `wanted` name that is not a column, the column that it would be a leaf of."""
    own = {name_key(name): name for name in names}
    return {
        name: own[name_key(root)]
        for name in wanted
        if "." in name and name_key(name) not in own
        for root in reversed(ancestors(name))
        if name_key(root) in own
    }


def find_leaves(
    readers: Sequence[Reader], candidates: set[str], expected: Mapping[str, str], every: bool
) -> dict[str, str]:
    """The leaves of those `candidates` that hold objects, each with its column.

    An `expected` leaf is missing where its object lacks it. So only `every` reads whole files.
    """
    roots, blank = set(), set(candidates)
    for reader in {id(each): each for each in (readers[0], readers[-1])}.values():
        for name, cells in next(_batches(reader, candidates), Batch({})).columns.items():
            cells = plain(cells)
            if cells.type == pa.string() and not (holds(cells, b"{") or name in expected.values()):
                continue
            if len(_head(cells)):
                blank.discard(name)
                roots |= {name} if _holds_objects(cells) else set()
    leaves = {leaf: root for leaf, root in expected.items() if root in roots | blank}
    found: dict[str, str] = {}
    for reader in readers if every and roots else ():
        for batch in _batches(reader, roots):
            for root, cells in batch.columns.items():
                found |= dict.fromkeys(_leaves(root, cells)[0], root)
            check_width(len(found), reader.origin)
            if all(map(_is_plain_struct, batch.columns.values())):
                break
    spelt = dict(zip(respell(list(found), leaves), found.values(), strict=True))
    return spelt | leaves


def _batches(reader: Reader, names: set[str]) -> Iterator[Batch]:
    columns = {name: at for at, name in enumerate(reader.names) if name in names}
    return reader.read(columns, uncounted) if columns else iter(())


def _head(cells: pa.Array) -> pa.Array:
    """The first cells that hold something."""
    cells = cells.drop_null()
    if cells.type == pa.string():
        cells = cells.filter(pc.not_equal(cells, ""))[:_HEAD_CELLS]
        cells = cells.filter(~_is_empty(cells))
    return cells[:_HEAD_CELLS]


def _is_empty(text: pa.Array) -> np.ndarray:
    text = pc.replace_substring_regex(text, r"^\s*(\[\]|\{\})?\s*|\s+$", "")
    return is_absent(text)


def _holds_objects(cells: pa.Array) -> bool:
    cells = plain(cells)
    if pa.types.is_struct(cells.type) or pa.types.is_map(cells.type):
        return True
    if is_list(cells.type):
        return _holds_objects(cells.flatten())
    texts = _head(cells).to_pylist() if cells.type == pa.string() and holds(cells, b"{") else []
    return sum(parsed_object(text) is not text for text in texts) > len(texts) / 2


def _is_plain_struct(cells: pa.Array) -> bool:
    """Whether the type alone gives the leaves, as it does not for maps and JSON text."""
    return pa.types.is_struct(cells.type) and all(
        _is_plain_struct(child) or not _holds_objects(child) for child in cells.flatten()
    )


def _leaves(name: str, cells: pa.Array) -> tuple[dict[str, pa.Array], list[int]]:
    """A column's leaves, and the positions of any cells that should be objects and are not."""
    cells, leaves = plain(cells), {}
    if pa.types.is_struct(cells.type):
        for field, child in zip(cells.type, cells.flatten(), strict=True):
            leaves[path := f"{name}.{field.name}"] = child
            if _holds_objects(child):
                leaves |= _leaves(path, child)[0]
        return leaves, []
    objects = list(map(parsed_object, cells.to_pylist(maps_as_pydicts="lossy")))
    unread = [at for at, cell in enumerate(objects) if isinstance(cell, str)]
    invalid = np.array(unread)[~_is_empty(cells.take(unread))].tolist() if unread else []
    rows = [flattened({name: cell}) for cell in objects]
    names = [key for key in dict.fromkeys(chain.from_iterable(rows)) if key != name]
    check_width(len(names), f"Column {name!r}")
    return {key: from_json([row.get(key) for row in rows]) for key in names}, invalid
