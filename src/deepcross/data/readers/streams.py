"""Arrow IPC files, and anything with `__arrow_c_stream__`, which gives its rows only once."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.limits import batch_rows
from deepcross.data.places.fetched import Copies
from deepcross.data.places.files import File, reading
from deepcross.data.readers.frames import FIRST_ROWS, own_bytes
from deepcross.data.readers.reader import Skipped, with_valid_text

STREAM = "the stream"


def _errors() -> AbstractContextManager[None]:
    return reading("The Arrow stream", "Correct its source, and make a new stream.", (Exception,))


class ArrowStream:
    def __init__(
        self,
        origin: str,
        data: Any,
        errors: Callable[[], AbstractContextManager[None]] = _errors,
    ) -> None:
        self.origin, self._errors = origin, errors
        with errors():
            self._stream = pa.RecordBatchReader.from_stream(data)
        self.names = self._stream.schema.names
        self._copy: Path | None = None

    def copy_to(self, copies: Copies) -> None:
        """Take all the rows now. A connection may run no other query until they are taken."""
        if self._copy:
            return
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with copies.errors():
            path = copies.new()
            with pa.ipc.new_stream(str(path), self._stream.schema, options=options) as writer:
                for rows in self._given():
                    writer.write_batch(rows)
        self._copy = path

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        """The batches do not depend on the sizes of the stream's own."""
        first, size = 1, FIRST_ROWS
        held: list[pa.RecordBatch] = []
        count = 0
        for rows in chain(self._given(), [None]):
            if rows is not None:
                held.append(rows.select(list(columns.values())))
                count += len(rows)
            while count >= size or (count and rows is None):
                table, taken = pa.Table.from_batches(held), min(size, count)
                cells = [column.combine_chunks() for column in table.slice(0, taken).columns]
                named = dict(zip(columns, cells, strict=True))
                # `take` zeroes the bytes under nulls, which would otherwise change the digest.
                batch = Batch(named, self.origin, first + np.arange(taken)).take(np.arange(taken))
                if first == 1:
                    size = batch_rows(sum(map(own_bytes, batch.columns.values())) / taken)
                held, count, first = table.slice(taken).to_batches(), count - taken, first + taken
                yield with_valid_text(batch, skipped)

    def _given(self) -> Iterator[pa.RecordBatch]:
        if self._copy:
            with pa.OSFile(str(self._copy)) as file:
                yield from pa.ipc.open_stream(file)
            return
        stream, self._stream = self._stream, None
        assert stream, "A second pass needs Passes.again."
        with self._errors():
            yield from stream


class FeatherFile:
    """Arrow's IPC file format, or with `streamed` its stream format."""

    def __init__(self, file: File, origin: str, streamed: bool) -> None:
        self.origin, self._file, self._streamed = origin, file, streamed
        # pandas saves a shuffled index as a column.
        self.names = ["" if n.startswith("__index_level_") else n for n in self._open().names]

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        return self._open().read(columns, skipped)

    def _open(self) -> ArrowStream:
        errors = partial(self._file.reading, self.origin)
        with errors():
            if self._streamed:
                return ArrowStream(self.origin, pa.ipc.open_stream(self._file.open()), errors)
            file = pa.ipc.open_file(self._file.random_access(True))
            batches = map(file.get_batch, range(file.num_record_batches))
        stream = pa.RecordBatchReader.from_batches(file.schema, batches)
        return ArrowStream(self.origin, stream, errors)
