"""Batches spilled to disk, to be read back unchanged."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from deepcross.data.batch import Batch
from deepcross.data.limits import BATCH_ROWS
from deepcross.data.readers.reader import Skipped
from deepcross.data.spelling import plain
from deepcross.outputs import disk_errors

JOINED_BYTES = 8 << 20


def spill(batch: Batch, path: Path) -> None:
    """Append a batch to a file. It is pickled, so no one else may be able to write there."""
    # A few rows of a dictionary array would take the whole dictionary with them.
    batch = batch.with_columns({name: plain(cells) for name, cells in batch.columns.items()})
    with disk_errors(str(path.parent)), path.open("ab") as file:
        packed = pickle.dumps(batch)
        pickle.dump((pa.compress(packed, "lz4", asbytes=True), len(packed)), file)


@dataclass
class Spool:
    """A `Reader` of such files. Errors still name the original file and row."""

    origin: str
    names: list[str]
    paths: Sequence[Path]

    @property
    def columns(self) -> list[str]:
        return self.names

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        """Small batches are merged, since a shuffled log is spilled a few rows at a time."""
        waiting: list[Batch] = []
        rows = size = 0
        for batch, length in self._batches():
            full = rows + len(batch) > BATCH_ROWS or size + length > JOINED_BYTES
            if waiting and (full or batch.origin != waiting[0].origin):
                yield Batch.concat(waiting)
                waiting, rows, size = [], 0, 0
            cells = {name: batch.columns[self.names[at]] for name, at in columns.items()}
            waiting.append(replace(batch, columns=cells))
            rows, size = rows + len(batch), size + length
        if waiting:
            yield Batch.concat(waiting)

    def _batches(self) -> Iterator[tuple[Batch, int]]:
        for path in self.paths:
            with path.open("rb") as file:
                while file.peek(1):
                    packed, length = pickle.load(file)
                    yield pickle.loads(pa.decompress(packed, length, "lz4")), length
