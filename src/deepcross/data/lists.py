"""Cells that hold several values: lists of ids, and vectors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import Batch
from deepcross.data.cells import distinct, is_absent, is_number, parse_numbers, text_of
from deepcross.data.ids import STANDARD, Normaliser
from deepcross.data.limits import MAX_TOKENS
from deepcross.data.portable import PRINTED_LISTS, without_numpy
from deepcross.data.spelling import (
    NO_TEXT,
    from_lengths,
    holds,
    is_list,
    lengths,
    mask,
    matches,
    plain,
    spell,
)


def lists(
    batch: Batch, name: str, separator: str, normaliser: Normaliser = STANDARD
) -> pa.ListArray:
    """Canonical ids, from joined text or a list column. Missing is an empty list."""
    cells = plain(batch.columns[name])
    if not is_list(cells.type):
        cells = _split(normaliser.lists(text_of(batch, name, normaliser)), separator)
    counts = _counts(batch, name, cells)
    items = plain(cells.flatten())
    codes, values = distinct(items if is_number(items.type) else spell(items))
    tokens = normaliser.canonical(values).take(codes)
    if tokens.null_count:
        rows = np.repeat(np.arange(len(counts)), counts)
        counts = np.bincount(rows[mask(tokens.is_valid())], minlength=len(counts))
    return from_lengths(counts, pc.drop_null(tokens))


def _split(text: pa.StringArray, separator: str) -> pa.ListArray:
    split = pc.split_pattern(text, separator, max_splits=MAX_TOKENS)
    if holds(text, b"["):
        for whole, ends, between in PRINTED_LISTS:
            printed = matches(text, whole)
            inner = pc.replace_substring_regex(pc.if_else(printed, text, NO_TEXT), ends, "")
            items = pc.split_pattern_regex(inner, between, max_splits=MAX_TOKENS)
            split = pc.if_else(printed, items, split)
    return split


def vectors(batch: Batch, name: str, length: int | None) -> np.ndarray:
    """float32 [rows, length], a row of NaN where missing. `None` takes the commonest length."""
    cells = plain(batch.columns[name])
    if not is_list(cells.type):
        cells = _split_numbers(text_of(batch, name))
    counts = _counts(batch, name, cells)
    items = plain(cells.flatten())
    values, invalid = parse_numbers(
        items.cast(pa.float64(), False) if is_number(items.type) else items
    )
    rows = np.repeat(np.arange(len(counts)), counts)
    finite = np.abs(values) <= np.finfo(np.float32).max
    # A vector of nothing but NaN is a missing one.
    present = np.bincount(rows[invalid | ~np.isnan(values)], minlength=len(counts)) > 0
    if length is None:
        length = int(np.bincount(counts[present], minlength=1).argmax())
    remedy = "Correct the row, or leave the cell empty"
    batch.refuse(present & (counts != length), name, f"has vectors of {length:,} numbers", remedy)
    broken = present & (np.bincount(rows[~finite], minlength=len(counts)) > 0)
    batch.refuse(broken, name, "has vectors of finite numbers", remedy)

    result = np.full((len(counts), length), np.nan, np.float32)
    result[present] = values[present[rows]].reshape(present.sum(), length)
    return result


def _split_numbers(text: pa.StringArray) -> pa.ListArray:
    text = without_numpy(text)
    for mark in ',|"':
        text = pc.replace_substring(text, mark, " ")
    text = pc.utf8_trim(text, "[](){} \t\r\n")
    text = pc.if_else(is_absent(text), NO_TEXT, text)
    return pc.ascii_split_whitespace(text, max_splits=MAX_TOKENS)


def _counts(batch: Batch, name: str, cells: pa.Array) -> np.ndarray:
    counts = lengths(cells)
    batch.refuse_long(counts > MAX_TOKENS, name, f"{MAX_TOKENS:,} items")
    return counts
