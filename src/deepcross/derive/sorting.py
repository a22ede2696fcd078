"""Columns of any length on disk, sorted by DuckDB where they do not fit in memory."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.outputs import disk_errors

CHUNK_ROWS = 1 << 18
IN_MEMORY = 64 << 20
"""Bytes. More than this lies in a temporary file, and is sorted in about four times as much."""


class Sorted:
    """Record batches in the order of one of their columns, to be read any number of times."""

    _close: Callable[[], object] | None

    def __init__(self, batches: Iterable[pa.RecordBatch], by: str, scratch: Path | None) -> None:
        self._by, self._scratch, self._reading = by, scratch, threading.Lock()
        self.lowest, self.highest, self._close = np.inf, -np.inf, None
        if self._write(batches):
            return
        if self._size <= IN_MEMORY:
            self._write(self._reader.read_all().sort_by(by).to_batches(CHUNK_ROWS))
            return
        import duckdb

        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            limits: Any = {"memory_limit": f"{4 * IN_MEMORY}B", "temp_directory": folder}
            with duckdb.connect(config=limits | {"threads": 1}) as engine:
                reader = self._reader
                parts = map(reader.get_batch, range(reader.num_record_batches))
                rows = engine.from_arrow(pa.RecordBatchReader.from_batches(reader.schema, parts))
                self._write(rows.order(f'"{by}"').to_arrow_reader(CHUNK_ROWS))

    def __reduce__(self) -> tuple[Any, ...]:
        return Sorted, (list(self), self._by, None)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for at in range(self._count):
            with self._reading:
                batch = self._reader.get_batch(at)
            yield batch

    def _write(self, batches: Iterable[pa.RecordBatch]) -> bool:
        """Says whether they were in order."""
        # It has no name, so it goes however the process ends.
        folder = str(self._scratch or tempfile.gettempdir())
        file = tempfile.SpooledTemporaryFile(IN_MEMORY, dir=folder)  # noqa: SIM115
        writer, in_order, last, self._count = None, True, -np.inf, 0
        with disk_errors(folder):
            for batch in rechunked(batches):
                writer = writer or pa.ipc.new_file(file, batch.schema)
                writer.write(batch)
                order = batch[self._by].to_numpy()
                in_order &= bool((np.diff(order, prepend=last) >= 0).all())
                last, self._count = order[-1], self._count + 1
                self.lowest = min(self.lowest, order.min())
                self.highest = max(self.highest, order.max())
            if writer:
                writer.close()
                self._size, self._reader = file.tell(), pa.ipc.open_file(file)
        if self._close:
            self._close()
        self._close = weakref.finalize(self, file.close)
        return in_order


def rechunked(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Small batches joined, and none empty."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        waiting.append(batch)
        if sum(map(len, waiting)) >= CHUNK_ROWS:
            yield pa.concat_batches(waiting)
            waiting = []
    if waiting:
        yield pa.concat_batches(waiting)
