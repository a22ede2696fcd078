"""Lists: runs of adjacent rows that have one value in the column `data.group`."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import Batch, shown
from deepcross.data.limits import MAX_LIST_ROWS
from deepcross.data.values import ids
from deepcross.errors import DeepcrossError

ONE_LIST = np.zeros(1, np.int64)
"""The `starts` of rows that are all one list."""
REMEMBERED = 2**22
"""How many lists are remembered, at 8 bytes each, to notice one whose rows are not adjacent."""


def list_starts(batch: Batch, name: str) -> np.ndarray:
    """The first row of each list."""
    codes = _codes(ids(batch, name))
    batch.refuse(codes < 0, name, "names the row's list", "Give every row its list's id")
    return starts_of(codes)


def starts_of(lists: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.append(len(lists) > 0, lists[1:] != lists[:-1]))


def sizes_of(starts: np.ndarray, rows: int) -> np.ndarray:
    return np.diff(starts, append=rows)


def per_list(reduce: np.ufunc, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each row, its list's `values` reduced, as by `np.maximum`."""
    return reduce.reduceat(values, starts).repeat(sizes_of(starts, len(values)), axis=0)


def chunks(
    rows: int, size: int, starts: np.ndarray | None = None
) -> list[tuple[slice, np.ndarray]]:
    """Even runs of about `size` rows that cut none of the lists, each with its own `starts`."""
    if starts is not None and (rows <= size or len(starts) == 1):
        return [(slice(0, rows), starts)]
    firsts = np.arange(0, rows, -(-rows // -(-rows // size)))
    starts = firsts if starts is None else starts
    lists = np.unique(starts.searchsorted(firsts, "right") - 1)
    parts, ends = np.split(starts, lists[1:]), [*starts[lists[1:]], rows]
    return [(slice(own[0], end), own - own[0]) for own, end in zip(parts, ends, strict=True)]


def one_list(batches: Iterable[Batch]) -> Iterator[Batch]:
    """All the rows as one batch. Too many are refused as soon as they have come."""
    parts, rows = [], 0
    for batch in batches:
        parts.append(batch)
        if (rows := rows + len(batch)) > MAX_LIST_ROWS:
            raise _too_long(f"{batch.origin} has too many rows for one list")
    yield from [Batch.concat(parts)] if parts else ()


def whole_lists(batches: Iterable[Batch], name: str) -> Iterator[Batch]:
    """The same rows in batches that cut no list. Scattered and overlong lists are refused."""
    seen, pending, last = _Seen(), list[Batch](), None
    for batch in batches:
        starts, values = seen.new_lists(batch, name, last, sum(map(len, pending)))
        # Only a list that spans batches is copied into a new one. The last may go on in the next.
        first = int(starts[0]) if len(starts) else len(batch)
        pending += [batch.take(np.arange(first))] if first else []
        if values:
            yield from [Batch.concat(pending)] if pending else ()
            yield from [batch.take(np.arange(first, starts[-1]))] if values[1:] else ()
            pending, last = [batch.take(np.arange(starts[-1], len(batch)))], values[-1]
    yield from [Batch.concat(pending)] if pending else ()


def check_lists(batch: Batch, name: str) -> None:
    """Refuse what `whole_lists` would."""
    _Seen().new_lists(batch, name, None, 0)


def _too_long(what: str) -> DeepcrossError:
    return DeepcrossError(
        f"{what}. A model that is trained with --group takes lists of at most {MAX_LIST_ROWS:,} "
        "rows.\nMake the list shorter, or train without --group."
    )


def _codes(values: pa.DictionaryArray) -> np.ndarray:
    """Equal for equal ids, which the dictionary may hold more than once. A blank is -1."""
    first = pc.index_in(values.dictionary, values.dictionary)
    return first.take(values.indices).fill_null(-1).to_numpy()


class _Seen:
    """The sorted hashes of the lists so far. When full, it starts again."""

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.int64)

    def new_lists(
        self, batch: Batch, name: str, last: str | None, rows: int
    ) -> tuple[np.ndarray, list[str | None]]:
        """The starts and the ids of the lists that begin here. The `last` has so many `rows`."""
        cells = ids(batch, name)
        codes = _codes(cells)
        # A blank id is left for `list_starts` to refuse. Until then it cuts no list.
        known = np.flatnonzero(codes >= 0) if (codes >= 0).any() else np.arange(len(codes))
        starts = known[starts_of(codes[known])]
        values = cells.take(starts).to_pylist()
        starts[0] = 0
        sizes, continued = sizes_of(starts, len(batch)), int(rows > 0 and values[0] in (last, None))
        sizes[0] += continued * rows
        for at in np.flatnonzero(sizes > MAX_LIST_ROWS):
            held = shown(values[at]) if values[at] else "a blank"
            raise _too_long(f"{batch.place(starts[at])}: too many rows have {held} in {name!r}")
        starts, values = starts[continued:], values[continued:]
        if (again := self._first_repeat(values)) is not None:
            raise DeepcrossError(
                f"{batch.place(starts[again])}: {shown(str(values[again]))} has come before in "
                f"{name!r}, but the rows of a list must be adjacent.\n"
                f"Sort the rows by {name!r}, or give each list an id of its own."
            )
        return starts, values

    def _first_repeat(self, values: list[str | None]) -> int | None:
        hashes = np.fromiter(map(hash, values), np.int64, len(values))
        order = hashes.argsort(kind="stable")
        hashes, known = hashes[order], self._hashes
        into = known.searchsorted(hashes)
        repeats = into != known.searchsorted(hashes, "right")
        repeats[1:] |= hashes[1:] == hashes[:-1]
        self._hashes = np.insert(known, into, hashes) if len(known) < REMEMBERED else hashes
        return int(order[repeats].min()) if repeats.any() else None
