"""CSV, TSV and other delimited text.

Arrow parses each block in which every line is one row of the right width. Any other block goes to
the `csv` module, which can tell a quoted line break from a quote that swallows the rows below.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from deepcross.data.batch import Batch, place, shown
from deepcross.data.limits import BATCH_BYTES, MAX_ROW_CHARACTERS
from deepcross.data.names import check_width
from deepcross.data.places.files import Lines
from deepcross.data.readers.fillers import Fillers, rows_of
from deepcross.data.readers.header import UNIT_SEPARATOR, find_header
from deepcross.data.readers.reader import Skipped, malformed
from deepcross.errors import warn
from deepcross.settings import DataSettings

_HEAD_CHARACTERS, _FOOTER_BYTES = 1 << 16, 4096

Blocks = Iterator[tuple[int, bytes]]
Row = tuple[int, list[str]]  # its number and its cells
Parsed = tuple[list[pa.Array], np.ndarray]  # the columns, and the rows' numbers


class DelimitedFile:
    def __init__(
        self, lines: Lines, settings: DataSettings, expect: Sequence[str], saved: bool
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARACTERS))
        self.origin, self._lines = lines.origin, lines
        head: list[str] = []
        for _, block in lines.blocks(_HEAD_CHARACTERS):
            head += _split(block)
            if len(head) > 200 or sum(map(len, head)) >= 8 * _HEAD_CHARACTERS:
                break
        if head and "\0" in head[0]:
            raise lines.undecodable(self.origin)
        self._header = find_header(head, self.origin, settings, expect, saved)
        self.names, written = self._header.names, self._header.delimiter
        self._delimiter = UNIT_SEPARATOR if len(written) > 1 else written
        check_width(self._header.width, self.origin)
        self._padded_quotes = self._has_padded_quotes(head)
        self._scored = settings.label not in (None, *expect)
        self._warned = False

    def read(self, columns: Mapping[str, int], skipped: Skipped) -> Iterator[Batch]:
        fillers = Fillers(self.origin, self.names)
        for cells, numbers in self._parse(skipped):
            if (written := self._header.delimiter) != self._delimiter:  # It may be within quotes.
                cells = [pc.replace_substring(each, self._delimiter, written) for each in cells]
            chosen = {name: cells[position] for name, position in columns.items()}
            batch = Batch(chosen, self.origin, numbers, self._delimiter == ";")
            dropped = fillers.rows_to_drop(cells, numbers)
            yield batch.without(dropped) if len(dropped) else batch
        if self._scored:
            fillers.warn()

    def _parse(self, skipped: Skipped) -> Iterator[Parsed]:
        blocks = self._body() if len(self.names) == 1 else self._without_footer(self._body())
        for number, block in blocks:
            if parsed := self._parse_regular(number, block):
                yield parsed
                continue
            rows = self._irregular_rows(number, block, blocks, skipped)
            while some := _next_rows(rows):
                numbers, cells = zip(*some, strict=True)
                columns = [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]
                yield columns, np.array(numbers)

    def _body(self) -> Blocks:
        for number, block in self._lines.blocks():
            above = max(self._header.first_line - number, 0)
            *lines, rest = block.split(b"\n", above)
            if self._delimiter != self._header.delimiter:
                rest = rest.replace(self._header.delimiter.encode(), self._delimiter.encode())
            if rest:
                yield number + len(lines), rest

    def _without_footer(self, blocks: Blocks) -> Blocks:
        """A report may end on a blank line and then notes, such as a copyright, of one cell each.

        A note has three words or more. A spreadsheet pads it to the width of the table.
        """
        mark = re.escape(self._delimiter)
        note = rf'(?=[^ \n]* [^ \n]* )("[^"\n]*"|[^"\n{mark}]*)({mark}{{3,}})?'
        ending = re.compile(rf"(?m)^{mark}*\n(({mark}*|{note})\n)*\Z".encode())
        held = b""
        for number, block in blocks:
            number, block = number - held.count(b"\n"), held + block
            found = ending.search(block, max(len(block) - _FOOTER_BYTES, 0))
            held = found[0] if found else b""
            if block := block.removesuffix(held):
                yield number, block
        if held and b" " not in held:
            yield number + block.count(b"\n"), held

    def _shown(self, line: str) -> str:
        return shown(line.replace(self._delimiter, self._header.delimiter).strip())

    def _has_padded_quotes(self, head: list[str]) -> bool:
        """Whether cells are written `a, "b"`, which Arrow would read with the quotes left in."""
        delimiter = re.escape(self._delimiter)
        unquoted = re.sub(rf'(?m)(^|{delimiter})("[^"]*")+', r"\1", "".join(head))
        return bool(re.search(rf'{delimiter} +"', unquoted))

    def _parse_regular(self, number: int, block: bytes) -> Parsed | None:
        if self._padded_quotes:
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block + b"\n"),  # a quote left open would swallow this empty row
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(self._header.width))),
                    block_size=len(block) + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        rows = table.num_rows - 1
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        if rows != len(ends):
            return None
        cells = table.combine_chunks().to_batches()[0][:rows].columns
        named, trailing = cells[: len(self.names)], cells[len(self.names) :]
        if trailing and len(rows_of(trailing, pa.array([""]))) < rows:
            return None
        filled = np.diff(ends, prepend=-1) > 1
        if len(named) == 1 or filled.all():
            return named, np.arange(number, number + rows)
        return [column.filter(filled) for column in named], number + np.flatnonzero(filled)

    def _irregular_rows(
        self, number: int, block: bytes, blocks: Blocks, skipped: Skipped
    ) -> Iterator[Row]:
        """Takes further `blocks` only when a quote is open at the end of this one."""
        waiting = deque(_split(block))
        named, width = len(self.names), self._header.width
        while waiting:
            cells, lines = self._next_row(waiting, blocks)
            if len(lines) > 1 and self._swallows_rows(lines):
                waiting.extendleft(reversed(lines[1:-1] if lines[-1] == "" else lines[1:]))
                del lines[1:]
                problem = (
                    f"a quote is not closed on its line, {self._shown(lines[0])}.\n"
                    "Close it, or quote the whole cell and write each quote inside it twice."
                )
                malformed(self.origin, number, problem, skipped)
            elif len(cells) == width and not "".join(cells[named:]).strip():
                if len(lines) > 1:
                    self._warn_of_stray_quotes(number, lines, cells)
                yield number, cells[:named]
            elif "".join(cells).strip():
                problem = (
                    f"{len(cells):,} cells where the file has {named:,} columns, in "
                    f"{self._shown(lines[0])}.\nCorrect the row; a cell that holds "
                    f"{self._header.delimiter!r} needs quotes. To train without such rows, "
                    "pass --set data.bad_rows=skip."
                )
                malformed(self.origin, number, problem, skipped)
            elif named == 1:
                yield number, [""]
            number += len(lines)

    def _next_row(self, waiting: deque[str], blocks: Blocks) -> tuple[list[str], list[str]]:
        """A row's cells and the lines that it took. A last line of "" is a quote left open."""
        taken: list[str] = []

        def lines() -> Iterator[str]:
            size = 0
            while size <= MAX_ROW_CHARACTERS:
                if not waiting:
                    waiting.extend(_split(next(blocks, (0, b""))[1]))
                if not waiting:
                    break
                taken.append(waiting.popleft())
                size += len(taken[-1])
                yield taken[-1]
            taken.append("")

        return next(self._reader(lines())), taken

    def _swallows_rows(self, lines: list[str]) -> bool:
        """Whether these lines are rows that a stray quote joined, rather than one row."""
        try:
            next(self._reader(iter(lines), strict=True))
        except csv.Error:
            return True
        # Tab-separated logs rarely quote, so lines that are each a whole row are rows.
        tabs = self._header.width - 1
        whole = all(line.count("\t") == tabs for line in lines if line != "\n")
        return self._delimiter == "\t" and whole

    def _warn_of_stray_quotes(self, number: int, lines: list[str], cells: list[str]) -> None:
        """Two stray quotes in one column make a valid cell of the rows between them."""
        delimiter, last = self._delimiter, len(cells) - 1
        for at, cell in enumerate(cells):
            if '"' in cell:  # A doubled quote shows a writer that knows the rules.
                continue
            counts = [line.count(delimiter) for line in re.split("\n+", cell)]
            if counts == [last - at, *[last] * (len(counts) - 2), at] and not self._warned:
                self._warned = True
                warn(
                    f"{place(self.origin, number)}: quotes make one row of {len(lines):,} lines, "
                    f"each of which could be a row, from {self._shown(lines[0])}. If they are "
                    "rows, quote the whole of each cell that holds a quote, and write that twice."
                )

    def _reader(self, lines: Iterator[str], strict: bool = False) -> Iterator[list[str]]:
        delimiter, padded = self._delimiter, self._padded_quotes
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=strict)


def _next_rows(rows: Iterator[Row]) -> list[Row]:
    """About one block of the rows. With quotes that span blocks, they may be the whole file."""
    some, size = [], 0
    for number, cells in rows:
        some.append((number, cells))
        size += sum(map(len, cells)) + 8 * len(cells)
        if size > BATCH_BYTES:
            break
    return some


def _split(block: bytes) -> list[str]:
    return io.StringIO(block.decode()).readlines()
