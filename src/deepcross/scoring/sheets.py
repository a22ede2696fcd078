"""Output for spreadsheets: CSV cells that are not run as formulas, and .xlsx workbooks."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import shown
from deepcross.data.spelling import matches, spell
from deepcross.errors import DeepcrossError, warn

XLSX = ".xlsx"
MAX_ROWS, MAX_CHARACTERS = 1_048_576, 32_767
"""Excel's limits on a sheet's rows and a cell's length."""

_FORMULA = r"^\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]\s*\S"
"""What a spreadsheet would evaluate. The last four signs are the full-width forms."""
_ORDINARY = r"^\s*[+-]([$€£]?[\d.,]+([eE][+-]?\d+)?%?|(?i:inf))\s*$|^-[\w-]{7,}$"
"""Signed numbers, and base64url ids that start with a hyphen. Neither can call a function."""


def formulas_as_text(name: str, text: pa.StringArray, warned: set[str]) -> pa.StringArray:
    """The cells, with an apostrophe before each formula. A column is warned of once."""
    if not (formulas := matches(text, _FORMULA)).any():
        return text
    formulas = formulas & ~matches(text, _ORDINARY)
    if formulas.any() and name not in warned:
        warned.add(name)
        warn(
            f"The kept column {name!r} has {shown(text[formulas.argmax()].as_py())}, which a "
            "spreadsheet would run as a formula, so such cells are written with a ' in front. "
            f"For the exact values, end --out in .parquet or {XLSX}."
        )
    return pc.if_else(formulas, pc.binary_join_element_wise("'", text, ""), text)


def write_sheet(tables: Iterator[pa.Table], keep: list[str], results: list[str], path: Path) -> int:
    """Write the kept columns as text and the results as numbers. Gives the number of rows."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    # Finished rows are spooled beside the draft, so they are cleaned up with it.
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
        raise error.args[0] from None  # The underlying OSError.
    return rows


def _fitting(name: str, cells: pa.ChunkedArray) -> list[str | None]:
    texts = spell(cells.combine_chunks()).to_pylist()
    for text in filter(None, texts):
        # The limit is in UTF-16 code units, of which an emoji takes two.
        if 2 * len(text) > MAX_CHARACTERS and len(text.encode("utf-16-le")) > 2 * MAX_CHARACTERS:
            raise DeepcrossError(
                f"The kept column {name!r} holds {shown(text)}, which is over the "
                f"{MAX_CHARACTERS:,} characters of a sheet's cell.\n"
                "Write CSV or Parquet, or do not keep that column."
            )
    return texts
