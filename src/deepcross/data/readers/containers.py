"""Zip archives and spreadsheets, as the file that each holds."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath, PurePosixPath
from typing import IO, Any

from deepcross.data.names import name_key
from deepcross.data.places.files import File, may_be_data
from deepcross.errors import DeepcrossError, listed, warn

_HEADER_ROWS = 100


class _InMemory(File):
    def __init__(self, path: PurePath, content: bytes) -> None:
        super().__init__(path)
        self._content = content

    def _opened(self) -> IO[bytes]:
        return io.BytesIO(self._content)


class _Member(File):
    def __init__(self, archive: File, name: str) -> None:
        super().__init__(archive.path.parent / PurePosixPath(name).name)
        self._archive, self._name = archive, name

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with _archive(self._archive) as archive, archive.open(self._name) as member:
            yield member


@contextmanager
def _archive(file: File) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file.random_access(True)) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise OSError(re.sub("<ZipInfo.*>", "in it", str(error))) from None


def unzipped(file: File, origin: str) -> File | None:
    """The one file in a zip archive. None for a spreadsheet, which is such an archive too."""
    with file.reading(origin), _archive(file) as archive:
        names = [each.filename for each in archive.infolist() if not each.is_dir()]
    if {"[Content_Types].xml", "mimetype"} & {*names}:
        return None
    names = [name for name in names if may_be_data(PurePosixPath(name).name)]
    if len(names) != 1:
        raise DeepcrossError(
            f"{origin} is a zip archive of {len(names):,} data files, not one"
            f"{': ' * bool(names)}{listed(names, 3)}.\nUnpack it, and give their folder."
        )
    return _Member(file, names[0])


def _cells(book: Any, name: str, merged: bool) -> list[list[Any]]:
    """A cell that is merged down over several rows is the value of each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merged)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if merged else ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def sheet_as_csv(file: File, origin: str, expect: Sequence[str]) -> File:
    """The first visible sheet that names the most `expect`ed columns."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with file.reading(origin):
            book = CalamineWorkbook.from_filelike(io.BytesIO(b"".join(file.chunks())))
        sheets = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        tables = {name: _cells(book, name, file.path.suffix != ".ods") for name in sheets}
    except CalamineError as error:
        raise DeepcrossError(
            f"{origin} cannot be read as a spreadsheet: {error}.\nSave it again as .xlsx or CSV."
        ) from None
    known = set(map(name_key, expect))
    named = {
        sheet: len(known & {name_key(str(cell)) for row in rows[:_HEADER_ROWS] for cell in row})
        for sheet, rows in tables.items()
        if rows
    }
    best = [sheet for sheet in named if named[sheet] == max(named.values())]
    if len(best) > 1:
        warn(
            f"Only the sheet {best[0]!r} of {origin} is read, and not {listed(best[1:])}. "
            "To read those, save each as a file of its own."
        )
    text = io.StringIO()
    for row in tables[best[0]] if best else ():
        # A sheet's numbers are all floats.
        cells = [int(cell) if type(cell) is float and cell % 1 == 0 else cell for cell in row]
        csv.writer(text).writerow(cells)
    return _InMemory(file.path.with_suffix(".csv"), text.getvalue().encode())
