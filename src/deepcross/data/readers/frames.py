"""Columns in memory: pandas and polars frames, Arrow tables, and dicts of columns."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import IN_MEMORY, Batch
from deepcross.data.limits import batch_rows
from deepcross.data.readers.reader import Skipped, with_valid_text
from deepcross.data.readers.records import from_objects
from deepcross.data.spelling import plain
from deepcross.errors import DeepcrossError

FIRST_ROWS = 1024


class Frame:
    origin = IN_MEMORY

    def __init__(self, data: Any) -> None:
        named = _named_columns(data)
        self.names = [str(name) for name, _ in named]
        self._columns = [column for _, column in named]
        for name, column in () if is_frame(data) else named:  # A frame's columns are even.
            if isinstance(column, str | bytes | Mapping | set) or not _is_indexed(column):
                raise DeepcrossError(
                    f"Column {name!r} is of type {type(column).__name__}, not a list of values.\n"
                    "To give one row as a dict, put it in a list."
                )
            if len(column) != len(named[0][1]):
                raise DeepcrossError(
                    f"Column {name!r} has {len(column):,} values, but {named[0][0]!r} has "
                    f"{len(named[0][1]):,}. Give every column one value for each row."
                )

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        total = len(self._columns[0]) if self._columns else 0
        start, size = 0, FIRST_ROWS  # a small first batch shows how wide the rows are
        while start < total:
            rows = slice(start, min(start + size, total))
            cells = {name: _to_arrow(self._columns[at], rows) for name, at in columns.items()}
            yield with_valid_text(
                Batch(cells, self.origin, np.arange(start, rows.stop) + 1), skipped
            )
            if start == 0 and rows.stop < total:
                size = batch_rows(sum(map(own_bytes, cells.values())) / rows.stop)
            start = rows.stop

    def objects(self, name: str, as_list: bool) -> list[Any] | pa.Array | None:
        """Integers, float64 or ASCII text, in Arrow or `as_list`. None for any other type."""
        column = self._columns[self.names.index(name)]
        kind = getattr(column, "dtype", None)
        if isinstance(kind, np.dtype) and kind in (np.int64, np.float64):
            return column.tolist() if as_list else pa.array(column.to_numpy())
        cells = plain(_to_arrow(column, slice(None)))
        text = cells.type == pa.string() and pc.all(pc.string_is_ascii(cells)).as_py()
        if not (text or pa.types.is_integer(cells.type) or cells.type == pa.float64()):
            return None
        return cells.to_pylist() if as_list else cells


def is_frame(data: Any) -> bool:
    """Whether it is a table in memory, whose length is its number of rows."""
    return isinstance(data, pa.Table) or (
        type(data).__name__ == "DataFrame" and bool(_library(data))
    )


def _is_indexed(column: Any) -> bool:
    """Whether it has a length, and can be cut into batches."""
    try:
        len(column), getattr(column, "iloc", column)[:0]
    except (TypeError, IndexError):
        return False
    return True


def own_bytes(cells: pa.Array) -> int:
    return int((cells.indices if pa.types.is_dictionary(cells.type) else cells).nbytes)


def _library(value: Any) -> str | None:
    homes = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((home for home in homes if home in ("pandas", "polars")), None)


def is_stream(data: Any) -> bool:
    """Frames have the method too, but can be read again without a copy."""
    held = isinstance(data, pa.Table | pa.RecordBatch | pa.ChunkedArray | Mapping) or _library(data)
    return hasattr(type(data), "__arrow_c_stream__") and not (held and hasattr(data, "__len__"))


def _named_columns(data: Any) -> list[tuple[Any, Any]]:
    if isinstance(data, pa.Table | pa.RecordBatch):
        return list(zip(data.column_names, data.columns, strict=True))
    if isinstance(data, Mapping) or (_library(data) == "pandas" and getattr(data, "ndim", 0) == 2):
        return list(data.items())
    if _library(data) == "polars" and hasattr(data, "get_columns"):
        return [(column.name, column) for column in data.get_columns()]
    raise DeepcrossError(
        f"Data of type {type(data).__name__} is not read. Give paths, a pandas or polars "
        "DataFrame, an Arrow table or stream, a list of dicts or a dict of columns."
    )


def _to_arrow(column: Any, rows: slice) -> pa.Array:
    library, part = _library(column), column
    if rows != slice(None):  # pandas takes longer to slice a short column than to convert it.
        part = getattr(column, "iloc", column)[rows] if library == "pandas" else column[rows]
    if library == "polars":
        # Arrow has neither Python objects nor 128-bit integers.
        foreign = str(part.dtype) in ("Object", "Int128", "UInt128")
        part = part.to_list() if foreign else part.to_arrow()
    elif getattr(part, "dtype", object) != object and part.ndim == 1:  # noqa: E721
        try:
            part = pa.array(part, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):  # such as categories of mixed types
            part = part.tolist()
    elif library == "pandas":
        part = part.to_numpy(na_value=None).tolist()
    if isinstance(part, pa.ChunkedArray):
        return part.combine_chunks()
    return part if isinstance(part, pa.Array) else from_objects(list(part))
