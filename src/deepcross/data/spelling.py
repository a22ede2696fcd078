"""Formatting any cell as text that parses back to the same value."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = pa.nulls(1, pa.string())[0]
_VIEWS = {pa.string_view().id: pa.string(), pa.binary_view().id: pa.binary()}


def is_list(kind: pa.DataType) -> bool:
    return isinstance(
        kind,
        pa.ListType
        | pa.LargeListType
        | pa.FixedSizeListType
        | pa.ListViewType
        | pa.LargeListViewType,
    )


def plain(cells: pa.Array) -> pa.Array:
    """The same cells without a dictionary or views, and any kind of string as `pa.string()`."""
    if pa.types.is_dictionary(cells.type):
        return plain(cells.dictionary).take(cells.indices)
    if isinstance(cells.type, pa.JsonType):
        return plain(cells.storage)
    if cells.type == pa.float16():
        return cells.cast(pa.float32())
    kind = pa.string() if cells.type == pa.large_string() else _without_views(cells.type)
    return cells if kind == cells.type else cells.cast(kind)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Arrow cannot take rows of a string view, however deep in a type it lies."""
    if not kind.num_fields:
        return _VIEWS.get(kind.id, kind)
    if "_view" not in str(kind):
        return kind
    if pa.types.is_map(kind):
        return pa.map_(_without_views(kind.key_type), _without_views(kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    inner = _without_views(kind.value_type) if is_list(kind) else None
    return kind if inner is None or inner == kind.value_type else pa.list_(inner)


def lengths(lists: pa.Array) -> np.ndarray:
    """The number of items in each list; 0 for a null."""
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def from_lengths(counts: np.ndarray, items: pa.Array, missing: Any = None) -> pa.ListArray:
    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items, mask=missing)


def mask(condition: pa.Array) -> np.ndarray:
    """An Arrow condition for numpy; a null is false."""
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(text, pattern))


def contents(text: pa.StringArray) -> tuple[np.ndarray, bytes]:
    """The offsets that delimit the cells, and their bytes."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.zeros(len(text) + 1, np.int32), b""
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, text.offset * 4)
    return bounds - bounds[0], data[int(bounds[0]) : int(bounds[-1])].to_pybytes()


def holds(text: pa.StringArray, characters: bytes) -> bool:
    """Whether any cell has one of these bytes. A quick check before a slower regex."""
    _, content = contents(text)
    return any(character in content for character in characters)


def spell(cells: pa.Array) -> pa.StringArray:
    cells = plain(cells)
    if cells.type == pa.string():
        return cells
    if pa.types.is_floating(cells.type):
        return _spell_floats(cells)
    if is_list(cells.type):
        return _spell_lists(cells)
    if not isinstance(cells.type, pa.BaseExtensionType):
        try:
            return cells.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    return spell_objects(cells.to_pylist())


def _spell_floats(cells: pa.Array) -> pa.StringArray:
    """Whole numbers go through int64, since Arrow would write a long id with an exponent."""
    values = cells.to_numpy(zero_copy_only=False)
    whole = (values == np.trunc(values)) & (np.abs(values) < 2.0**63)
    integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
    fractions = pa.array(values, mask=whole | np.isnan(values)).cast(pa.string())
    text = pc.if_else(whole, integers, fractions)
    # Arrow gives these an exponent too, which a file's writer does not.
    long = (values != np.trunc(values)) & (np.abs(values) >= 1e10)
    if long.any():
        text = pc.replace_with_mask(text, long, spell_objects(values[long].tolist()))
    return text


def _spell_lists(cells: pa.Array) -> pa.StringArray:
    items = plain(cells.flatten())
    text = spell(items).fill_null("nan")
    if not (pa.types.is_floating(items.type) or pa.types.is_integer(items.type)):
        text = pc.binary_join_element_wise('"', text, '"', "")
    joined = pc.binary_join(from_lengths(lengths(cells), text, cells.is_null()), ", ")
    return pc.binary_join_element_wise("[", joined, "]", "")


def spell_objects(cells: Sequence[Any]) -> pa.StringArray:
    return pa.array(
        [cell if type(cell) is str else _spell_object(cell) for cell in cells], pa.string()
    )


def _spell_object(cell: Any) -> str | None:
    if is_missing(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, dict):
        return json.dumps(cell, default=str, ensure_ascii=False)
    if is_sequence(cell):
        return "[" + ", ".join(f'"{_spell_object(item) or "nan"}"' for item in cell) + "]"
    return str(cell)


def is_sequence(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set) or (isinstance(cell, np.ndarray) and cell.ndim > 0)


def is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating | np.datetime64):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")
