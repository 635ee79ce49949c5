"""Stamps as they are written: every way in which a column of them can be read."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lablag.arrays import Flags, Floats, Ints, Times
from lablag.errors import InputError
from lablag.readers.numerals import matching, read_numbers
from lablag.readers.vocabulary import MONTHS
from lablag.timeline.clock import DAY, EARLIEST, HOUR, LATEST, MINUTE, SECOND, format_offset

Place = Callable[[int], str]
BLANK = np.iinfo(np.int64).min
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
ANY_ORDER = ""

_LETTER = r"[^\d\s.,/:;_-]"
_MONTH = rf"(?:{'|'.join(MONTHS)}){_LETTER}{{0,9}}"
_YEAR = r"(?:\d{4}|\d\d)"
_DATE_FORMS = (
    r"\d{4}[-/.年년] ?\d\d?[-/.月월] ?\d\d?",
    rf"\d\d?[-/.] ?\d\d?[-/.] ?{_YEAR}",
    rf"\d\d?(?:st|nd|rd|th)?[-/. ]*(?:de )?{_MONTH}[-/., ]*(?:de )?{_YEAR}",
    rf"{_MONTH}[-/. ]*\d\d?(?:st|nd|rd|th)?[-/, ]+{_YEAR}",
    rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?",
    r"\d{8}[T _]\d[\d:]+",
    rf"{_MONTH} +\d\d? [\d:]{{8}} (?:[a-z]+ )?\d{{4}}",
    rf"\d\d?:\d\d(?::\d\d)?(?: [ap]m)? \d\d?[-/.]\d\d?[-/.]{_YEAR}",
)
# Rarer spellings, and how each becomes a date followed by a time.
_RESPELLINGS = (
    (r"^(\d{4})(\d\d)(\d\d)[T _](\d\d):?(\d\d):?", r"\1-\2-\3 \4:\5:"),
    (r"(\d)[时時](\d\d?)分(\d*)秒?", r"\1:\2:\3"),
    (r":($|[Z+-])", r"\1"),
    (r"^(?:[A-Za-z]+ )?([A-Za-z]+) +(\d\d?) ([\d:]{8}(?: [A-Z]+)?) (\d{4})$", r"\2 \1 \4 \3"),  # C and Java
    (r"^(\d\d?:[\d:]+(?: [AaPp][Mm])?) (\S+)$", r"\2 \1"),
    (r"^(\d{4}-\d\d-\d\d)[-_ ](\d\d)[-:.](\d\d)[-:.](\d\d(?:\.\d+)?)$", r"\1 \2:\3:\4"),
    (r" (\d\d?:[\d:]+) ?([上下]午)$", r" \2 \1"),
)
DATE = rf"(?i)^'?(?:{_LETTER}{{2,12}}\.?,? +)?(?:{'|'.join(_DATE_FORMS)})(?:$|[\sTZ_,:.+日일г-])"
# Hours east of Greenwich. CST, IST and BST are left out, since each names several zones.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "eet": 2, "eest": 3, "msk": 3, "jst": 9}
_ZONES |= {"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_TIME = (
    r"(?P<before>[上下]午|午[前後]|오[전후])? ?(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d?)(?:[:.](?P<second>\d\d?)"
    r"(?:[.,:](?P<fraction>\d{1,9})\d*)?)?\s*(?P<after>[ap]\.? ?m\.?)?|\s*(?P<alone>[ap]\.?m\.?))"
    rf"\s*(?P<zone>{'|'.join(_ZONES)}|uhr)?"
    r"\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)
_STAMP = rf"(?i)^(?P<date>.{{5,40}}?)(?:(?:[\s,]+(?:- |at )?|[T_:]){_TIME})?$"
_EXCEL_DAY_ZERO = r"^(?:1899-12-3[01]|1900-01-01|1970-01-01)[ T]"
_AFTERNOON = r"(?i)^p|下|後|후"
_SERIALS, _SERIAL_OF_1970 = (20_000, 80_000), 25_569
_EPOCH_SECONDS = (3e8, 5e9)
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}

_is_date, _is_time_of_day = re.compile(DATE), re.compile(rf"(?i){_TIME}")


def is_date(text: str) -> bool:
    return len(text) < 70 and bool(_is_date.match(text))


def is_time_of_day(text: str) -> bool:
    return len(text) < 40 and bool(_is_time_of_day.fullmatch(re.sub(_EXCEL_DAY_ZERO, "", text)))


def has_time_of_day(stamp: str) -> bool:
    """Midnight aside, which is how a plain date is often written."""
    found = re.search(r"[\sT_](\d\d?[:.]\d\d[\d:.]*)\s*([AaPp]?)", stamp[6:])
    return bool(found and (found[1].removeprefix("12" if found[2] in ("A", "a") else "").strip("0:.")))


def number_form(numbers: Floats) -> str | None:
    """What kind of stamps these numbers are, if any."""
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
class Written:
    """A column of stamps. Rows with the same text share an entry."""

    entries: Ints  # of each row
    clocks: dict[str, Times]  # what each entry shows, in each order of the date that all allow; BLANK if it is empty
    form: str
    zone: str | None = None  # if the stamps say; `clocks` are then in UTC
    in_utc: bool = False  # though without an offset, as epoch numbers are
    doubt: str = ""  # the place and text of a stamp that depends on the order
    refusals: dict[str, str] = field(default_factory=dict)  # why each other order does not fit
    dotted: bool = False
    dates_only: bool = False

    def times(self, order: str) -> Times:
        return self.clocks.get(ANY_ORDER, self.clocks.get(order))[self.entries]  # type: ignore[index]

    def plus(self, ticks: Times) -> Self:
        """With a time for each row added, as from a column of its own."""
        clocks = {order: self.times(order) for order in self.clocks}
        clocks = {
            order: np.where((one == BLANK) | (ticks == BLANK), BLANK, one + ticks) for order, one in clocks.items()
        }
        return replace(self, entries=np.arange(len(ticks)), clocks=clocks, dates_only=False)


def read_written(column: pa.Array, name: str, place: Place) -> Written:
    if pa.types.is_timestamp(column.type):
        return from_index(pd.DatetimeIndex(column.to_pandas()), place)
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    rows = np.asarray(encoded.indices.fill_null(len(encoded.dictionary)))
    used = np.bincount(rows, minlength=len(encoded.dictionary) + 1)[:-1] > 0
    entries, text = np.append(used.cumsum() - 1, used.sum())[rows], encoded.dictionary.filter(used)

    def where(entry: int) -> str:
        return f"{place(int((entries == entry).argmax()))}: {str(text[entry])[:40]!r} in column {name!r}"

    written = _from_text(text.cast(pa.string()), where)
    clocks = {order: np.append(clock, BLANK) for order, clock in written.clocks.items()}
    return replace(written, entries=entries, clocks=clocks)


def from_index(index: pd.DatetimeIndex, place: Place) -> Written:
    stamps = index.to_numpy(f"datetime64[{index.unit}]")
    if (outside := (stamps < EARLIEST.to_datetime64()) | (stamps >= LATEST.to_datetime64())).any():
        row = int(outside.argmax())
        raise InputError(f"{place(row)}: {stamps[row]} is not between 1900 and 2150. Correct the stamp.")
    zone = None
    if index.tz is not None:
        offset, by_name = index.tz.utcoffset(None), getattr(index.tz, "key", None) or getattr(index.tz, "zone", None)
        zone = by_name or (format_offset(int(offset.total_seconds() // 60)) if offset else "UTC")
    return Written(np.arange(len(index)), {ANY_ORDER: stamps.astype("datetime64[ns]").view(np.int64)}, "stamps", zone)


def _unreadable(where: str) -> InputError:
    return InputError(
        f"{where} is not a time that can be read. Write it as in 2024-01-31 14:30, name the right column with "
        "--time-column, or give --period for a table without times."
    )


def _from_text(text: pa.Array, where: Place) -> Written:
    entries = np.arange(len(text))
    if not len(text):
        return Written(entries, {ANY_ORDER: np.empty(0, np.int64)}, "empty")
    if re.match(r"\d{4}-\d\d-\d\d.\d\d:", text[0].as_py()):
        with suppress(pa.ArrowInvalid):
            ticks = np.asarray(text.cast(pa.timestamp("ns"))).view(np.int64)
            if EARLIEST.value <= ticks.min() and ticks.max() < LATEST.value:
                return Written(entries, {ANY_ORDER: ticks}, "year first")
    numbers = _numbers(text)
    numeric = ~np.isnan(numbers)
    if not numeric.any():
        return _from_dates(text, where)
    form = number_form(numbers)
    if form is None:
        raise _unreadable(where(int(np.nanargmax(np.abs(numbers - np.nanmedian(numbers))))))
    ticks = _from_numbers(numbers[numeric], form)
    if (ticks == BLANK).any():
        raise _unreadable(where(int(entries[numeric][ticks.argmin()])))
    if numeric.all():
        return Written(entries, {ANY_ORDER: ticks}, form, in_utc=form.startswith("epoch"))
    if form != "Excel serials":
        raise _unreadable(where(int(numeric.argmin() if numeric.mean() > 0.5 else numeric.argmax())))
    # Some cells of a sheet have lost their date format.
    spelled = pa.array(ticks.astype("datetime64[ns]").astype(str))
    return _from_dates(pc.replace_with_mask(text, pa.array(numeric), spelled), where)


def _numbers(text: pa.Array) -> Floats:
    return read_numbers(pc.replace_substring(text, ",", "."), ".")[0]


def _from_numbers(numbers: Floats, form: str) -> Times:
    if form == "Excel serials":
        return _from_days(numbers, _SERIAL_OF_1970)
    if form == "digits":
        digits = numbers.astype(np.int64).astype(str)
        stamps = pd.to_datetime(digits, format=_COMPACT[len(digits[0])], errors="coerce")
        return stamps.as_unit("ns").to_numpy().view(np.int64)
    size = next(size for size in (1, 10**3, 10**6, SECOND) if numbers[0] * size >= _EPOCH_SECONDS[0] * SECOND)
    whole = np.floor(numbers)
    ticks = whole.astype(np.int64) * size + np.round((numbers - whole) * size).astype(np.int64)
    return (ticks + 500) // 1000 * 1000  # a float holds no more than microseconds


def _from_days(days: Floats, origin: int = 0) -> Times:
    """Rounded to the coarsest unit that the decimals allow, so that 0.92708 is 22:15 and not 22:14:59.7."""
    decimals = next((count for count in range(4, 10) if np.allclose(days, days.round(count), 0, 1e-10)), 10)
    ticks, slack = (days - origin) * DAY, 0.51 * DAY / 10**decimals + 10**6
    unit = next(
        (unit for unit in (MINUTE, SECOND) if np.abs(ticks - np.round(ticks / unit) * unit).max() <= slack), 10**6
    )
    return np.round(ticks / unit).astype(np.int64) * unit


def _from_dates(text: pa.Array, where: Place) -> Written:
    if (unlike := ~matching(text := pc.utf8_trim_whitespace(text), DATE)).any():
        raise _unreadable(where(int(unlike.argmax())))
    for pattern, spelling in _RESPELLINGS:
        if matching(text[:1], pattern).any():
            text = pc.replace_substring_regex(text, pattern, spelling)
    dates, ticks, zone = _dates_and_ticks(text, where)
    spellings, positions = dates.dictionary.to_pylist(), np.asarray(dates.indices)

    def first(spelling: int) -> str:
        return where(int((positions == spelling).argmax()))

    readings = []
    for number, spelling in enumerate(spellings):
        readings.append(days := _days(spelling))
        if not days:
            raise _unreadable(first(number))
    open_to = [number for number, days in enumerate(readings) if ANY_ORDER not in days]
    _check_not_half_converted(readings, first)
    clocks, refusals = {}, {}
    for order in ORDERS if open_to else [ANY_ORDER]:
        chosen = [days.get(ANY_ORDER) or days.get(order) for days in readings]
        if None in chosen:
            refusals[order] = first(chosen.index(None))
            continue
        stamps = np.array(chosen, "datetime64[D]")
        if (outside := (stamps < np.datetime64(EARLIEST.date())) | (stamps >= np.datetime64(LATEST.date()))).any():
            raise InputError(f"{first(int(outside.argmax()))} is not between 1900 and 2150. Correct the stamp.")
        clocks[order] = stamps.astype(np.int64)[positions] * DAY + ticks
    if not clocks:
        raise InputError(
            f"{refusals['dmy']} cannot be day first, and {refusals['mdy']} cannot be month first. Write all one way."
        )
    differing = next((number for number in open_to if len(set(readings[number].values())) > 1), None)
    return Written(
        np.arange(len(text)),
        clocks,
        "" if open_to else "month names" if re.search(_MONTH, spellings[0].lower()) else "year first",
        zone,
        doubt="" if differing is None else first(differing),
        refusals=refusals,
        dotted=all(spellings[number].count(".") >= 2 for number in open_to),
        dates_only=not ticks.any() and not matching(text, ":").any(),
    )


def _dates_and_ticks(text: pa.Array, where: Place) -> tuple[pa.DictionaryArray, Times, str | None]:
    if not matching(text, r"^[^ :]{8,11} \d\d?:\d\d").all():
        parts = _parts(text, where)
        return parts.field("date").dictionary_encode(), *_ticks(parts, where)
    # Millions of stamps share a few dates and times of day, so each of those is taken apart only once.
    halves = pc.split_pattern(text, " ", max_splits=1)
    dates, times = (pc.list_element(halves, half).dictionary_encode() for half in (0, 1))
    positions = np.asarray(times.indices)

    def first(time: int) -> str:
        return where(int((positions == time).argmax()))

    ticks, zone = _read_times(times.dictionary, first)
    return dates, ticks[positions], zone


def _read_times(text: pa.Array, where: Place) -> tuple[Times, str | None]:
    parts = _parts(pc.binary_join_element_wise("today", text, " "), where)
    if (unread := ~matching(parts.field("date"), "^today$")).any():
        raise _unreadable(where(int(unread.argmax())))
    return _ticks(parts, where)


def _parts(text: pa.Array, where: Place) -> pa.StructArray:
    parts = pc.extract_regex(pc.replace_substring_regex(text, "[\u00a0\u202f]", " "), _STAMP)
    if parts.null_count:
        raise _unreadable(where(int(np.asarray(parts.is_null()).argmax())))
    return parts


def _days(spelling: str) -> dict[str, date]:
    """The date in each order that gives one."""
    digits = re.findall(r"[0-9]+", spelling)
    names = re.findall(rf"{_LETTER}{{3,}}", spelling.lower())
    months = [number for name in names for number, starts in enumerate(MONTHS, 1) if re.match(starts, name)]
    if len(digits) == 2 and months:
        day, year = digits[::-1] if len(digits[0]) == 4 else digits
        choices = {ANY_ORDER: (year, str(months[-1]), day)}
    elif len(digits) != 3:
        return {}
    elif len(digits[0]) == 4:
        choices = {ANY_ORDER: (digits[0], digits[1], digits[2])}
    else:
        choices = {
            order: (digits[order.index("y")], digits[order.index("m")], digits[order.index("d")]) for order in ORDERS
        }
    days = {}
    for order, (year, month, day) in choices.items():
        century = 0 if len(year) == 4 else 1900 if int(year) >= 70 else 2000
        if len(year) in (2, 4) and len(month) <= 2 and len(day) <= 2:
            with suppress(ValueError):
                days[order] = date(century + int(year), int(month), int(day))
    return days


def _check_not_half_converted(readings: list[dict[str, date]], first: Place) -> None:
    """A spreadsheet set to the other order turns round the dates that it can, and leaves the rest as text."""
    converted = [days[ANY_ORDER] for days in readings if ANY_ORDER in days]
    left = [number for number, days in enumerate(readings) if ANY_ORDER not in days]
    if left and all(one.day <= 12 for one in converted) and any(one.day != one.month for one in converted):
        raise InputError(
            f"{first(left[0])} is not written like the dates round it, whose day and month a spreadsheet may have "
            "swapped. Use the file as it was exported, or write all dates year first."
        )


def _ticks(parts: pa.StructArray, where: Place) -> tuple[Times, str | None]:
    """The time since each date's midnight, in UTC if the stamps have offsets, and the zone that those give."""

    def number(name: str) -> Times:
        return np.asarray(pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.int64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    half = pc.binary_join_element_wise(*map(parts.field, ("before", "after", "alone")), "")
    twelve, afternoon = matching(half, "."), matching(half, _AFTERNOON)
    wrong = (twelve & (hour > 12) & ~afternoon) | (minute > 59) | (second > 60) | (hour * 60 + minute > 24 * 60)
    hour = np.where(twelve, hour % 12 + 12 * afternoon, hour)
    ticks = hour * HOUR + minute * MINUTE + second * SECOND
    ticks += np.asarray(pc.utf8_rpad(parts.field("fraction"), 9, "0").cast(pa.int64()))
    names = pc.utf8_lower(parts.field("zone")).dictionary_encode()
    known = [_ZONES.get(name, np.nan) for name in names.dictionary.to_pylist()]
    east = np.array(known)[np.asarray(names.indices)]
    if (wrong := wrong | (number("hours") > 14)).any():
        raise _unreadable(where(int(wrong.argmax())))
    signed: Flags = matching(parts.field("sign"), ".")
    zoned = signed | ~np.isnan(east)
    if not zoned.any():
        return ticks, None
    if not zoned.all():
        odd = int(zoned.argmin() if zoned.mean() >= 0.5 else zoned.argmax())
        raise InputError(
            f"{where(odd)} has mixed time zones round it: some stamps have an offset and some none. Write all one way."
        )
    stated = np.where(matching(parts.field("sign"), "-"), -1, 1) * (60 * number("hours") + number("minutes"))
    offsets = np.where(signed, stated, 60 * np.nan_to_num(east)).astype(np.int64)
    return ticks - offsets * MINUTE, format_offset(int(offsets[0])) if offsets[0] and not np.ptp(offsets) else "UTC"


def read_times_of_day(column: pa.Array, name: str, place: Place, *, hours: bool) -> tuple[Times, str | None]:
    """Time since midnight from a column of its own, BLANK where that is empty, and the zone that it gives."""
    rows = np.flatnonzero(np.asarray(column.is_valid()))
    text = pc.replace_substring_regex(column.take(rows).cast(pa.string()), _EXCEL_DAY_ZERO, "")
    ticks, zone, numbers = np.full(len(column), BLANK), None, _numbers(text)

    def where(entry: int) -> str:
        return f"{place(int(rows[entry]))}: {str(text[entry])[:40]!r} in column {name!r}"

    if not len(rows):
        return ticks, zone
    if hours and np.isin(numbers, range(25)).all():
        ticks[rows] = numbers.astype(np.int64) * HOUR
    elif ((numbers >= 0) & (numbers <= 1)).all():
        ticks[rows] = _from_days(numbers)
    else:
        spelled = text
        if matching(text, r"^\d+$").all() and numbers.max() >= 100:  # a spreadsheet drops the zeros in front
            spelled = pc.utf8_lpad(text, 6 if numbers.max() > 2400 else 4, "0")
        spelled = pc.replace_substring_regex(spelled, r"^(\d\d?)(\d\d)$", r"\1:\2")
        spelled = pc.replace_substring_regex(spelled, r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")
        # A number such as 6.5 or 8.3 may be decimal hours, or a time whose last zero was lost.
        if (unread := matching(text, r"^\d+\.\d$")).any():
            raise _unreadable(where(int(unread.argmax())))
        ticks[rows], zone = _read_times(spelled, where)
    return ticks, zone
