"""Writing result rows as CSV, TSV, Parquet or .xlsx: the `--keep` columns, then the scores."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from deepcross.data.places.files import compression, format_suffix
from deepcross.data.readers.parquet import PARQUET
from deepcross.data.spelling import spell
from deepcross.errors import DeepcrossError
from deepcross.outputs import check_file, disk_errors, whole_file
from deepcross.runtime.progress import clear_bar
from deepcross.scoring.sheets import XLSX, formulas_as_text, write_sheet
from deepcross.storage.stores import shown_name

NOT_WRITTEN = {
    *(".json", ".jsonl", ".ndjson", ".xls"),
    *(".feather", ".arrow", ".npy", ".zip", ".xz"),
}


def kept_beside(keep: Sequence[str], results: pa.Schema) -> list[str]:
    """The `--keep` columns, each once."""
    for name in filter(results.names.__contains__, keep):
        raise DeepcrossError(f"--keep {name} would clash with the scores.\nRename that column.")
    return list(dict.fromkeys(keep))


def write_tables(
    tables: Iterator[pa.Table],
    keep: list[str],
    results: pa.Schema,
    out: str | Path | None,
    inputs: Iterable[str | Path],
) -> int:
    """Write to a file or a URL, or else to standard output. Gives the number of rows.

    Each table has the columns of `keep`, in any type, and then those of `results`.
    """
    if out is None or out == "-":
        clear_bar()
        with disk_errors("standard output"):
            return _write_text(tables, keep, results, sys.stdout.buffer, ",")
    check_file(out, inputs)
    name = shown_name(out)
    suffix, codec = format_suffix(Path(name)), compression(Path(name))
    if suffix in (*PARQUET, XLSX) and codec:
        kind = "A workbook" if suffix == XLSX else "Parquet"
        raise DeepcrossError(
            f"{kind} compresses itself.\nLeave {Path(name).suffix} off the name {name}."
        )
    if suffix in NOT_WRITTEN:
        raise DeepcrossError(
            f"Scores are not written as {suffix}.\n"
            f"End the name {name} in .csv, .tsv, .parquet or {XLSX}."
        )
    with whole_file(out) as draft:
        if suffix in PARQUET:
            return _write_parquet(tables, keep, results, draft)
        if suffix == XLSX:
            return write_sheet(tables, keep, results.names, draft)
        with pa.output_stream(draft, codec) as sink:
            return _write_text(tables, keep, results, sink, "\t" if suffix == ".tsv" else ",")


def _write_text(
    tables: Iterator[pa.Table], keep: list[str], results: pa.Schema, sink: IO[bytes], delimiter: str
) -> int:
    warned: set[str] = set()

    # Arrow's CSV writer quotes every string or none, and `007` should come out as it went in.
    def cells(name: str, values: pa.Array) -> pa.Array:
        text = formulas_as_text(name, spell(values).fill_null(""), warned)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(text, f'["\r\n{delimiter}]'), quoted, text)

    def write(columns: list[pa.Array]) -> None:
        lines = pc.binary_join_element_wise(*columns, delimiter)
        sink.write(
            pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
        )
        sink.write(b"\n")

    rows, first = 0, next(tables, None)  # An error in the first rows leaves no header behind.
    write([cells(name, pa.array([name])) for name in [*keep, *results.names]])
    for table in chain([] if first is None else [first], tables):
        write(
            [
                *(cells(name, table[name].combine_chunks()) for name in keep),
                *(table[name].combine_chunks().cast(pa.string()) for name in results.names),
            ]
        )
        rows += len(table)
        if sink is sys.stdout.buffer:  # A pipe's reader may be waiting for these.
            sink.flush()
    sink.flush()
    return rows


def _write_parquet(
    tables: Iterator[pa.Table], keep: list[str], results: pa.Schema, path: Path
) -> int:
    empty = pa.schema([*((name, pa.string()) for name in keep), *results]).empty_table()
    first, rows = next(tables, empty), 0
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            columns = [
                _as_first(table[field.name].combine_chunks(), field) for field in first.schema
            ]
            writer.write_table(pa.table(columns, schema=first.schema))
            rows += len(table)
    return rows


def _as_first(cells: pa.Array, first: pa.Field) -> pa.Array:
    """The cells in the type that their column began with, unless that turns `007` into 7."""
    if cells.type == first.type:
        return cells
    if first.type == pa.string():
        return spell(cells)
    with suppress(pa.ArrowException):
        cast = cells.cast(first.type)
        if spell(cast.cast(cells.type)).equals(spell(cells)):
            return cast
    raise DeepcrossError(
        f"The kept column {first.name!r} is {first.type} at first, and later {cells.type}.\n"
        "Write CSV, or score each input by itself."
    )
