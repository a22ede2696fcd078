"""Lines of a delimited file that are not data: bare separators, and repeated headers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import place
from deepcross.data.spelling import mask
from deepcross.errors import DeepcrossError, warn


class Fillers:
    """Finds rows of only separators, and the headers in the middle of concatenated files."""

    def __init__(self, origin: str, names: Sequence[str]) -> None:
        self._origin = origin
        self._names = _keys(pa.array(names, pa.string()))
        self._dropped: dict[str, tuple[int, int]] = {}
        """For each kind of line, the first one's number and how many there were."""

    def rows_to_drop(self, cells: list[pa.Array], numbers: np.ndarray) -> np.ndarray:
        """The positions of the rows to drop. `numbers` are the rows' numbers in the file."""
        empty = rows_of(cells, pa.array([""]))
        headers = np.setdiff1d(rows_of(cells, self._names), empty)
        headers = np.array([at for at in headers if self._is_header(cells, at, numbers)], np.int64)
        if len(self._names) == 1:
            # One cell that is empty, or that equals the column's name, may well be a value.
            self._note("equal the header, and are scored", numbers[headers])
            return headers[:0]
        self._note("hold only separators, and get no score", numbers[empty])
        self._note("repeat the header, and get no score", numbers[headers])
        return np.concatenate([empty, headers])

    def warn(self) -> None:
        """Warn of dropped rows, which would misalign scores that are joined back by position."""
        for kind, (first, count) in self._dropped.items():
            warn(
                f"{self._origin} has lines that {kind}: {count:,}, from row {first:,}. To match "
                "the scores with their rows, pass --keep with a column of ids."
            )

    def _is_header(self, cells: list[pa.Array], at: int, numbers: np.ndarray) -> bool:
        found = _keys(pa.concat_arrays([column[at : at + 1] for column in cells]))
        if found != self._names and found.sort() == self._names.sort():
            raise DeepcrossError(
                f"{place(self._origin, int(numbers[at]))}: the header comes again, with its "
                "columns in another order.\nGive the files one by one, rather than joined."
            )
        return bool(found == self._names)

    def _note(self, kind: str, numbers: np.ndarray) -> None:
        if len(numbers):
            first, count = self._dropped.get(kind, (int(numbers[0]), 0))
            self._dropped[kind] = first, count + len(numbers)


def rows_of(columns: list[pa.Array], words: pa.Array) -> np.ndarray:
    """The rows in which every cell is one of the words, apart from case and spaces."""
    rows = np.arange(len(columns[0]))
    for cells in columns:
        some = cells if len(rows) == len(cells) else cells.take(rows)
        rows = rows[mask(pc.is_in(_keys(some), words))]
        if not len(rows):
            break
    return rows


def _keys(cells: pa.Array) -> pa.Array:
    return pc.ascii_lower(pc.ascii_trim_whitespace(cells))
