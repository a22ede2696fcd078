"""How ids and numbers are spelt in a cell."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import Batch
from deepcross.data.ids import STANDARD, Normaliser
from deepcross.data.limits import MAX_CELL_BYTES
from deepcross.data.spelling import NO_TEXT, holds, mask, matches, spell

# Words for a missing number, the marks that a sheet shows in its place, and a sheet's errors.
_NO_NUMBER = (
    r"(?i)^(|na|n/a|<na>|nan|nat|null|none|\\n|\p{Sc}?\pZ*[\p{Pd}\x{2212}]+\pZ*\p{Sc}?|\?|\.+"
    r"|#(n/a|div/0!|value!|num!|ref!|null!|name\?))$"
)
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"

# Separators of thousands, where nothing else can be meant: (the whole cell, the separator).
_GROUPED = (
    (r"^[+-]?[1-9]\d?(,\d\d)+,\d{3}\.\d+$", ","),  # Lakhs and crores.
    (r"^[+-]?[1-9]\d{0,2}(,\d{3})+\.\d+$", ","),
    (r"^[+-]?[1-9]\d{0,2}([\x{a0}\x{202f}'’]\d{3})+([.,]\d+)?$", r"[\x{a0}\x{202f}'’]"),  # noqa: RUF001
    (r"^[+-]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?$", " "),
)
CURRENCY = r"(?:(?:US|[ACR]|AU|CA|HK|NZ)?\p{Sc}|USD|EUR|GBP|CHF)"
IN_CURRENCY = b"$UGC\xc2\xd6\xd8\xdf\xe0\xe1\xe2\xea\xef\xf0"
"""Each currency has one of these bytes, in UTF-8."""
_DIGITS = r"([\d.,][\d.,'\x{2019}\pZ]*?)"
# A sheet's ways to show money, rewritten in turn to the bare number.
_DRESSED = (
    (rf"^([+(-]?){CURRENCY}\pZ*([+(-]?){_DIGITS}(\)?)$", r"\1\2\3\4"),
    (rf"^([+(-]?){_DIGITS}\pZ*{CURRENCY}(\)?)$", r"\1\2\3"),
    (r"^\((\d+(?:,\d{3})*\.\d+|\d+)\)$", r"-\1"),
)
_GROUPING = ", '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}".encode()


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def text_of(
    batch: Batch, name: str, normaliser: Normaliser = STANDARD, *, but_numbers: bool = False
) -> pa.Array:
    """The column as text, within the limit on a cell's length."""
    cells = normaliser.cells(batch.columns[name])
    if pa.types.is_timestamp(cells.type):
        return normaliser.timestamps(cells)
    if but_numbers and is_number(cells.type):
        return cells  # spelt later, when only the distinct ones are left
    text = spell(cells)
    if text.get_total_buffer_size() > MAX_CELL_BYTES:
        too_long = mask(pc.greater(pc.binary_length(text), MAX_CELL_BYTES))
        batch.refuse_long(too_long, name, f"{MAX_CELL_BYTES:,} bytes")
    return text


def distinct(cells: pa.Array) -> tuple[pa.Array, pa.StringArray]:
    """Each cell's position among the distinct values, and those values as trimmed text."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.indices, pc.utf8_trim_whitespace(spell(encoded.dictionary))


def with_decimal_points(cells: pa.Array, commas: bool | np.ndarray) -> pa.Array:
    """`1,5` as `1.5`, in the rows that come from a file with decimal commas."""
    if cells.type != pa.string() or commas is False or not holds(cells, b","):
        return cells
    pointed = pc.replace_substring_regex(cells, r"^\s*(-?\d+),(\d+(?:e[+-]\d+)?)\s*$", r"\1.\2")
    return pc.if_else(commas, pointed, cells)


def parse_numbers(
    cells: pa.Array, decimal_comma: bool | np.ndarray = False, thousands: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """float64 values, NaN where missing or faulty, and the mask of the faulty.

    `thousands` is the mark between groups of digits, where the column is known to have one.
    """
    if thousands and cells.type == pa.string():
        cells = _ungrouped(bare(pc.utf8_trim_whitespace(cells)), thousands, decimal_comma)
    if cells.type == pa.float32() or not is_number(cells.type):
        # As text, a float32 0.7 is 0.7, as it is once saved to CSV, and so falls in the same bin.
        cells = spell(cells)
        cells = pc.if_else(pc.equal(pc.binary_length(cells), 0), NO_TEXT, cells)
    try:
        _floats(cells[:32])  # Arrow words an error for every cell that fails, which is slow.
        return _floats(cells), np.zeros(len(cells), bool)
    except pa.ArrowInvalid:
        pass
    codes, text = distinct(cells)
    rows, text = codes.to_numpy(), bare(text)
    for pattern, separator in _GROUPED if holds(text, _GROUPING) else ():
        text = _remove(text, separator, matches(text, pattern))
    if not np.any(decimal_comma) or not holds(text, b","):
        values, faulty = _read(text)
        return values[rows], faulty[rows]
    values, faulty = _read_with_commas(text)
    point_values, point_faulty = _read(text)
    return (
        np.where(decimal_comma, values[rows], point_values[rows]),
        np.where(decimal_comma, faulty[rows], point_faulty[rows]),
    )


def bare(text: pa.StringArray) -> pa.StringArray:
    """Trimmed numbers without their currency, and with a minus for an accountant's brackets."""
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    if holds(text, b"(" + IN_CURRENCY) and matches(text, rf"{CURRENCY}|^\(").any():
        for pattern, replacement in _DRESSED:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _ungrouped(text: pa.StringArray, mark: str, decimal_comma: bool | np.ndarray) -> pa.StringArray:
    other = "," if mark == "." else "."
    grouped = matches(text, rf"^[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d+)?$")
    if mark == ",":
        return _remove(text, ",", grouped & ~np.asarray(decimal_comma))
    # An exponent keeps what was `1,234` from being doubted as a thousand and more.
    return pc.replace_substring_regex(
        _remove(text, r"\.", grouped), r"^([+-]?\d+),(\d+)$", r"\1.\2e0"
    )


def _read_with_commas(text: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    # Beside decimal commas, `1.234` may well be over a thousand.
    doubtful = matches(text, r"^[+-]?[1-9]\d{0,2}\.\d{3}$") & matches(text, r"\d,\d").any()
    text = _remove(text, r"\.", matches(text, r"^[+-]?[1-9]\d{0,2}(\.\d{3})+,\d+$"))
    values, faulty = _read(pc.replace_substring(text, ",", "."))
    return np.where(doubtful, np.nan, values), faulty | doubtful


def _read(text: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    if holds(text, b"%"):
        text = pc.replace_substring_regex(text, r"(\d)\pZ?%$", r"\1e-2")
    numeric = matches(text, _NUMBER)
    faulty = ~numeric & ~is_absent(text)
    return _floats(pc.if_else(numeric, text, NO_TEXT)), faulty


def is_absent(text: pa.StringArray) -> np.ndarray:
    """Which trimmed cells say that a number or a time is missing."""
    return matches(text.fill_null(""), _NO_NUMBER)


def _remove(text: pa.StringArray, pattern: str, where: np.ndarray) -> pa.StringArray:
    if not where.any():
        return text
    return pc.if_else(where, pc.replace_substring_regex(text, pattern, ""), text)


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)
