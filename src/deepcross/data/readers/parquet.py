"""Parquet files."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from deepcross.data.batch import Batch
from deepcross.data.limits import BATCH_BYTES, batch_rows
from deepcross.data.places.files import File
from deepcross.data.readers.reader import Skipped, with_valid_text

PARQUET = (".parquet", ".pq")
_FIRST_ROWS = 64


class ParquetFile:
    def __init__(self, source: File, origin: str) -> None:
        self.origin, self._source, self._footer = origin, source, None
        with source.reading(origin), self._open() as file:
            self._footer = file.metadata if source.remote else None
            # pandas saves a shuffled index as a column.
            self.names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            self._int96 = {c.path for c in file.schema if c.physical_type == "INT96"}
            self._dictionary_columns = _dictionary_columns(file)
            groups = range(file.num_row_groups if source.remote else 0)
            self._read_twice = {n for group in groups for n in _expanding(file, group, self.names)}

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        stored = {name: self.names[position] for name, position in columns.items()}
        wanted, first = list(dict.fromkeys(stored.values())), 1
        whole = self._source.again or self._source.hashed or bool(self._read_twice & {*wanted})
        with self._source.reading(self.origin), self._open(self._dictionary_columns, whole) as file:
            for group in range(file.num_row_groups):
                stated = _row_bytes(file.metadata.row_group(group))
                size = batch_rows(stated + _expanded_bytes(file, group, wanted))
                for rows in file.iter_batches(size, [group], wanted, use_threads=False):
                    cells = {name: self._column(rows, own) for name, own in stored.items()}
                    batch = Batch(cells, self.origin, np.arange(first, first + len(rows)))
                    yield from (with_valid_text(piece, skipped) for piece in batch.pieces())
                    first += len(rows)

    def _column(self, rows: pa.RecordBatch, name: str) -> pa.Array:
        """Spark and Hive write INT96 times in UTC, but the type has no way to say so."""
        cells = rows.column(name)
        return cells.cast(pa.timestamp("us", "UTC")) if name in self._int96 else cells

    def _open(self, dictionaries: Sequence[str] = (), whole: bool = False) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._source.random_access(whole),
            metadata=self._footer,
            read_dictionary=list(dictionaries),
            coerce_int96_timestamp_unit="us",  # In nanoseconds, the year 9999 would wrap.
            # Otherwise Arrow holds a whole row group in memory, and that may be the whole file.
            pre_buffer=False,
            buffer_size=1 << 20,
        )


def _dictionary_columns(file: pq.ParquetFile) -> list[str]:
    """The text columns that are stored as little more than a dictionary and its indices.

    Their size in the file says nothing of their size as text, so they are read as dictionaries.
    """
    groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
    return [
        column.path
        for at, column in enumerate(file.schema)
        if column.physical_type == "BYTE_ARRAY"
        and column.path == column.name
        and all(
            chunk.has_dictionary_page
            and chunk.total_uncompressed_size < BATCH_BYTES + 2 * chunk.num_values
            for chunk in (group.column(at) for group in groups)
        )
    ]


def _expanding(file: pq.ParquetFile, group: int, wanted: Sequence[str]) -> list[str]:
    """The columns that may be far larger once decoded: nested or delta-encoded text."""
    chunks = map(file.metadata.row_group(group).column, range(len(file.schema)))
    names = set(wanted)
    paths = [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY"
        and ("DELTA_BYTE_ARRAY" in chunk.encodings or chunk.path_in_schema not in names)
    ]
    # A column's name is the start of its path, and may have dots of its own.
    starts = {start for path in paths for start in accumulate(path.split("."), "{}.{}".format)}
    return [name for name in wanted if name in starts]


def _expanded_bytes(file: pq.ParquetFile, group: int, wanted: Sequence[str]) -> float:
    """A row's bytes in those columns, measured by decoding the first rows."""
    if not (columns := _expanding(file, group, wanted)):
        return 0
    rows = next(file.iter_batches(_FIRST_ROWS, [group], columns, use_threads=False), None)
    return float(rows.nbytes / len(rows)) if rows else 0


def _row_bytes(group: pq.RowGroupMetaData) -> float:
    values = sum(group.column(at).num_values for at in range(group.num_columns))
    return float(max(group.total_byte_size, 8 * values) / max(group.num_rows, 1))
