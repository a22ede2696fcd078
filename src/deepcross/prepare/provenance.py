"""Digests that identify data: for a run that resumes, and for an update that is given old rows."""

import os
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
from deepcross.prepare.shards import Rows, Shards
from deepcross.prepare.stages.spans import span_ends

TIMES = 2000
"""How many rows show where a log lies in time."""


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


def fingerprint(rows: Rows) -> int:
    """A sum of the rows' hashes, so that neither their order nor their format affects it.

    An id keeps its code when a vocabulary grows, so old rows have their old fingerprint.
    """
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
    return int(hashes.sum())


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


def latest(learned: Iterable[Shards], process_group: ProcessGroup) -> float:
    """About the time of the newest of these rows, or 0 if they have no time."""
    samples = (shards.shared_sample(process_group, TIMES).metadata["time"] for shards in learned)
    return max(float(span_ends(times, 1)[0]) for times in samples)


def refuse_repeats(given: Iterable[Digest]) -> None:
    names: dict[str, str] = {}
    for name, value in given:
        if value in names:
            raise DeepcrossError(
                f"The same rows are given twice, as {names[value]} and as {name}.\n"
                "Give each file once."
            )
        names[value] = name
