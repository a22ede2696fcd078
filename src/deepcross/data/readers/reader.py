"""What `Source` asks of each format."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

import numpy as np
import pyarrow as pa

from deepcross.data.batch import Batch, place
from deepcross.data.spelling import plain
from deepcross.errors import DeepcrossError

Skipped = Callable[[int], None] | None
"""What counts malformed rows. With None, they raise."""


class Reader(Protocol):
    origin: str
    names: list[str]
    """The columns as the input spells them."""

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        """Batches of the given columns: a name for each, and its position in `names`."""


def uncounted(rows: int) -> None:
    """A `Skipped` for a pass whose malformed rows are counted elsewhere."""


def malformed(origin: str, row: int, problem: str, skipped: Skipped) -> None:
    """Count a row that cannot be split into cells, or stop if rows may not be skipped."""
    if skipped is None:
        raise DeepcrossError(f"{place(origin, row)}: {problem}")
    skipped(1)


def with_valid_text(batch: Batch, skipped: Skipped) -> Batch:
    """Check that the strings are UTF-8, which Arrow does not do for a Parquet file."""
    for name in batch.columns:
        if _is_valid(batch.columns[name]):
            continue
        cells = plain(batch.columns[name])
        invalid = [at for at in range(len(batch)) if not _is_valid(cells.take([at]))]
        problem = (
            f"column {name!r} has bytes that are not UTF-8 text, as when Java's modified "
            "UTF-8 holds an emoji.\nWrite the column again as standard UTF-8."
        )
        for at in invalid:
            malformed(batch.origin, batch.number(at), problem, skipped)
        batch = batch.with_columns({name: cells}).without(np.array(invalid, np.int64))
    return batch


def _is_valid(cells: pa.Array) -> bool:
    try:
        cells.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
