"""Parse a column of stamps in every order of day, month and year that fits it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.errors import InputError
from lablag.readers.text.numerals import matching, read_numbers
from lablag.readers.timestamps.spellings import (
    ANY_ORDER,
    DATE,
    EXCEL_DAY_ZERO,
    MONTH_NAME,
    ORDERS,
    RESPELLINGS,
    RowLocator,
    possible_days,
    read_times,
    split_date_and_time,
    unreadable,
)
from lablag.timeline.clock import DAY, END_OF_VALID, FIRST_VALID, HOUR, MINUTE, SECOND, format_offset

BLANK = np.iinfo(np.int64).min

_SERIALS, _SERIAL_OF_1970 = (20_000, 80_000), 25_569
_EPOCH_SECONDS = (3e8, 5e9)
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def sorted_unique(times: Times) -> Times:
    """Sort times in place and give each once, as `np.unique` does, but far quicker on runs that are sorted already."""
    times.sort(kind="stable")
    return times[np.diff(times, prepend=times[:1] - 1) > 0]


def number_form(numbers: Floats) -> str | None:
    """Name the form of stamp that these numbers have, such as Excel serials or epoch seconds, if any."""
    low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    if _SERIALS[0] <= low <= high <= _SERIALS[1]:
        return "Excel serials"
    if any(1950 <= low / 10 ** (digits - 4) <= high / 10 ** (digits - 4) < 2150 for digits in _COMPACT):
        return "digits"
    for power, unit in enumerate(("seconds", "milliseconds", "microseconds", "nanoseconds")):
        if _EPOCH_SECONDS[0] <= low / 1000**power <= high / 1000**power <= _EPOCH_SECONDS[1]:
            return f"epoch {unit}"
    return None


@dataclass(frozen=True)
class ParsedStamps:
    """A column of stamps, parsed in each date order that fits. Rows with the same text share an entry."""

    entries: Ints  # of each row
    by_order: dict[str, Times]  # what each entry shows, in each order of the date that all allow; BLANK if it is empty
    form: str
    zone: str | None = None  # if the stamps say; the times are then in UTC
    in_utc: bool = False  # though without an offset, as epoch numbers are
    ambiguous: str = ""  # the place and text of a stamp that depends on the order
    refusals: dict[str, str] = field(default_factory=dict)  # why each other order does not fit
    days: dict[str, dict[str, date]] = field(default_factory=dict)  # by text and order, where that matters
    dotted: bool = False
    dates_only: bool = False  # it is text that has no time of day

    def times(self, order: str) -> Times:
        """Give each row's time as it reads in one date order."""
        return self.by_order.get(ANY_ORDER, self.by_order.get(order))[self.entries]  # type: ignore[index]

    def in_some_order(self) -> Times:
        """Give the rows' times in any order that fits, for judging a table's layout before the order is settled."""
        return self.times(next(iter(self.by_order)))

    def plus(self, nanos: Times) -> Self:
        """Add a duration to each row, such as the time of day from a column of its own."""
        days = {order: self.times(order) for order in self.by_order}
        by_order = {
            order: np.where((one == BLANK) | (nanos == BLANK), BLANK, one + nanos) for order, one in days.items()
        }
        return replace(self, entries=np.arange(len(nanos)), by_order=by_order, dates_only=False)


def parse_stamps(column: pa.Array, name: str, place: RowLocator) -> ParsedStamps:
    """Parse a column of text, numbers or typed stamps. `place` names a row's file and line for messages."""
    if pa.types.is_timestamp(column.type):
        return from_index(pd.DatetimeIndex(column.to_pandas()), place)
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    rows = np.asarray(encoded.indices.fill_null(len(encoded.dictionary)))
    used = np.bincount(rows, minlength=len(encoded.dictionary) + 1)[:-1] > 0
    entries, text = np.append(used.cumsum() - 1, used.sum())[rows], encoded.dictionary.filter(used)

    def where(entry: int) -> str:
        """Name the place and the text of an entry, for a message."""
        return f"{place(int((entries == entry).argmax()))}: {str(text[entry])[:40]!r} in column {name!r}"

    parsed = _from_text(text.cast(pa.string()), where)
    by_order = {order: np.append(clock, BLANK) for order, clock in parsed.by_order.items()}
    return replace(parsed, entries=entries, by_order=by_order)


def from_index(index: pd.DatetimeIndex, place: RowLocator) -> ParsedStamps:
    """Take the stamps and the zone of a pandas index, and refuse any outside the years 1900 to 2150."""
    stamps, (earliest, latest) = index.to_numpy(f"datetime64[{index.unit}]"), _bounds_in(index.unit)
    if np.count_nonzero(outside := (stamps < earliest) | (stamps >= latest)):
        row = int(outside.argmax())
        raise InputError(f"{place(row)}: {stamps[row]} is not between 1900 and 2150. Correct the stamp.")
    zone = None
    if index.tz is not None:
        offset, by_name = index.tz.utcoffset(None), getattr(index.tz, "key", None) or getattr(index.tz, "zone", None)
        zone = by_name or (format_offset(int(offset.total_seconds() // 60)) if offset else "UTC")
    return ParsedStamps(
        np.arange(len(index)), {ANY_ORDER: stamps.astype("datetime64[ns]").view(np.int64)}, "stamps", zone
    )


@cache
def _bounds_in(unit: Any) -> tuple[np.datetime64, np.datetime64]:
    """Give the earliest and the latest stamp in a unit, since comparing across units is slow."""
    earliest, latest = np.array([FIRST_VALID, END_OF_VALID], "datetime64[ns]").astype(f"datetime64[{unit}]")
    return earliest, latest


def _from_text(text: pa.Array, where: RowLocator) -> ParsedStamps:
    """Parse distinct texts as stamps, whether they spell dates or are numbers such as Excel serials."""
    entries = np.arange(len(text))
    if not len(text):
        return ParsedStamps(entries, {ANY_ORDER: np.empty(0, np.int64)}, "empty")
    if re.match(r"\d{4}-\d\d-\d\d.\d\d:", text[0].as_py()):
        with suppress(pa.ArrowInvalid):
            nanos = np.asarray(text.cast(pa.timestamp("ns"))).view(np.int64)
            if nanos.min() >= FIRST_VALID and nanos.max() < END_OF_VALID:
                return ParsedStamps(entries, {ANY_ORDER: nanos}, "year first")
    numbers = _numbers(text)
    numeric = ~np.isnan(numbers)
    if not numeric.any():
        return _from_dates(text, where)
    form = number_form(numbers)
    if form is None:
        raise unreadable(where(int(np.nanargmax(np.abs(numbers - np.nanmedian(numbers))))))
    nanos = _from_numbers(numbers[numeric], form)
    if (nanos == BLANK).any():
        raise unreadable(where(int(entries[numeric][nanos.argmin()])))
    if numeric.all():
        return ParsedStamps(entries, {ANY_ORDER: nanos}, form, in_utc=form.startswith("epoch"))
    if form != "Excel serials":
        raise unreadable(where(int(numeric.argmin() if numeric.mean() > 0.5 else numeric.argmax())))
    # Some cells of a sheet have lost their date format.
    spelled = pa.array(nanos.astype("datetime64[ns]").astype(str))
    return _from_dates(pc.replace_with_mask(text, pa.array(numeric), spelled), where)


def _numbers(text: pa.Array) -> Floats:
    """Read texts as numbers with either decimal mark, or NaN."""
    return read_numbers(pc.replace_substring(text, ",", "."), ".")[0]


def _from_numbers(numbers: Floats, form: str) -> Times:
    """Convert Excel serials, epoch numbers or digits such as 20240131 to times."""
    if form == "Excel serials":
        return _from_days(numbers, _SERIAL_OF_1970)
    if form == "digits":
        digits = numbers.astype(np.int64).astype(str)
        stamps = pd.to_datetime(digits, format=_COMPACT[len(digits[0])], errors="coerce")
        return stamps.as_unit("ns").to_numpy().view(np.int64)
    size = next(size for size in (1, 10**3, 10**6, SECOND) if numbers[0] * size >= _EPOCH_SECONDS[0] * SECOND)
    whole = np.floor(numbers)
    nanos = whole.astype(np.int64) * size + np.round((numbers - whole) * size).astype(np.int64)
    return (nanos + 500) // 1000 * 1000  # a float holds no more than microseconds


def _from_days(days: Floats, origin: int = 0) -> Times:
    """Convert days to times, in the coarsest unit that the decimals allow: 0.92708 is 22:15, and not 22:14:59.7."""
    decimals = next((count for count in range(4, 10) if np.allclose(days, days.round(count), 0, 1e-10)), 10)
    nanos, slack = (days - origin) * DAY, 0.51 * DAY / 10**decimals + 10**6
    fitting = (unit for unit in (MINUTE, SECOND) if np.abs(nanos - np.round(nanos / unit) * unit).max() <= slack)
    unit = next(fitting, 10**6)
    return np.round(nanos / unit).astype(np.int64) * unit


def _from_dates(text: pa.Array, where: RowLocator) -> ParsedStamps:
    """Parse texts that spell a date and perhaps a time of day, in each date order that fits them all."""
    if (unlike := ~matching(text := pc.utf8_trim_whitespace(text), DATE)).any():
        raise unreadable(where(int(unlike.argmax())))
    for pattern, spelling in RESPELLINGS:
        if matching(text[:1], pattern).any():
            text = pc.replace_substring_regex(text, pattern, spelling)
    dates, nanos, zone = split_date_and_time(text, where)
    spellings, positions = dates.dictionary.to_pylist(), np.asarray(dates.indices)

    def first(spelling: int) -> str:
        """Name the place and the text of the first stamp with this date, for a message."""
        return where(int((positions == spelling).argmax()))

    readings = []
    for number, spelling in enumerate(spellings):
        readings.append(days := possible_days(spelling))
        if not days:
            raise unreadable(first(number))
    order_dependent = [number for number, days in enumerate(readings) if ANY_ORDER not in days]
    _check_not_half_converted(readings, first)
    by_order, refusals = {}, {}
    for order in ORDERS if order_dependent else [ANY_ORDER]:
        chosen = [days.get(ANY_ORDER) or days.get(order) for days in readings]
        if None in chosen:
            refusals[order] = first(chosen.index(None))
            continue
        stamps = np.array(chosen, "datetime64[D]")
        if (outside := (stamps < _bounds_in("D")[0]) | (stamps >= _bounds_in("D")[1])).any():
            raise InputError(f"{first(int(outside.argmax()))} is not between 1900 and 2150. Correct the stamp.")
        by_order[order] = stamps.astype(np.int64)[positions] * DAY + nanos
    if not by_order:
        raise MixedOrdersError(refusals)
    differing = next((number for number in order_dependent if len(set(readings[number].values())) > 1), None)
    return ParsedStamps(
        np.arange(len(text)),
        by_order,
        "" if order_dependent else "month names" if re.search(MONTH_NAME, spellings[0].lower()) else "year first",
        zone,
        ambiguous="" if differing is None else first(differing),
        refusals=refusals,
        days={spellings[number]: readings[number] for number in order_dependent},
        dotted=all(spellings[number].count(".") >= 2 for number in order_dependent),
        dates_only=not nanos.any() and not matching(text, ":").any(),
    )


class MixedOrdersError(InputError):
    """No date order fits all the stamps. `refusals` has the place and text of one that each order does not fit."""

    def __init__(self, refusals: dict[str, str]) -> None:
        self.refusals = refusals
        super().__init__(
            f"{refusals['dmy']} cannot be day first, and {refusals['mdy']} cannot be month first. Write all one way."
        )

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, str]]]:
        return type(self), (self.refusals,)


def _check_not_half_converted(readings: list[dict[str, date]], first: RowLocator) -> None:
    """Refuse dates of which a spreadsheet, set to the other order, has swapped some and left the rest as text."""
    converted = [days[ANY_ORDER] for days in readings if ANY_ORDER in days]
    left = [number for number, days in enumerate(readings) if ANY_ORDER not in days]
    if left and all(one.day <= 12 for one in converted) and any(one.day != one.month for one in converted):
        raise InputError(
            f"{first(left[0])} is not written like the dates round it, whose day and month a spreadsheet may have "
            "swapped. Use the file as it was exported, or write all dates year first."
        )


def read_times_of_day(column: pa.Array, name: str, place: RowLocator, *, hours: bool) -> tuple[Times, str | None]:
    """Read a column of times of day as nanoseconds since midnight, BLANK where it is empty, and give its zone."""
    rows = np.flatnonzero(np.asarray(column.is_valid()))
    text = pc.replace_substring_regex(column.take(rows).cast(pa.string()), EXCEL_DAY_ZERO, "")
    nanos, zone, numbers = np.full(len(column), BLANK), None, _numbers(text)

    def where(entry: int) -> str:
        """Name the place and the text of a cell, for a message."""
        return f"{place(int(rows[entry]))}: {str(text[entry])[:40]!r} in column {name!r}"

    if not len(rows):
        return nanos, zone
    if hours and np.isin(numbers, range(25)).all():
        nanos[rows] = numbers.astype(np.int64) * HOUR
    elif ((numbers >= 0) & (numbers <= 1)).all():
        nanos[rows] = _from_days(numbers)
    else:
        spelled = text
        if matching(text, r"^\d+$").all() and numbers.max() >= 100:  # a spreadsheet drops the zeros in front
            spelled = pc.utf8_lpad(text, 6 if numbers.max() > 2400 else 4, "0")
        spelled = pc.replace_substring_regex(spelled, r"^(\d\d?)(\d\d)$", r"\1:\2")
        spelled = pc.replace_substring_regex(spelled, r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")
        # A number such as 6.5 or 8.3 may be decimal hours, or a time whose last zero was lost.
        if (unread := matching(text, r"^\d+\.\d$")).any():
            raise unreadable(where(int(unread.argmax())))
        nanos[rows], zone = read_times(spelled, where)
    return nanos, zone
