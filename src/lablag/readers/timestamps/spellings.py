"""The ways in which dates and times of day are spelled, and what each spelling can mean."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lablag._utils.arrays import Flags, Times
from lablag._utils.errors import InputError
from lablag.readers.text.numerals import matching
from lablag.readers.text.vocabulary import MONTHS
from lablag.timeline.clock import HOUR, MINUTE, SECOND, format_offset

RowLocator = Callable[[int], str]
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
ANY_ORDER = ""

_LETTER = r"[^\d\s.,/:;_-]"
MONTH_NAME = rf"(?:{'|'.join(MONTHS)}){_LETTER}{{0,9}}"
_YEAR = r"(?:\d{4}|\d\d)"
_DATE_FORMS = (
    r"\d{4}[-/.年년] ?\d\d?[-/.月월] ?\d\d?",
    rf"\d\d?[-/.] ?\d\d?[-/.] ?{_YEAR}",
    rf"\d\d?(?:st|nd|rd|th)?[-/. ]*(?:de )?{MONTH_NAME}[-/., ]*(?:de )?{_YEAR}",
    rf"{MONTH_NAME}[-/. ]*\d\d?(?:st|nd|rd|th)?[-/, ]+{_YEAR}",
    rf"\d{{4}}[-/ ]{MONTH_NAME}[-/ ]\d\d?",
    r"\d{8}[T _]\d[\d:]+",
    rf"{MONTH_NAME} +\d\d? [\d:]{{8}} (?:[a-z]+ )?\d{{4}}",
    rf"\d\d?:\d\d(?::\d\d)?(?: [ap]m)? \d\d?[-/.]\d\d?[-/.]{_YEAR}",
)
# Rarer spellings, and how each becomes a date followed by a time.
RESPELLINGS = (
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
EXCEL_DAY_ZERO = r"^(?:1899-12-3[01]|1900-01-01|1970-01-01)[ T]"
_AFTERNOON = r"(?i)^p|下|後|후"

_is_date, _is_time_of_day = re.compile(DATE), re.compile(rf"(?i){_TIME}")


def is_date(text: str) -> bool:
    """Tell whether a text starts with a date in any known spelling."""
    return len(text) < 70 and bool(_is_date.match(text))


def is_time_of_day(text: str) -> bool:
    """Tell whether a text is only a time of day, perhaps behind the date that Excel gives to such a cell."""
    return len(text) < 40 and bool(_is_time_of_day.fullmatch(re.sub(EXCEL_DAY_ZERO, "", text)))


def has_time_of_day(stamp: str) -> bool:
    """Tell whether a stamp has a time of day other than midnight, which is how a plain date is often written."""
    found = re.search(r"[\sT_](\d\d?[:.]\d\d[\d:.]*)\s*([AaPp]?)", stamp[6:])
    return bool(found and (found[1].removeprefix("12" if found[2] in ("A", "a") else "").strip("0:.")))


def unreadable(where: str) -> InputError:
    """Make the error for a cell that is no time."""
    return InputError(
        f"{where} is not a time that can be read. Write it as in 2024-01-31 14:30, name the right column with "
        "--time-column, or give --period for a table without times."
    )


def split_date_and_time(text: pa.Array, where: RowLocator) -> tuple[pa.DictionaryArray, Times, str | None]:
    """Split stamps into the texts of their dates, their nanoseconds since midnight, and the zone that they give."""
    if not matching(text, r"^[^ :]{8,11} \d\d?:\d\d").all():
        parts = _parts(text, where)
        return parts.field("date").dictionary_encode(), *_time_of_day(parts, where)
    # Millions of stamps share a few dates and times of day, so each of those is taken apart only once.
    halves = pc.split_pattern(text, " ", max_splits=1)
    dates, times = (pc.list_element(halves, half).dictionary_encode() for half in (0, 1))
    positions = np.asarray(times.indices)

    def first(time: int) -> str:
        """Name the place and the text of the first stamp with this time of day, for a message."""
        return where(int((positions == time).argmax()))

    nanos, zone = read_times(times.dictionary, first)
    return dates, nanos[positions], zone


def read_times(text: pa.Array, where: RowLocator) -> tuple[Times, str | None]:
    """Read texts that are only times of day as nanoseconds since midnight, and give their zone."""
    parts = _parts(pc.binary_join_element_wise("today", text, " "), where)
    if (unread := ~matching(parts.field("date"), "^today$")).any():
        raise unreadable(where(int(unread.argmax())))
    return _time_of_day(parts, where)


def _parts(text: pa.Array, where: RowLocator) -> pa.StructArray:
    """Split stamps into named fields of text: date, hour, minute, offset and so on."""
    parts = pc.extract_regex(pc.replace_substring_regex(text, "[\u00a0\u202f]", " "), _STAMP)
    if parts.null_count:
        raise unreadable(where(int(np.asarray(parts.is_null()).argmax())))
    return parts


def possible_days(spelling: str) -> dict[str, date]:
    """Give the date that a text spells in each order of day, month and year in which it is a real one."""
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


def _time_of_day(parts: pa.StructArray, where: RowLocator) -> tuple[Times, str | None]:
    """Give the time since each date's midnight, in UTC if the stamps have offsets, and the zone that those give."""

    def number(name: str) -> Times:
        """Read one field of the stamps as integers, with 0 where it is empty."""
        return np.asarray(pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.int64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    half = pc.binary_join_element_wise(*map(parts.field, ("before", "after", "alone")), "")
    twelve, afternoon = matching(half, "."), matching(half, _AFTERNOON)
    wrong = (twelve & (hour > 12) & ~afternoon) | (minute > 59) | (second > 60) | (hour * 60 + minute > 24 * 60)
    hour = np.where(twelve, hour % 12 + 12 * afternoon, hour)
    nanos = hour * HOUR + minute * MINUTE + second * SECOND
    nanos += np.asarray(pc.utf8_rpad(parts.field("fraction"), 9, "0").cast(pa.int64()))
    names = pc.utf8_lower(parts.field("zone")).dictionary_encode()
    known = [_ZONES.get(name, np.nan) for name in names.dictionary.to_pylist()]
    east = np.array(known)[np.asarray(names.indices)]
    if (wrong := wrong | (number("hours") > 14)).any():
        raise unreadable(where(int(wrong.argmax())))
    signed: Flags = matching(parts.field("sign"), ".")
    zoned = signed | ~np.isnan(east)
    if not zoned.any():
        return nanos, None
    if not zoned.all():
        odd = int(zoned.argmin() if zoned.mean() >= 0.5 else zoned.argmax())
        raise InputError(
            f"{where(odd)} has mixed time zones round it: some stamps have an offset and some none. Write all one way."
        )
    stated = np.where(matching(parts.field("sign"), "-"), -1, 1) * (60 * number("hours") + number("minutes"))
    offsets = np.where(signed, stated, 60 * np.nan_to_num(east)).astype(np.int64)
    return nanos - offsets * MINUTE, format_offset(int(offsets[0])) if offsets[0] and not np.ptp(offsets) else "UTC"
