"""Parsing a column as text or as numbers, in the notations of spreadsheets and reports."""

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

_GROUPS = {",": r"[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3}", ".": r"[1-9]\d{0,2}(\.\d{3})+"}
"""Digits in groups, by their mark. `1,23,456` is in lakhs."""
# Separators of thousands, where nothing else can be meant: (the whole cell, the separator).
_GROUPED = (
    (rf"^[+-]?({_GROUPS[',']})\.\d+$", ","),
    (r"^[+-]?[1-9]\d{0,2}([\x{a0}\x{202f}'’]\d{3})+([.,]\d+)?$", r"[\x{a0}\x{202f}'’]"),  # noqa: RUF001
    (r"^[+-]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?$", " "),
)
CURRENCY = (
    r"(?:(?:US|[ACRS]|AU|CA|CN|HK|MX|NT|NZ)?\p{Sc}|R[sp]\.?|RM|S/\.?|kr\.?|zł|Kč|Ft|[元円원]|USD|EUR"
    r"|GBP|CHF|AED|AUD|BRL|CAD|CNY|CZK|DKK|HKD|IDR|INR|JPY|KRW|MXN|NOK|NZD|PLN|RUB|SAR|SEK|SGD"
    r"|TRY|ZAR|ARS|CLP|COP|EGP|HUF|ILS|MYR|NGN|PKR|RON|THB|TWD|UAH|VND)"
)
IN_CURRENCY = b"$/CDFHKLNPRUYkz\xc2\xd6\xd8\xdf\xe0\xe1\xe2\xe5\xea\xec\xef\xf0"
"""Each currency has one of these bytes, in UTF-8."""
_BOUND = r"^[<>≤≥]=?\pZ*([\d.\p{Sc}])"
"""Reports clip a number to `< 10%` or `> 90%`. It is read as that bound."""
_DIGITS = r"([\d.,][\d.,'\x{2019}\pZ]*?)"
# A sheet's ways to show money, rewritten in turn to the bare number.
_MONEY = (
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
        return cells  # Only the distinct values will be formatted.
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
    """float64 values, NaN where missing or invalid, and the mask of the invalid cells.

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
        values, invalid = _read(text)
        return values[rows], invalid[rows]
    values, invalid = _read_with_commas(text)
    point_values, point_invalid = _read(text)
    return (
        np.where(decimal_comma, values[rows], point_values[rows]),
        np.where(decimal_comma, invalid[rows], point_invalid[rows]),
    )


def bare(text: pa.StringArray) -> pa.StringArray:
    """Trimmed numbers without a currency or `<`, and with a minus for an accountant's brackets."""
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    if holds(text, b"<>\xe2"):
        text = pc.replace_substring_regex(text, _BOUND, r"\1")
    if holds(text, b"(" + IN_CURRENCY) and matches(text, rf"{CURRENCY}|^\(").any():
        for pattern, replacement in _MONEY:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def thousands_mark(
    values: pa.StringArray, decimal_comma: bool | np.ndarray, counts: bool = False
) -> str | None:
    """The mark between groups of digits, where a column's distinct values leave no doubt of it.

    `counts` are whole, so for them `1,428` and `1.428` need no further evidence.
    """
    values = values.filter(~is_absent(values))
    text, commas = bare(values), bool(np.any(decimal_comma))
    for mark, other in (",.", ".,"):
        marked = matches(text, f"[{mark}]")
        grouped = matches(text, rf"^[+(-]?({_GROUPS[mark]})([{other}]\d+)?\)?%?$")
        small = matches(text, rf"^[+(-]?\d{{1,3}}([{other}]\d+)?\)?%?$")
        if not marked.any() or (marked & ~grouped).any():
            continue
        if not counts and (grouped | small).mean() < 0.95:
            continue
        # If the mark were a decimal point, every cell would have three decimals. If the cells were
        # lists of three-digit ids, none would begin with a shorter group.
        short = matches(text, rf"^\D?\d\d?[{mark}]").any()
        varied = short and (small.any() or matches(text, f"[{mark}].*[{mark}]").any())
        if mark == "," and not commas:
            priced = matches(values, r"[$£¥₹]|Rs").mean() > 0.5
            if counts or varied or priced or matches(text, r",.*\.").any():
                return mark
        elif counts:
            if varied or not matches(text.filter(marked), rf"^\d+[{mark}]000$").all():
                return mark
        elif mark == "." and matches(text, ",").any() and matches(text, r"\..*[.,]").any():
            return mark
    return None


def _ungrouped(text: pa.StringArray, mark: str, decimal_comma: bool | np.ndarray) -> pa.StringArray:
    other = "," if mark == "." else "."
    grouped = matches(text, rf"^[+-]?({_GROUPS[mark]})([{other}]\d+)?%?$")
    if mark == ",":
        return _remove(text, ",", grouped & ~np.asarray(decimal_comma))
    # The exponent stops `1,234`, now `1.234`, from being refused as ambiguous.
    return pc.replace_substring_regex(
        _remove(text, r"\.", grouped), r"^([+-]?\d+),(\d+)$", r"\1.\2e0"
    )


def _read_with_commas(text: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    # Beside decimal commas, `1.234` may well be over a thousand.
    doubtful = matches(text, r"^[+-]?[1-9]\d{0,2}\.\d{3}$") & matches(text, r"\d,\d").any()
    text = _remove(text, r"\.", matches(text, r"^[+-]?[1-9]\d{0,2}(\.\d{3})+,\d+$"))
    values, invalid = _read(pc.replace_substring(text, ",", "."))
    return np.where(doubtful, np.nan, values), invalid | doubtful


def _read(text: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    if holds(text, b"%"):
        text = pc.replace_substring_regex(text, r"(\d)\pZ?%$", r"\1e-2")
    numeric = matches(text, _NUMBER)
    invalid = ~numeric & ~is_absent(text)
    return _floats(pc.if_else(numeric, text, NO_TEXT)), invalid


def is_absent(text: pa.StringArray) -> np.ndarray:
    """Which trimmed cells say that a number or a time is missing."""
    return matches(text.fill_null(""), _NO_NUMBER)


def _remove(text: pa.StringArray, pattern: str, where: np.ndarray) -> pa.StringArray:
    if not where.any():
        return text
    return pc.if_else(where, pc.replace_substring_regex(text, pattern, ""), text)


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)
