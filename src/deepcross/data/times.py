"""Times as epoch seconds. The machine's own zone plays no part."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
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
from deepcross.settings.assignments import set_option

_YEAR_FIRST = (
    r"^\d{4}((-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?|[年년] ?\d\d?[月월] ?\d\d?[日일])"
    r"($|[T ,]*\d\d?[:時时시])"
)
_YEAR_LAST = (
    r"^([0-3]?\d[/-][0-3]?\d[/-](\d\d)?|[0-3]?\d\.[0-3]?\d\.\d\d|[0-3]\d\.[01]\d\.)\d\d"
    r"($|[T ,]+\d\d?:)"
)
_FULL_YEAR_LAST = r"^(\d\d?)[/.-](\d\d?)[/.-](\d{4}),?"
_OVER_12 = r"(1[3-9]|2\d|3[01])"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = "(?i)^((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_NAMED_MONTH = rf"{_WEEKDAY}(\d\d?[ /-]{_MONTH}[ /-]|{_MONTH} \d\d?,? )\d{{4}}($|[ ,]+\d\d?:)"
_WEB_LOG = rf"(?i)^\[?\d\d/{_MONTH}/\d{{4}}:\d\d:"
# RFC 2822, and the `ctime` forms that its parser also takes. It ignores any other zone's name.
_ZONE = r"( ([+-]\d{4}|UTC?|GMT|[ECMP][SD]T))?"
_MAIL = (
    rf"{_WEEKDAY}(\d\d? {_MONTH} \d{{4}} \d\d?:[\d:]+{_ZONE}( \(.*\))?"
    rf"|{_MONTH} +\d\d? \d\d?:[\d:]+{_ZONE} \d{{4}})$"
)
_ZERO_DATE = r"^0000-00-00([T ]00:00[0:.]*Z?)?$"
"""MySQL's missing date."""
_RESEMBLES = (
    r"^\D{0,12}(\d\d?\.?[ /-]?(de )?\pL{3,10}\.?[ /-](de )?(19|20)\d\d|\d\d-\pL{3}-\d\d"
    rf"|(?i:\d{{1,4}}{_MONTH}\d{{2,4}})"
    r"|\pL{3,10}\.? +\d\d?\D{1,4}((\d\d:)+|19|20)\d\d|\d\d?\D{1,2}\d\d?\D{1,2}(19|20)\d\d"
    r"|(19|20)\d\d(\D{1,2}\d\d?\D{1,2}\d\d?|-W\d\d|-\pL{3}-\d\d))"
    r"(\W{0,2}$|\D{0,2}\(\pL{1,3}\)$|\D.{0,12}\d[:.h]\d\d)"
)
# As in `20240305T1400Z`, and as folders are named: `20240305_14`, `2024-03-05-14`.
_COMPACT = (
    r"^((19|20)\d\d[01]\d[0-3]\d[T _]|\d{4}-[01]\d-[0-3]\d[T _-])"
    r"([01]\d|2[0-3])(:?[0-5]\d){0,2}(Z|[+-]\d\d:?\d\d)?$"
)
_ZONED = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"

# Other ways to write a year-first time, rewritten in turn to ISO 8601.
_TO_ISO = (
    (r"^(\d{4})[年년] ?(\d+)[月월] ?(\d+)[日일] ?", r"\1-\2-\3 "),
    (r"(\d+)[時时시] ?(\d\d)[分분] ?(\d\d)[秒초]$", r"\1:\2:\3"),
    (r"(\d+)[時时시] ?(\d\d)[分분]$", r"\1:\2"),
    (r" $", ""),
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
_DATED = (_YEAR_FIRST, _COMPACT, _YEAR_LAST, _NAMED_MONTH, _WEB_LOG, _MAIL)
_WORDED = [
    f"{date}{clock}"
    for date in ("%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d/%b/%Y", "%b %d %Y", "%B %d %Y")
    for clock in ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
]
_DIRECTIVES = (
    (r"(?<=%m\D)\d{4}", "%Y"),
    (r"(?<=%m\D)\d\d", "%y"),
    (r"Z$|[+-][\d:]+$", "%z"),
    (r"(?i)\d+:\d+(.*)[AP]M", r"%I:%M\1%p"),
    (r"\d+:\d+", "%H:%M"),
    (r":\d+", ":%S"),
    (r"\.\d+", ".%f"),
)
"""What turns the rest of a day-first date into its strptime pattern, in order."""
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
    present = rows @ ~_is_missing(text)
    dated = rows @ matches(text, "|".join(f"(?:{form})" for form in _DATED))
    return bool(present and dated >= 0.9 * present)


def resembles_times(text: pa.StringArray) -> bool:
    """Whether nearly all the values have the parts of a date, in a form that may not be read."""
    # The pattern is slow to compile, so first look for what all its matches have.
    patterns = rf"(?i){_MONTH}|(19|20)\d\d|\d\d[-:]", _RESEMBLES
    return len(text) > 1 and all(matches(text, pattern).mean() >= 0.9 for pattern in patterns)


def era_of(batch: Batch, name: str, timezone: str, format: str | None) -> Era | None:
    """A column's range and notation, if the sample holds any time. Bad cells are skipped."""
    cells, day_first = portable(batch.columns[name]), None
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
        day_first = _is_day_first(text)
        written = _from_text(text, timezone, None, day_first)
        seconds = np.append(seconds, written[codes])
    seconds = seconds[np.isfinite(seconds)]
    if not len(seconds):
        return None
    # Logs mark "never" with the year 1970 or 9999, which must not stretch the era.
    first, last = np.quantile(seconds, [0.05, 0.95], method="nearest").tolist()
    return Era(first, last, digits, day_first)


def times(
    batch: Batch,
    name: str,
    timezone: str,
    format: str | None = None,
    era: Era | None = None,
    setting: str | None = None,
) -> np.ndarray:
    """float64 epoch seconds, NaN where missing. `format` is a strptime pattern.

    Without `format` or `era`, every number is an epoch. `setting` is the key by which the user
    gives the pattern, if that is not the column's own.
    """
    setting = setting or f"features.{name}.format"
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
            _warn_of_other_scales(numbers, name, 10 if era else 1, setting)
        _warn_of_rounding(cells, name)
    if unread.any():
        codes, text = distinct(text_of(batch, name))
        rows = codes.to_numpy()
        known = era.day_first if era else None
        day_first = _is_day_first(text) if known is None and format is None else known
        written = _from_text(text, timezone, format, day_first)
        seconds = np.where(unread, written[rows], seconds)
        unread &= (np.isnan(written) & ~_is_missing(text))[rows]
        if format is None and day_first is None and unread.any():
            _refuse_ambiguous(batch, name, unread & matches(text, _YEAR_LAST)[rows], setting)
    first, last = _YEARS_1_TO_9999
    batch.refuse(
        unread | (seconds < first) | (seconds >= last),
        name,
        f"has times of the form {format!r}" if format else "has times",
        "Write it as 2024-03-05 14:00" + ("" if format else " or as epoch seconds"),
        "give its strptime pattern with " + set_option(setting, "PATTERN"),
    )
    return seconds


def _refuse_ambiguous(batch: Batch, name: str, rows: np.ndarray, setting: str) -> None:
    form = text_of(batch, name)[int(rows.argmax())].as_py() or ""
    form = re.sub(r"^\s*\d+(\D)\d+(\D)", r"%d\1%m\2", form.rstrip())
    for digits, directive in _DIRECTIVES:
        form = re.sub(digits, directive, form, count=1)
    orders = form, form.replace("%m", "%d").replace("%d", "%m", 1)
    day, month = (set_option(setting, order) for order in orders)
    rule = "needs dates that cannot be read as both day-first and month-first"
    remedy = "Write them as 2024-03-05, or 2024-03-05 14:30"
    batch.refuse(rows, name, rule, remedy, f"pass {day} for day first, or {month} for month first")


def _is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _is_missing(text: pa.StringArray) -> np.ndarray:
    return is_absent(text) | matches(text, _ZERO_DATE)


def _is_day_first(text: pa.StringArray) -> bool | None:
    """A day past the 12th shows the order of `14.03.2024`. None if no date does, or both occur."""
    dates = text.filter(matches(text, _FULL_YEAR_LAST))
    first, second = (matches(dates, rf"^{lead}{_OVER_12}\D").any() for lead in ("", r"\d+\D"))
    return None if first == second else bool(first)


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


def shown_time(seconds: float) -> str:
    return f"{np.datetime64(int(seconds), 's')}Z"


def _warn_of_other_scales(numbers: np.ndarray, name: str, fewest: int, setting: str) -> None:
    """Not an error, since a log may also count its seconds from its own start."""
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) and _SHEET_DAYS[0] <= numbers.min() and numbers.max() < _SHEET_DAYS[1]:
        kind, remedy = "a spreadsheet's days", "format the cells as 2024-03-05 14:00"
    elif (patterns := fitting(numbers)) and len(np.unique(numbers)) >= fewest:
        kind = "dates"
        option = set_option(setting, patterns[0])
        remedy = f"write them as 2024-03-05 14:00, or train with {option}"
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


def _from_text(
    text: pa.StringArray, timezone: str, format: str | None, day_first: bool | None
) -> np.ndarray:
    """NaN where the text is no time."""
    seconds = np.full(len(text), np.nan)
    if format is not None:
        seconds = _from_pattern(BASIC.canonical(text), timezone, format)
    elif day_first is not None:
        order = r"\3-\2-\1" if day_first else r"\3-\1-\2"
        text = pc.replace_substring_regex(text, _FULL_YEAR_LAST, order)
    for form, rewrites, read in _READERS:
        if np.isnan(seconds).any() and (rows := np.isnan(seconds) & matches(text, form)).any():
            cells = text.filter(rows)
            for pattern, replacement in rewrites:
                cells = pc.replace_substring_regex(cells, pattern, replacement)
            seconds[rows] = read(cells, timezone)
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
            seconds[group] = _by_any(datetime.fromisoformat, *_WORDED)(text.filter(group), timezone)
    return seconds


def _from_pattern(text: pa.StringArray, timezone: str, format: str) -> np.ndarray:
    # Arrow's strptime is quick, but takes 30 February: trust what it writes back the same.
    stamps = pc.strptime(text, format, "s", error_is_null=True)
    trusted = mask(pc.equal(pc.strftime(stamps.cast(pa.timestamp("s", "+00:00")), format), text))
    seconds = _seconds(stamps, timezone)
    seconds[~trusted] = _by_any(format)(text.filter(~trusted), timezone)
    return seconds


def _by_any(*parsers: str | Callable[[str], datetime]) -> Callable[[pa.Array, str], np.ndarray]:
    """Reads each cell in Python, by whichever strptime pattern or function takes it."""

    def read(text: pa.StringArray, timezone: str) -> np.ndarray:
        order = list(parsers)
        moments = [_parse(cell or "", order) for cell in text.to_pylist()]
        naive = [None if moment is None or moment.tzinfo else moment for moment in moments]
        zoned = [moment if moment and moment.tzinfo else None for moment in moments]
        return np.fmax(
            _seconds(pa.array(naive, pa.timestamp("us")), timezone),
            _seconds(pa.array(zoned, pa.timestamp("us", "UTC")), timezone),
        )

    return read


def _parse(text: str, parsers: list[Any]) -> datetime | None:
    """The parser that fits moves to the front, since the next cell is likely of the same form."""
    for at, parser in enumerate(parsers):
        with suppress(ValueError, re.error):
            moment = datetime.strptime(text, parser) if isinstance(parser, str) else parser(text)
            parsers.insert(0, parsers.pop(at))
            return moment
    return None


_READERS: Sequence[tuple[str, Sequence[tuple[str, str]], Callable[[pa.Array, str], np.ndarray]]] = (
    (_YEAR_FIRST, (), _from_year_first),
    (_COMPACT, _FROM_COMPACT, _from_year_first),
    (_WEB_LOG, [(r"[\[\]]", "")], _by_any("%d/%b/%Y:%H:%M:%S %z", "%d/%b/%Y:%H:%M:%S")),
    (_MAIL, [(" -0000", " +0000")], _by_any(parsedate_to_datetime)),  # Python makes -0000 naive.
    (_NAMED_MONTH, [(_WEEKDAY, ""), (",", "")], _by_any(*_WORDED)),
)
"""Each written form, its rewrites in order, and what then reads it."""
