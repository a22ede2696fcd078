"""Rows that are mappings: JSON, and lists of dicts. An absent key is a missing value."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.data.batch import IN_MEMORY, Batch, place, shown
from deepcross.data.limits import MAX_ARRAY_BYTES, batch_rows
from deepcross.data.names import ancestors, check_width, name_key
from deepcross.data.places.files import Lines
from deepcross.data.readers.reader import Skipped, malformed, uncounted
from deepcross.data.spelling import (
    from_lengths,
    is_list,
    is_missing,
    is_sequence,
    spell,
    spell_objects,
)
from deepcross.errors import DeepcrossError

Record = Mapping[Any, Any]
Objects = Mapping[str, Sequence[Any] | pa.Array]
"""Columns of Python values that no reader has seen. A frame's longer ones stay in Arrow."""

_NATIVE = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_NUMBER_ARRAYS = {(np.dtype(kind), 1) for kind in ("float32", "float64", "int32", "int64")}
_Item = tuple[int, Any, bool]
"""A row's number, its parsed JSON, and whether it may hold further objects."""
_OBJECT = re.compile(r"""\s*\[?\s*\{\s*["']""")
_DEEPEST = 32


class _Fraction(str):
    """A JSON number that is no integer, as written."""


_decode = json.JSONDecoder(parse_float=_Fraction).decode


def flattened(row: Record, prefix: str = "") -> dict[Any, Any]:
    """The row, with a further key for all that its objects hold, such as `properties.ad`."""
    flat = {}
    for key, value in row.items():
        flat[name := f"{prefix}{key}" if prefix else key] = value
        if prefix:  # A row's own cells of JSON text are left to `nested.py`.
            value = parsed_object(value)
        if type(value) is list and value and all(type(item) is dict for item in value):
            value = _as_one_object(value)
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST:
            flat |= flattened(value, f"{name}.")
    return flat


def with_leaves(rows: Any, wanted: Iterable[str]) -> Any:
    """A dict or a list of dicts, plus the `wanted` leaves that each holds. Else `rows` itself."""
    if not (leaves := {name_key(name) for name in wanted if "." in name}):
        return rows
    roots = {root for leaf in leaves for root in ancestors(leaf)}

    def expanded(row: Any) -> Any:
        if not isinstance(row, Mapping):
            return row
        objects = {k: parsed_object(v) for k, v in row.items() if name_key(str(k)) in roots}
        return {k: v for k, v in flattened(objects).items() if name_key(k) in leaves} | {**row}

    return list(map(expanded, rows)) if type(rows) is list else expanded(rows)


def _as_one_object(items: list[Record]) -> Record:
    """GA4's `[{key, value}]` is a map. Any other list of objects gives a list for each key."""
    if all(item.keys() == {"key", "value"} for item in items):
        return {str(item["key"]): item["value"] for item in items}
    lists: dict[Any, list[Any]] = {}
    for key, value in chain.from_iterable(item.items() for item in items):
        lists.setdefault(key, []).extend([] if value is None else [value])
    return lists


def parsed_object(cell: Any) -> Any:
    """The objects that a cell holds as JSON, or as pandas prints a dict. Else the cell itself."""
    if type(cell) is list:
        return list(map(parsed_object, cell))
    for parse in (_decode, ast.literal_eval) if type(cell) is str and _OBJECT.match(cell) else ():
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            if isinstance(found := parse(cell), dict | list):
                return found
    return cell


def listed(cells: Sequence[Any] | pa.Array) -> Sequence[Any]:
    return cells.to_pylist() if isinstance(cells, pa.Array) else cells


def from_objects(cells: Sequence[Any]) -> pa.Array:
    """Python values in their own type if they share one, and else as text, which loses nothing."""
    if isinstance(cells, pa.Array):
        return cells
    kinds = set(map(type, cells)) - {type(None)}
    try:
        if len(kinds) == 1 and (kind := _NATIVE.get(next(iter(kinds)))):
            with suppress(OverflowError):
                return pa.array(cells, kind)
        if any(issubclass(kind, list | tuple | set | np.ndarray) for kind in kinds) and all(
            is_sequence(cell) or is_missing(cell) for cell in cells
        ):
            return _from_lists(cells)
        return spell_objects(cells)
    except UnicodeEncodeError as error:
        raise DeepcrossError(
            f"The value {shown(error.object)} is not valid Unicode. Correct or remove it."
        ) from None


def _from_lists(cells: Sequence[Any]) -> pa.ListArray:
    present = [cell for cell in cells if is_sequence(cell)]
    forms = {(getattr(cell, "dtype", None), getattr(cell, "ndim", 1)) for cell in present}
    if len(forms) == 1 and forms <= _NUMBER_ARRAYS:
        items = pa.array(np.concatenate(present))
    else:
        flat = list(chain.from_iterable(present))
        items = from_objects(flat)
        if items.type == pa.string() and {float, _Fraction} & set(map(type, flat)):
            items = _as_floats(items, flat)
    counts = np.array([len(cell) if is_sequence(cell) else 0 for cell in cells])
    return from_lengths(counts, items, pa.array([not is_sequence(cell) for cell in cells]))


def _as_floats(text: pa.StringArray, items: list[Any]) -> pa.Array:
    """A vector such as `[0, 0.5]` is floats, but text and long ids must stay as they are."""
    if set(map(type, items)) <= {int, float, _Fraction, type(None)}:
        floats = text.cast(pa.float64())
        if not (np.abs(floats.to_numpy(zero_copy_only=False)) >= 2**53).any():
            return floats
    return text


def _columns(
    rows: Sequence[Record],
    keys: Mapping[str, Sequence[Any]],
    convert: Callable[[list[Any]], pa.Array],
) -> dict[str, pa.Array]:
    columns = {}
    for name, spellings in keys.items():
        cells = [None] * len(rows)
        for key in spellings:
            cells = [row.get(key, cell) for row, cell in zip(rows, cells, strict=True)]
        columns[name] = convert(cells)
    return columns


class _Keys:
    """The keys that rows have. Rows may spell one column in several ways."""

    def __init__(self, keys: Iterable[Any], wanted: Sequence[str]) -> None:
        exact, keyed = set(wanted), {name_key(name): name for name in wanted}
        self._spellings: dict[str, list[Any]] = {}
        # The exact spelling comes last, and so wins in a row that has several.
        for key in keys:
            name = key if key in exact else keyed.get(name_key(str(key)), str(key).strip())
            spellings = self._spellings.setdefault(name, [])
            spellings.insert(len(spellings) if key == name else 0, key)
        self.names = list(self._spellings)

    def of(self, columns: Mapping[str, int]) -> dict[str, list[Any]]:
        return {name: self._spellings[self.names[at]] for name, at in columns.items()}


class Dicts:
    origin = IN_MEMORY

    def __init__(self, rows: Sequence[Record], wanted: Sequence[str]) -> None:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, dict | Mapping):
                raise DeepcrossError(
                    f"{place(self.origin, number)} is of type {type(row).__name__}.\n"
                    "Give each row as a dict from column name to value."
                )
        own = keys = dict.fromkeys(chain.from_iterable(rows))
        if {dict, list} & {type(cell) for row in rows for cell in row.values()}:
            rows = list(map(flattened, rows))
            keys = dict.fromkeys(chain.from_iterable(rows))
        self._rows, self.leaves = rows, keys.keys() - own
        self._keys = _Keys(keys if rows else wanted, wanted)
        self.names = self._keys.names

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        keys = self._keys.of(columns)
        start, size = 0, 1024
        while rows := self._rows[start : start + size]:
            cells = _columns(rows, keys, from_objects)
            yield Batch(cells, self.origin, np.arange(start, start + len(rows)) + 1)
            start += len(rows)
            size = batch_rows(sum(c.get_total_buffer_size() for c in cells.values()) / len(rows))


class JsonLinesFile:
    def __init__(self, lines: Lines, wanted: Sequence[str], enough: Sequence[str] | None) -> None:
        """The whole file is searched for keys, or only until it has shown `enough`."""
        self.origin, self._lines, self._wanted = lines.origin, lines, wanted
        self.keys: dict[str, None] = {}
        self.leaves: set[str] = set()
        self._partial = False
        for rows, _ in self._blocks(uncounted):
            self.keys |= dict.fromkeys(chain.from_iterable(rows))
            check_width(len(self.keys), self.origin)
            if enough is not None and self.keys and {*enough} <= {*_Keys(self.keys, wanted).names}:
                self._partial = True
                break
        if not self.keys:
            for _ in self._blocks(None):  # raises the first error, if there is one
                pass
            raise DeepcrossError(f"{self.origin} is empty. It needs a JSON object on each line.")
        self.share_keys(self.keys)

    def share_keys(self, keys: Iterable[str]) -> None:
        """Take the keys of all files as columns: a rare one may be absent from a whole file."""
        self.keys = dict.fromkeys(keys)
        self._keys = _Keys(self.keys, self._wanted)
        self.names = self._keys.names

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        keys = self._keys.of(columns)
        for rows, numbers in self._blocks(skipped):
            if self._partial:  # These rows may spell a column in a new way.
                self.share_keys(chain(self.keys, *rows))
                keys = self._keys.of(columns)
            yield Batch(_columns(rows, keys, from_json), self.origin, np.array(numbers, np.int64))

    def _blocks(self, skipped: Skipped) -> Iterator[tuple[list[Record], list[int]]]:
        """Flattened rows, and their numbers."""
        for block in self._items():
            rows, numbers = list[Record](), []
            for number, item, nested in block:
                if not isinstance(item, dict):
                    problem = (
                        f"{shown(str(item))} is not a JSON object.\n"
                        "Write one whole object on each line, or else one array of objects."
                    )
                    malformed(self.origin, number, problem, skipped)
                    continue
                rows.append(flattened(item) if nested else item)
                numbers.append(number)
                self.leaves.update(rows[-1].keys() - item.keys() if nested else ())
            yield rows, numbers

    def _items(self) -> Iterator[Iterable[_Item]]:
        for first, block in self._lines.blocks():
            lines = enumerate(block.decode().split("\n"), first)
            yield ((n, _object_or_line(x), x.count("{") > 1) for n, x in lines if x.strip())


def _object_or_line(line: str) -> Any:
    try:
        return row if isinstance(row := _decode(line), dict) else line
    except (ValueError, RecursionError):
        return line


class JsonArrayFile(JsonLinesFile):
    """One array of objects. It is parsed whole, on each pass."""

    def _items(self) -> Iterator[Iterable[_Item]]:
        with self._lines.file.reading(self.origin), self._lines.file.open() as stream:
            content = stream.read(MAX_ARRAY_BYTES + 1)
        if len(content) > MAX_ARRAY_BYTES:
            raise DeepcrossError(
                f"{self.origin} is a JSON array of over {MAX_ARRAY_BYTES >> 20} MB, which is the "
                "limit.\nWrite it as JSON Lines, for example with jq -c '.[]'."
            )
        try:
            items = _decode(content.decode(self._lines.encoding).removeprefix("\ufeff"))
        except UnicodeError:
            raise self._lines.undecodable(self.origin) from None
        except (ValueError, RecursionError) as error:
            raise DeepcrossError(
                f"{self.origin} is not valid JSON: {error}.\nCorrect it, or export it again."
            ) from None
        for start in range(0, len(items), size := batch_rows(len(content) / max(len(items), 1))):
            yield zip(count(start + 1), items[start : start + size], repeat(True))


def from_json(cells: list[Any]) -> pa.Array:
    """Lists stay lists. All else is text, so that a column's type never changes down the file."""
    column = from_objects(cells)
    return column if is_list(column.type) else spell(column)
