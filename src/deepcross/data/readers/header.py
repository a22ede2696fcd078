"""Finding a delimited file's header, its delimiter and its column names."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from deepcross.data.batch import shown
from deepcross.data.names import name_key
from deepcross.errors import DeepcrossError
from deepcross.settings import DataSettings

SAVE_AS = "Save it as CSV, Parquet or JSON Lines; text may be compressed as .gz or .zst."
UNIT_SEPARATOR = "\x1f"
"""It stands in for a delimiter of several characters, which no CSV parser takes."""
_DELIMITERS = [",", ";", "\t", "|", "::"]
_SPARSE_FORMATS = {
    "libsvm": r"[-+\d.,e]+(\s+qid:\d+)?(\s+\d+:[-+\d.eE]+)+\s*(#.*)?",
    "libffm": r"[-+\d.e]+(\s+\d+:\d+:[-+\d.eE]+)+",
    "Vowpal Wabbit": r"(shared|[-+\d.:]+) ([^|,;\t]*)\|[^\t]*",
}
_ROWS_SEEN = 100
_NUMBER = re.compile(r"\s*[+-]?\d+([.,]\d+)?\s*")


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    width: int
    """Cells in a row: one for each name, and the empty ones that trailing separators leave."""
    first_line: int


@dataclass(frozen=True)
class _Row:
    delimiter: str
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> int:
        """The number of cells up to the last that is not blank."""
        return max((at for at, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


def find_header(
    head: Sequence[str], origin: str, settings: DataSettings, expect: Sequence[str], saved: bool
) -> Header:
    """The header of a file whose first lines are `head`."""
    given = [settings.delimiter] if settings.delimiter else []
    order = _DELIMITERS + given if saved else given + _DELIMITERS
    readings = {delimiter: _rows(head, delimiter) for delimiter in dict.fromkeys(order)}
    if not any(readings.values()):
        raise DeepcrossError(f"{origin} is empty. It needs a header line and rows below it.")

    known = {name_key(name) for name in (expect if saved else settings.columns or expect)}
    # Where a file may have no header, one value that equals a name must not pass for one.
    needed = len(known) // 2 + 1 if settings.columns else 1
    if named := _from_best_header(list(readings.values()), known, needed):
        return _below_header(named)

    rows = max(readings.values(), key=_regularity)
    if given and (settings.columns or not saved):
        rows = readings[given[0]] or rows
    if settings.columns:
        return _without_header(rows, origin, settings, saved or settings.label not in expect)
    lines = [line.strip() for line in head[:_ROWS_SEEN] if line.strip() and line[0] != "#"]
    for name, form in _SPARSE_FORMATS.items():
        if 2 * sum(bool(re.fullmatch(form, line)) for line in lines) > len(lines):
            raise DeepcrossError(f"{origin} is in the {name} format, which is not read.\n{SAVE_AS}")
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    start = next((at for at, row in enumerate(rows) if 2 * row.filled > width), 0)
    cells = rows[start].cells
    if 3 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= min(len(cells), 6):
        raise DeepcrossError(
            f"{origin} seems to have no header: it begins {shown(rows[0].delimiter.join(cells))}."
            "\nName its columns with --set data.columns=NAME,NAME,... or use --preset criteo."
        )
    return _below_header(rows[start:])


def _rows(head: Sequence[str], delimiter: str) -> list[_Row]:
    single = UNIT_SEPARATOR if len(delimiter) > 1 else delimiter
    lines = (line.replace(delimiter, single) for line in head)
    reader = csv.reader(lines, delimiter=single, skipinitialspace=delimiter != " ")
    rows = []
    with suppress(csv.Error):  # reading the rows will report it
        for cells in islice((cells for cells in reader if "".join(cells).strip()), _ROWS_SEEN):
            rows.append(_Row(delimiter, cells, reader.line_num))
    return rows


def _from_best_header(readings: list[list[_Row]], known: set[str], needed: int) -> list[_Row]:
    """The rows from the header on: the first row that names the most known columns."""
    candidates = [
        # A title may name the label too, but in a cell that stands alone.
        ((found, row.filled > 1, -row.last_line), rows[at:])
        for rows in readings
        for at, row in enumerate(rows)
        if (found := len(known.intersection(map(name_key, row.cells)))) >= needed
    ]
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else []


def _regularity(rows: list[_Row]) -> tuple[int, int]:
    """How many rows agree on a width of several cells, and that width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _below_header(rows: list[_Row]) -> Header:
    header, *below = rows
    names = header.cells[: header.filled]
    return Header(header.delimiter, names, _width(below, len(names)), header.last_line + 1)


def _without_header(rows: list[_Row], origin: str, settings: DataSettings, scored: bool) -> Header:
    names = list(settings.columns or ())
    commonest = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    # Rows to score may lack all of the outcomes, and with them the impressions.
    for absent in ({*settings.labels}, {*settings.labels, settings.impressions}) if scored else ():
        if len(fewer := [name for name in names if name not in absent]) == commonest:
            names = fewer
            break
    width = _width(rows, len(names))
    if all(len(row.cells) != width for row in rows):
        raise DeepcrossError(
            f"{origin} has {commonest:,} cells in a row, but data.columns names {len(names):,}.\n"
            "Give the file a header line, or correct data.columns or data.delimiter."
        )
    return Header(rows[0].delimiter, names, width, 1)


def _width(rows: list[_Row], named: int) -> int:
    """One width for the whole file, so that a stray separator cannot shift a row's cells."""
    widths = Counter(len(row.cells) for row in rows if row.filled <= named <= len(row.cells))
    return max(widths, key=lambda width: (widths[width], -width), default=named)
