"""A column of a batch as typed values, the same whatever format it was read from."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import Batch
from deepcross.data.cells import distinct, parse_numbers, text_of, with_decimal_points
from deepcross.data.ids import canonical
from deepcross.data.lists import lists, vectors
from deepcross.data.spelling import mask, matches, plain, spell
from deepcross.data.times import looks_like_times, times

__all__ = [
    "ids",
    "lists",
    "looks_like_times",
    "numbers",
    "texts",
    "times",
    "try_numbers",
    "vectors",
    "weights",
]


def ids(batch: Batch, name: str) -> pa.DictionaryArray:
    """Canonical strings, null where missing. The dictionary may hold repeats, but no nulls."""
    return _encode(with_decimal_points(text_of(batch, name, but_numbers=True), batch.commas(name)))


def texts(batch: Batch, name: str) -> pa.DictionaryArray:
    """Free text, as `ids`. A query such as `2024` is the same as text and as a number."""
    return _encode(text_of(batch, name, but_numbers=True))


def _encode(cells: pa.Array) -> pa.DictionaryArray:
    codes, values = distinct(cells)
    values = canonical(values)
    if not values.null_count:
        return pa.DictionaryArray.from_arrays(codes, values, safe=False)
    present = mask(values.is_valid())
    renumbered = pa.array(np.cumsum(present, dtype=np.int32) - 1, mask=~present)
    return pa.DictionaryArray.from_arrays(renumbered.take(codes), pc.drop_null(values), safe=False)


def try_numbers(batch: Batch, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where missing or faulty, and the mask of cells that are not numbers."""
    return parse_numbers(plain(batch.columns[name]), batch.commas(name))


def numbers(batch: Batch, name: str) -> np.ndarray:
    """float64, NaN where missing."""
    values, faulty = try_numbers(batch, name)
    if faulty.any():
        first = spell(batch.columns[name].slice(int(faulty.argmax()), 1))
        remedy, in_training = "Correct the row", f"pass --set features.{name}.kind=categorical"
        if matches(first, r"^\s*[+-]?\d+([.,]\d+)+\s*$")[0]:
            remedy = "Its separator may mark thousands or decimals. Write numbers as 1234.5"
            in_training = f"for lists pass --set features.{name}.kind=tags"
        batch.refuse(faulty, name, "is numeric", remedy, in_training)
    return values


def weights(batch: Batch, name: str) -> np.ndarray:
    """float32, finite and not negative."""
    values, _ = try_numbers(batch, name)
    usable = (values >= 0) & (values <= np.finfo(np.float32).max)
    remedy = "Give every row a finite weight of 0 or more, or leave data.weight out"
    batch.refuse(~usable, name, "gives the row's weight", remedy)
    return values.astype(np.float32)
