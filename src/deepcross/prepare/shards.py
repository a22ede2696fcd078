"""Encoded rows on disk. They are read, never mapped: mapped pages would count as memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from deepcross.data.groups import starts_of
from deepcross.features.encoded import Encoded
from deepcross.outputs import disk_errors
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.targets import list_numbers
from deepcross.runtime.threads import mapped

SHARD_ROWS = 2**16
MOST_SHARDS = 512
"""Past this, shards grow instead: each batch is scattered to all of them."""
SAMPLED = 20_000
PIECES = 4
"""Into how many a shard of `SHARD_ROWS` is cut when it is rewritten."""


@dataclass(frozen=True)
class Rows:
    """Encoded rows with their labels."""

    encoded: Encoded
    metadata: np.ndarray
    """See `targets.new_metadata`."""

    def __len__(self) -> int:
        return len(self.metadata)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        # Indexing would copy the metadata's records field by field.
        metadata = self.metadata[rows] if isinstance(rows, slice) else self.metadata.take(rows)
        return type(self)(self.encoded[rows], metadata)

    @property
    def starts(self) -> np.ndarray:
        """The first row of each list."""
        return starts_of(list_numbers(self.metadata))

    def dealt(self, hands: int) -> Iterator[Self]:
        """Its lists, split round-robin into at most this many parts."""
        turns = list_numbers(self.metadata) % hands
        for turn in range(turns.max() + 1):
            yield self[np.flatnonzero(turns == turn)] if hands > 1 else self

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            Encoded.concat([p.encoded for p in parts]), np.concatenate([p.metadata for p in parts])
        )


class Shards:
    """Files of rows, each small enough to shuffle in memory. A list's rows stay adjacent."""

    def __init__(self, folder: Path, count: int) -> None:
        self.folder = folder
        self.sizes = np.zeros(count, np.int64)
        self.positives = np.zeros(count, np.int64)

    @classmethod
    def to_hold(cls, rows: int, folder: Path) -> Self:
        return cls(folder, min(MOST_SHARDS, max(1, -(-rows // SHARD_ROWS))))

    @property
    def rows(self) -> int:
        return int(self.sizes.sum())

    def __iter__(self) -> Iterator[Rows]:
        return map(self.read, self.filled())

    def filled(self) -> list[int]:
        return np.flatnonzero(self.sizes).tolist()

    def kept(self, keep_negatives: float) -> np.ndarray:
        """How many rows of each shard a pass takes."""
        return self.positives + np.ceil((self.sizes - self.positives) * keep_negatives).astype(int)

    def scatter(self, rows: Rows, chosen: np.ndarray, row_uniforms: np.ndarray) -> None:
        """Append each chosen row to the shard that its draw, uniform in [0, 1), points to."""
        shards = (row_uniforms[chosen] * len(self.sizes)).astype(np.int16)
        rows, sizes = rows[chosen[np.argsort(shards, kind="stable")]], np.bincount(shards)
        ends = np.cumsum(sizes)
        for shard in np.flatnonzero(sizes).tolist():
            self.append(shard, rows[ends[shard] - sizes[shard] : ends[shard]])

    def append(self, shard: int, rows: Rows) -> None:
        dense = [rows.metadata, rows.encoded.codes, rows.encoded.numbers]
        # Each dense array is one blob, and each bag one nested list, in a record of one row.
        bags = [pa.LargeListArray.from_arrays([0, len(b)], b) for b in rows.encoded.bags]
        record = pa.record_batch([*map(_blob, dense), *bags], [""] * (len(dense) + len(bags)))
        self._schema, self._dtypes = record.schema, [array.dtype for array in dense]
        with disk_errors(f"the scratch folder {self.folder} (training.scratch)"):
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / str(shard)).open("ab") as file:
                file.write(record.serialize())
        self.sizes[shard] += len(rows)
        self.positives[shard] += np.count_nonzero(rows.metadata["targets"][:, 0])

    def sample(self, most: int) -> Rows:
        """A random sample of whole lists. A shard is one, but in file order, so it is strided."""
        rows = self.read(self.filled()[0])
        return rows[np.flatnonzero(list_numbers(rows.metadata) % -(-len(rows) // most) == 0)]

    def shared_sample(self, process_group: ProcessGroup, most: int = SAMPLED) -> Rows:
        """A sample of every process's shards, which is the same in each."""
        mine = self.sample(max(1, most // process_group.size)) if self.rows else None
        return Rows.concat([rows for rows in process_group.gather(mine) if rows is not None])

    def joined(self) -> Iterator[Rows]:
        """The same rows as iterating gives, with small shards put together."""
        groups = np.cumsum(self.sizes) // SHARD_ROWS
        for _, shards in groupby(self.filled(), groups.__getitem__):
            yield Rows.concat([self.read(shard) for shard in shards])

    @property
    def pieces(self) -> int:
        """The most that `in_pieces` gives."""
        return int(self._cuts().sum())

    def _cuts(self) -> np.ndarray:
        return -(-self.sizes * PIECES // SHARD_ROWS)

    def in_pieces(self, remove: bool = False) -> Iterator[Rows]:
        """Smaller shards, for rows that are about to get wider. Each is still a random sample."""
        cuts = self._cuts()
        for shard in self.filled():
            rows = self.read(shard)
            if remove:
                (self.folder / str(shard)).unlink()
            yield from rows.dealt(cuts[shard])

    def rewritten(
        self, folder: Path, change: Callable[[Rows], Rows], remove: bool = False
    ) -> "Shards":
        """A copy in pieces, with `change` applied."""
        shards = Shards(folder, self.pieces)
        pieces = enumerate(self.in_pieces(remove))
        list(mapped(lambda piece: shards.append(piece[0], change(piece[1])), pieces))
        return shards

    def read(self, shard: int) -> Rows:
        content, parts = pa.py_buffer((self.folder / str(shard)).read_bytes()), []
        for message in pa.ipc.MessageReader.open_stream(content):
            metadata, codes, numbers, *bags = (
                c.flatten() for c in pa.ipc.read_record_batch(message, self._schema)
            )
            rows = metadata.to_numpy().view(self._dtypes[0])
            matrices = [
                blob.to_numpy().view(dtype).reshape(len(rows), -1)
                for blob, dtype in zip((codes, numbers), self._dtypes[1:], strict=True)
            ]
            parts.append(Rows(Encoded(matrices[0], bags, matrices[1]), rows))
        return Rows.concat(parts)


def _blob(array: np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays([0, array.nbytes], array.ravel().view(np.uint8))
