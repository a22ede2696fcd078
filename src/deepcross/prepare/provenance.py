"""Digests that identify data: for a run that resumes, and for an update that is given old rows."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deepcross.data.places.files import digest, format_suffix
from deepcross.data.source import Data
from deepcross.errors import DeepcrossError
from deepcross.prepare.log import Log
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.sampling import scrambled
from deepcross.prepare.shards import Rows

MOST_SUMS = 2**23
"""Old rows at the end of an input are found if they begin within so many rows."""


class Digest(NamedTuple):
    name: str
    value: str


def digests(log: Log) -> list[Digest]:
    """The SHA-256 of each input, from an earlier pass or else computed by one process each."""
    source, process_group, mine = log.source.own, log.process_group, {}
    if not source.files:
        if source.streamed:
            process_group.check_agreed({f"the digest of {source.name}": source.digest()[:16]})
        return process_group.gather([Digest(source.name, source.digest())])[0]
    with process_group.together():
        for place, file in list(enumerate(source.files))[process_group.rank :: process_group.size]:
            mine[place] = Digest(file.path.name, file.digest())
    return [
        found for _, found in sorted(x for part in process_group.gather(mine) for x in part.items())
    ]


class Fingerprints:
    """For each input, the sum of its rows' hashes, which their order and format do not affect.

    An id keeps its code when a vocabulary grows, so old rows have their old fingerprint.
    """

    def __init__(self, learned: Iterable[str] = ()) -> None:
        """`learned` are a parent's digests, its fingerprints among them."""
        self._learned = np.array([int(text, 16) for text in learned if len(text) == 16], np.uint64)
        self._sums, self._since_old = Counter[str](), Counter[str]()
        self._rows, self._old = Counter[str](), Counter[str]()
        self._running = defaultdict[str, list[np.ndarray]](list)

    def add(self, name: str, rows: Rows) -> None:
        hashes = _hashes(rows)
        if len(self._learned) and self._rows.total() < MOST_SUMS:
            self._running[name].append(hashes.cumsum() + np.uint64(self._sums[name] % 2**64))
        self._sums[name] += int(hashes.sum())
        self._rows[name] += len(hashes)
        # A log that has grown begins with whole earlier inputs, one after another.
        while len(hashes) and len(self._learned):
            sums = hashes.cumsum() + np.uint64(self._since_old[name])
            ends = np.flatnonzero(np.isin(sums, self._learned))
            self._since_old[name] = 0 if len(ends) else int(sums[-1])
            if not len(ends):
                break
            hashes = hashes[ends[0] + 1 :]
            self._old[name] = self._rows[name] - len(hashes)

    def refuse_grown(self) -> None:
        for name, rows in self._rows.items():
            first, last = self._old[name], self._old_at_end(name)
            if 0 < first < rows or last:
                end, old, side = ("last", last, "before") if last else ("first", first, "after")
                raise DeepcrossError(
                    f"The model has already learned from the {end} {old:,} rows of {name}.\n"
                    f"Give an update only the rows {side} them."
                )

    def _old_at_end(self, name: str) -> int:
        """A log that is written newest first ends with whole earlier inputs."""
        sums = np.concatenate([np.empty(0, np.uint64), *self._running[name]])
        total, new = np.uint64(self._sums[name] % 2**64), self._rows[name]
        while len(ends := np.flatnonzero(np.isin(sums[: new - 1], total - self._learned))):
            total, new = sums[ends[-1]], int(ends[-1]) + 1
        return self._rows[name] - new

    def digests(self, process_group: ProcessGroup) -> list[Digest]:
        totals = sum(process_group.gather(self._sums), Counter[str]())
        return [Digest(name, f"{total % 2**64:016x}") for name, total in totals.items()]


def _hashes(rows: Rows) -> np.ndarray:
    encoded, metadata = rows.encoded, rows.metadata
    # One yes-or-no label adds its 0 or 1, as it has in every format.
    labels = np.nan_to_num(metadata["labels"], nan=-1).astype(np.float64)
    bits = np.where(labels == 1, np.uint64(1), labels.view(np.uint64))
    bits = np.column_stack([bits, (metadata["impressions"] - 1).astype(np.float64).view(np.uint64)])
    hashes = scrambled(metadata["time"].copy().view(np.uint64)) + bits[:, 0]
    hashes += scrambled(bits[:, 1:] >> np.uint64(29) | bits[:, 1:]) @ np.arange(
        1, 2 * bits.shape[1] - 1, 2, dtype=np.uint64
    )
    for words in (encoded.codes, encoded.numbers):
        factors = scrambled(np.arange(1, words.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
        hashes = scrambled(hashes + words.view(np.uint32) @ factors)
    for bag in encoded.bags:
        sums = np.cumsum(scrambled(np.append(0, bag.flatten().to_numpy()).astype(np.uint64)))
        offsets = bag.offsets.to_numpy()
        hashes = scrambled(hashes + np.diff(sums[offsets - offsets[0]]))
    return hashes


def with_rows(log: Log, digests: Iterable[Digest], fingerprints: Iterable[Digest]) -> list[Digest]:
    """The digests of those inputs that have rows. One day's empty file is just like another's."""
    filled, origins = {name for name, _ in fingerprints}, log.source.own.origins
    return [d for d, origin in zip(digests, origins, strict=True) if origin in filled]


def new_files(data: Data, learned: Collection[str]) -> Data:
    """Of a folder that gains files, as `collect`'s does, those that a model has not learned from.

    Any other data is given back as it is, and so is a folder with nothing new.
    """
    given = data[0] if isinstance(data, list) and len(data) == 1 else data
    if not isinstance(given, str | os.PathLike) or not given or not Path(given).is_dir():
        return data
    paths = sorted(path for path in Path(given).iterdir() if not path.name.startswith("."))
    # Partitions and a table's metadata belong to the folder as a whole.
    if not all(p.is_file() and format_suffix(p) in (".parquet", ".csv", ".jsonl") for p in paths):
        return data
    new = [path for path in paths if digest(path) not in learned]
    return new if 0 < len(new) < len(paths) else data


def refuse_old(given: Iterable[Digest], learned: Iterable[str]) -> None:
    known = set(learned)
    for name, value in given:
        if value in known:
            raise DeepcrossError(
                f"The model has already learned from the rows of {name}.\n"
                "Give an update new rows only."
            )


def refuse_repeats(given: Iterable[Digest]) -> None:
    names: dict[str, str] = {}
    for name, value in given:
        if value in names:
            raise DeepcrossError(
                f"The same rows are given twice, as {names[value]} and as {name}.\n"
                "Give each file once."
            )
        names[value] = name
