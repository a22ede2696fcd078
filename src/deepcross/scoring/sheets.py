"""Results in a spreadsheet, which runs a CSV cell such as `=1+1` and rounds a long id."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import shown
from deepcross.data.spelling import spell
from deepcross.errors import DeepcrossError, warn

XLSX = ".xlsx"
MAX_ROWS, MAX_CHARACTERS = 1_048_576, 32_767
"""What a sheet holds, and what a cell does."""

_FORMULA = r"^\s*[=+\-@]\s*\S"
_NUMBER = r"^\s*[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*$"


def warning_of_formulas(tables: Iterator[pa.Table], keep: list[str]) -> Iterator[pa.Table]:
    """The tables as they are, with one warning for each column that a spreadsheet would run."""
    unwarned = [name for name in keep if not _warned(name, pa.array([name]), "is named")]
    for table in tables:
        unwarned = [name for name in unwarned if not _warned(name, table[name], "holds")]
        yield table


def _warned(name: str, cells: pa.Array | pa.ChunkedArray, verb: str) -> bool:
    if pa.types.is_primitive(cells.type):
        return False
    text = spell(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    text = text.filter(pc.match_substring_regex(text, _FORMULA))
    formulas = text.filter(pc.invert(pc.match_substring_regex(text, _NUMBER)))
    if len(formulas):
        warn(
            f"The kept column {name!r} {verb} {shown(formulas[0].as_py())}, which a spreadsheet "
            f"would run as a formula. It is written as it is. For a spreadsheet, end --out in "
            f"{XLSX}, where kept values stay text."
        )
    return bool(len(formulas))


def write_sheet(tables: Iterator[pa.Table], keep: list[str], results: list[str], path: Path) -> int:
    """Write the kept columns as text and the results as numbers. Gives the number of rows."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    # Each finished row waits in a file beside the draft, and goes with it.
    book = Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    sheet, as_text, rows = book.add_worksheet("scores"), book.add_format({"num_format": "@"}), 0
    sheet.set_column(0, len(keep) + len(results) - 1, 22)
    sheet.freeze_panes(1, 0)
    for column, name in enumerate([*keep, *results]):
        sheet.write_string(0, column, name, as_text)
    for table in tables:
        if rows + len(table) >= MAX_ROWS:
            raise DeepcrossError(
                f"A sheet holds {MAX_ROWS - 1:,} rows below its header, and there are more.\n"
                "Write CSV or Parquet, or score fewer rows."
            )
        texts = [_fitting(name, table[name]) for name in keep]
        # By way of text, so that float32's 0.1 is not shown as 0.100000001490116.
        numbers = [table[name].cast(pa.string()).cast(pa.float64()).to_pylist() for name in results]
        for cells in zip(*texts, *numbers, strict=True):
            rows += 1
            for column, cell in enumerate(cells):
                if isinstance(cell, float):
                    sheet.write_number(rows, column, cell)
                elif cell:
                    sheet.write_string(rows, column, cell, as_text)
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None  # The disk's own fault.
    return rows


def _fitting(name: str, cells: pa.ChunkedArray) -> list[str | None]:
    texts = spell(cells.combine_chunks()).to_pylist()
    for text in filter(None, texts):
        # A spreadsheet counts an emoji as two.
        if 2 * len(text) > MAX_CHARACTERS and len(text.encode("utf-16-le")) > 2 * MAX_CHARACTERS:
            raise DeepcrossError(
                f"The kept column {name!r} holds {shown(text)}, which is over the "
                f"{MAX_CHARACTERS:,} characters of a sheet's cell.\n"
                "Write CSV or Parquet, or do not keep that column."
            )
    return texts
