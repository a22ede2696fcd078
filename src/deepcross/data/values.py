"""A column of a batch as typed values, the same whatever format it was read from."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import Batch
from deepcross.data.cells import (
    bare,
    distinct,
    parse_numbers,
    text_of,
    thousands_mark,
    with_decimal_points,
)
from deepcross.data.ids import STANDARD, Normaliser, canonical
from deepcross.data.lists import lists, vectors
from deepcross.data.spelling import holds, mask, matches, spell
from deepcross.data.times import looks_like_times, times
from deepcross.settings.assignments import set_kind, set_option

__all__ = [
    "ids",
    "lists",
    "looks_like_times",
    "numbers",
    "quantities",
    "texts",
    "times",
    "try_numbers",
    "vectors",
    "weights",
]


def ids(batch: Batch, name: str, normaliser: Normaliser = STANDARD) -> pa.DictionaryArray:
    """Canonical strings, null where missing. The dictionary may hold repeats, but no nulls."""
    cells = text_of(batch, name, normaliser, but_numbers=True)
    return _encode(with_decimal_points(cells, batch.commas(name)), normaliser)


def texts(batch: Batch, name: str, normaliser: Normaliser = STANDARD) -> pa.DictionaryArray:
    """Free text, as `ids`. A query such as `2024` is the same as text and as a number."""
    return _encode(text_of(batch, name, normaliser, but_numbers=True), normaliser)


def _encode(cells: pa.Array, normaliser: Normaliser) -> pa.DictionaryArray:
    codes, values = distinct(cells)
    values = normaliser.canonical(values)
    if not values.null_count:
        return pa.DictionaryArray.from_arrays(codes, values, safe=False)
    present = mask(values.is_valid())
    renumbered = pa.array(np.cumsum(present, dtype=np.int32) - 1, mask=~present)
    return pa.DictionaryArray.from_arrays(renumbered.take(codes), pc.drop_null(values), safe=False)


def try_numbers(
    batch: Batch,
    name: str,
    normaliser: Normaliser = STANDARD,
    missing: Sequence[str] = (),
    thousands: str | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where missing or invalid, and the mask of cells that are not numbers.

    A duration is its seconds. `missing` has the column's own words for a missing number.
    """
    cells = normaliser.cells(batch.columns[name])
    values, invalid = parse_numbers(cells, batch.commas(name), thousands)
    if invalid.any():
        rows = np.flatnonzero(invalid)
        codes, text = distinct(spell(cells).take(rows))
        values[rows] = normaliser.seconds(text)[codes]
        absent = mask(pc.is_in(canonical(text), pa.array(missing, pa.string())))
        invalid[rows] = np.isnan(values[rows]) & ~absent[codes]
    return values, invalid


def numbers(
    batch: Batch,
    name: str,
    normaliser: Normaliser = STANDARD,
    missing: Sequence[str] = (),
    thousands: str | None = None,
) -> np.ndarray:
    """float64, NaN where missing."""
    if (cells := batch.columns[name]).type in (pa.float64(), pa.int64()):  # Nothing to parse.
        return cells.to_numpy(zero_copy_only=False).astype(np.float64)
    values, invalid = try_numbers(batch, name, normaliser, missing, thousands)
    if invalid.any():
        first = pc.utf8_trim_whitespace(spell(batch.columns[name].slice(int(invalid.argmax()), 1)))
        batch.refuse(invalid, name, "is numeric", *_remedies(name, first))
    return values


def _remedies(name: str, cell: pa.StringArray) -> tuple[str, str]:
    """For a cell that is no number: a remedy that always applies, and one for training."""
    if matches(bare(cell), r"^[+(-]?\d+([.,]\d+)+[)%]?$")[0]:
        mark = set_option(f"features.{name}.thousands", re.findall(r"\d([.,])", cell[0].as_py())[0])
        return (
            "Its separator may mark thousands or decimals. Write numbers as 1234.5",
            f"pass {mark} if it marks thousands, or {set_kind(name, 'tags')} for lists",
        )
    categories = f"the column holds no quantities, pass {set_kind(name, 'categorical')}"
    if matches(cell, r"\d")[0]:
        return "Write it as a plain number", f"if {categories}"
    missing = missing_option(name, [cell[0].as_py()[:60]])
    return "Correct the row", f"pass {missing} to read it as missing.\nIf {categories}"


def missing_option(name: str, words: list[str]) -> str:
    plain = not any(re.search(r"^\[|,", word) for word in words)
    return set_option(f"features.{name}.missing", ",".join(words) if plain else json.dumps(words))


def quantities(batch: Batch, name: str, counts: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """`try_numbers` for a label, impressions or weights. The thousands mark is inferred."""
    cells, commas = STANDARD.cells(batch.columns[name]), batch.commas(name)
    grouped = cells.type == pa.string() and holds(cells, b",." if counts else b",")
    mark = thousands_mark(distinct(cells)[1], commas, counts) if grouped else None
    return parse_numbers(cells, False, mark) if mark else try_numbers(batch, name)


def weights(batch: Batch, name: str) -> np.ndarray:
    """float32, finite and not negative."""
    values, _ = quantities(batch, name)
    usable = (values >= 0) & (values <= np.finfo(np.float32).max)
    remedy = "Give every row a finite weight of 0 or more, or leave data.weight out"
    batch.refuse(~usable, name, "gives the row's weight", remedy)
    return values.astype(np.float32)
