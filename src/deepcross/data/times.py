"""Times as epoch seconds. The machine's own zone plays no part."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross.data.batch import Batch
from deepcross.data.cells import distinct, is_absent, parse_numbers, text_of
from deepcross.data.digits import Era, clock_seconds, fitting
from deepcross.data.ids import BASIC
from deepcross.data.portable import portable
from deepcross.data.spelling import holds, mask, matches
from deepcross.data.zones import instants
from deepcross.errors import warn

_YEAR_FIRST = r"^\d{4}(-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?($|[T ,]+\d\d?:)"
_YEAR_LAST = (
    r"^([0-3]?\d[/-][0-3]?\d[/-](\d\d)?|[0-3]?\d\.[0-3]?\d\.\d\d|[0-3]\d\.[01]\d\.)\d\d"
    r"($|[T ,]+\d\d?:)"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED_MONTH = rf"(?i)^(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d{{4}}($|[ ,]+\d\d?:)"
# As in `20240305T1400Z`, and as folders are named: `20240305_14`, `2024-03-05-14`.
_COMPACT = (
    r"^((19|20)\d\d[01]\d[0-3]\d[T _]|\d{4}-[01]\d-[0-3]\d[T _-])"
    r"([01]\d|2[0-3])(:?[0-5]\d){0,2}(Z|[+-]\d\d:?\d\d)?$"
)
_ZONED = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"

# Other ways to write a year-first time, rewritten in turn to ISO 8601.
_TO_ISO = (
    (r"^(\d{4})[/.](\d\d?)[/.]", r"\1-\2-"),
    (r"^(\d{4})-(\d)-", r"\1-0\2-"),
    (r"^(\d{4}-\d\d)-(\d)($|[T ])", r"\1-0\2\3"),
    (r"[T ](\d:)", r" 0\1"),
    (r" ?(UTC|GMT|Z)$", "Z"),
    (r" ([+-]\d\d(:?\d\d)?)$", r"\1"),
    (r"(:\d\d)[.,](\d{1,6})\d*", r"\1.\2"),
)
_FROM_COMPACT = (
    (r"^(\d{4})-?(\d\d)-?(\d\d).(\d\d)", r"\1-\2-\3 \4"),
    (r"( \d\d)($|[Z+-])", r"\1:00\2"),
    (r"( \d\d)(\d\d)", r"\1:\2"),
    (r"( \d\d:\d\d)(\d\d)", r"\1:\2"),
)
_DATED = (_YEAR_FIRST, _COMPACT, _YEAR_LAST, _NAMED_MONTH)
_WORDED = [
    f"{date}{clock}"
    for date in ("%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d %Y", "%B %d %Y")
    for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
]
_SHEET_DAYS = (36_526, 54_789)
"""The years 2000 to 2049, as a spreadsheet counts its days."""
# How a spreadsheet saves a number of twelve digits or more.
_ROUNDED = r"^\s*\d([.,]\d{1,5})?E\+1\d\s*$"
_FAR = 5 * 365 * 86_400
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_800)
# The sizes at which an epoch's unit changes: 1e11 is the year 5138 in seconds, and 1973 in ms.
UNIT_SIZES, PER_SECOND = np.array([1e11, 1e14, 1e17]), np.array([1, 1e3, 1e6, 1e9])


def looks_like_times(batch: Batch, name: str) -> bool:
    """Whether the column holds timestamps or written dates. Plain numbers never do."""
    cells = portable(batch.columns[name])
    if cells.type != pa.string():
        return _is_time(cells.type)
    codes, text = distinct(cells)
    rows = np.bincount(codes, minlength=len(text))
    present = rows @ ~is_absent(text)
    dated = rows @ matches(text, "|".join(f"(?:{form})" for form in _DATED))
    return bool(present and dated >= 0.9 * present)


def era_of(batch: Batch, name: str, timezone: str, format: str | None) -> Era | None:
    """What a sample shows of a column, if it holds any time. Faulty cells are passed over."""
    cells = portable(batch.columns[name])
    if _is_time(cells.type):
        seconds, digits = _seconds(cells, timezone), None
    elif format:
        return None
    else:
        numbers, unread = parse_numbers(cells, batch.commas(name))
        digits = next(iter(fitting(numbers)), None)
        seconds = from_epoch(numbers)
        if digits:
            seconds = instants(clock_seconds(numbers, digits), timezone)
        codes, text = distinct(cells.filter(unread))
        written = _from_text(text, timezone, None)
        seconds = np.append(seconds, written[codes])
    seconds = seconds[np.isfinite(seconds)]
    if not len(seconds):
        return None
    # Logs mark "never" with the year 1970 or 9999, which must not stretch the era.
    first, last = np.quantile(seconds, [0.05, 0.95], method="nearest").tolist()
    return Era(first, last, digits)


def times(
    batch: Batch, name: str, timezone: str, format: str | None = None, era: Era | None = None
) -> np.ndarray:
    """float64 epoch seconds, NaN where missing. `format` is a strptime pattern.

    Without `format` or `era`, every number is an epoch.
    """
    cells = portable(batch.columns[name])
    if _is_time(cells.type):
        return _seconds(cells, timezone)

    seconds = np.full(len(cells), np.nan)
    unread = np.ones(len(cells), bool)
    if format is None:
        numbers, unread = parse_numbers(cells, batch.commas(name))
        seconds, epochs = _from_numbers(numbers, timezone, era)
        if era and era.digits:
            # Such as 30 February. A true epoch would be within some years of the others.
            stray = epochs & (era.distance(seconds) > _FAR) & ~np.isnan(numbers)
            rule = f"has times of the form {era.digits!r}"
            batch.refuse(stray, name, rule, "Correct the row, or leave the cell empty")
        if epochs.all():
            _warn_of_other_scales(numbers, name, 10 if era else 1)
        _warn_of_rounding(cells, name)
    if unread.any():
        codes, text = distinct(text_of(batch, name))
        rows = codes.to_numpy()
        written = _from_text(text, timezone, format)
        seconds = np.where(unread, written[rows], seconds)
        unread &= (np.isnan(written) & ~is_absent(text))[rows]
        if format is None and unread.any():
            batch.refuse(
                unread & matches(text, _YEAR_LAST)[rows],
                name,
                "needs dates that cannot be read as both day-first and month-first",
                "Write them as 2024-03-05, or 2024-03-05 14:30",
                f"give their form, such as --set 'features.{name}.format=%d/%m/%Y %H:%M'",
            )
    first, last = _YEARS_1_TO_9999
    batch.refuse(
        unread | (seconds < first) | (seconds >= last),
        name,
        f"has times of the form {format!r}" if format else "has times",
        "Write it as 2024-03-05 14:00" + ("" if format else " or as epoch seconds"),
        f"set features.{name}.format to its strptime pattern",
    )
    return seconds


def _is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _seconds(stamps: pa.Array, timezone: str) -> np.ndarray:
    zone = getattr(stamps.type, "tz", None)
    micros = stamps.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    seconds = micros.to_numpy(zero_copy_only=False) / 1e6
    return seconds if zone or timezone == "UTC" else instants(seconds, timezone)


def _from_numbers(
    numbers: np.ndarray, timezone: str, era: Era | None
) -> tuple[np.ndarray, np.ndarray]:
    """Seconds, and which were epochs. Of a number's readings, the nearest to the era is taken."""
    seconds, epochs = from_epoch(numbers), np.ones(len(numbers), bool)
    if era is None:
        return seconds, epochs
    for pattern in era.patterns:
        local = clock_seconds(numbers, pattern)
        if (taken := ~np.isnan(local)).any():
            other = instants(local, timezone)
            if pattern != era.digits:  # A number of training's own form is always read in it.
                taken &= era.distance(other) < era.distance(seconds)
            seconds, epochs = np.where(taken, other, seconds), epochs & ~taken
    return seconds, epochs


def from_epoch(numbers: Any) -> Any:
    """Seconds, from a float or an array. Each number's size gives its unit."""
    return numbers / PER_SECOND[UNIT_SIZES.searchsorted(abs(numbers), "right")]


def _warn_of_other_scales(numbers: np.ndarray, name: str, fewest: int) -> None:
    """Not an error, since a log may also count its seconds from its own start."""
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) and _SHEET_DAYS[0] <= numbers.min() and numbers.max() < _SHEET_DAYS[1]:
        kind, remedy = "a spreadsheet's days", "format the cells as 2024-03-05 14:00"
    elif (patterns := fitting(numbers)) and len(np.unique(numbers)) >= fewest:
        kind = "dates"
        remedy = (
            f"write them as 2024-03-05 14:00, or train with features.{name}.format={patterns[0]}"
        )
    else:
        return
    warn(
        f"Column {name!r} is read as epochs, but its numbers look like {kind}. "
        f"If they are, {remedy}."
    )


def _warn_of_rounding(cells: pa.Array, name: str) -> None:
    if cells.type == pa.string() and holds(cells, b"E") and matches(cells, _ROUNDED).any():
        warn(
            f"Column {name!r} has times that a spreadsheet has rounded, in the form 1.65191E+12, "
            "so their hours may be wrong. Use the original file, or format the cells as whole "
            "numbers before saving."
        )


def _from_text(text: pa.StringArray, timezone: str, format: str | None) -> np.ndarray:
    """NaN where the text is no time."""
    seconds = np.full(len(text), np.nan)
    if format is not None:
        seconds = _from_pattern(BASIC.canonical(text), timezone, format)
    year_first = np.isnan(seconds) & matches(text, _YEAR_FIRST)
    seconds[year_first] = _from_year_first(text.filter(year_first), timezone)
    if np.isnan(seconds).any() and (compact := np.isnan(seconds) & matches(text, _COMPACT)).any():
        spelt = text.filter(compact)
        for pattern, replacement in _FROM_COMPACT:
            spelt = pc.replace_substring_regex(spelt, pattern, replacement)
        seconds[compact] = _from_year_first(spelt, timezone)
    named = np.isnan(seconds) & matches(text, _NAMED_MONTH)
    seconds[named] = _one_by_one(
        pc.replace_substring(text.filter(named), ",", ""), timezone, _WORDED
    )
    return seconds


def _from_year_first(text: pa.StringArray, timezone: str) -> np.ndarray:
    iso = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
    for pattern, replacement in _TO_ISO:
        if matches(text, iso).all():
            break
        text = pc.replace_substring_regex(text, pattern, replacement)
    seconds = np.empty(len(text))
    zoned = matches(text, _ZONED)
    for group, zone in ((zoned, "UTC"), (~zoned, None)):
        try:
            seconds[group] = _seconds(text.filter(group).cast(pa.timestamp("us", zone)), timezone)
        except pa.ArrowInvalid:
            seconds[group] = _one_by_one(text.filter(group), timezone, [None, *_WORDED])
    return seconds


def _from_pattern(text: pa.StringArray, timezone: str, format: str) -> np.ndarray:
    # Arrow's strptime is quick, but takes 30 February: trust what it writes back the same.
    stamps = pc.strptime(text, format, "s", error_is_null=True)
    trusted = mask(pc.equal(pc.strftime(stamps.cast(pa.timestamp("s", "+00:00")), format), text))
    seconds = _seconds(stamps, timezone)
    seconds[~trusted] = _one_by_one(text.filter(~trusted), timezone, [format])
    return seconds


def _one_by_one(text: pa.StringArray, timezone: str, formats: Sequence[str | None]) -> np.ndarray:
    """Python's reading of each cell by the first format that fits; `None` is ISO 8601."""
    moments = [_parse(cell or "", formats) for cell in text.to_pylist()]
    naive = [None if moment is None or moment.tzinfo else moment for moment in moments]
    zoned = [moment if moment and moment.tzinfo else None for moment in moments]
    return np.fmax(
        _seconds(pa.array(naive, pa.timestamp("us")), timezone),
        _seconds(pa.array(zoned, pa.timestamp("us", "UTC")), timezone),
    )


def _parse(text: str, formats: Sequence[str | None]) -> datetime | None:
    for format in formats:
        with suppress(ValueError, re.error):
            return datetime.strptime(text, format) if format else datetime.fromisoformat(text)
    return None
