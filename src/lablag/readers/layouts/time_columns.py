"""Find which columns of a table hold times, and whether those are sample times or report times."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

import numpy as np
import pyarrow as pa

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError
from lablag.options.settings import ReadingOptions
from lablag.readers.layouts.headers import TableHeader
from lablag.readers.sources.grids import Grid
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.cells import LARGEST
from lablag.readers.text.numerals import is_number
from lablag.readers.text.vocabulary import is_time_name, name_key
from lablag.readers.timestamps.dates import number_form, parse_stamps
from lablag.readers.timestamps.spellings import has_time_of_day, is_date, is_time_of_day
from lablag.timeline.clock import DAY

_SAMPLE_ROWS = 200
_LONGEST_WAIT = 30  # days from a sample to its report
_IN_THE_LAB = "receiv|login|logged|eingang"
_RELEASED = re.compile("report|authori|approv|releas")
_REPORT_NAMES = re.compile(r"report(ed)?(at|time|date)?|resulttime")


@dataclass(frozen=True)
class TimeColumn:
    """A column of stamps, with any columns that complete it, such as the time of day beside a date."""

    column: int
    name: str
    time_of_day: int | None = None  # the column that completes a column of dates
    milliseconds: int | None = None
    half_of_day: int | None = None  # the column of AM and PM
    dates_only: bool = False
    counts: bool = False  # it is named as a time, but holds plain numbers such as minutes from the start
    empty: bool = False
    parts: tuple[int, ...] = ()  # the columns of month, day and so on, if its own holds only the year

    @property
    def columns(self) -> list[int]:
        """All the columns that hold a part of its stamps."""
        parts = (self.column, *self.parts, self.time_of_day, self.milliseconds, self.half_of_day)
        return [column for column in parts if column is not None]


def find_time_columns(grid: Grid, header: TableHeader, options: ReadingOptions) -> list[TimeColumn]:
    """Find a grid's time columns, from their names and their first cells."""
    rows = grid.head[header.start : header.start + _SAMPLE_ROWS]
    names = [heading.name for heading in header.headings]
    time_columns: dict[int, TimeColumn] = {}
    times_of_day = []
    filled = [[row[column] for row in rows if column < len(row) and row[column]] for column in range(len(names))]
    if split := _split_date(names, filled):
        time_columns[split.column] = split
    for column, (name, cells) in enumerate(zip(names, filled, strict=True)):
        if split and column in split.columns:
            continue
        chosen = name in (options.time_column, options.report_column)
        named = chosen or is_time_name(name) or bool(_REPORT_NAMES.fullmatch(name_key(name)))
        after_dates = any(one.dates_only and column - 1 in one.columns for one in time_columns.values())
        if vocab.may_be_a_tag(name) and not chosen and _is_a_tag(column, names, filled, after_dates=after_dates):
            continue
        timing, key = TimeColumn(column, name), name_key(name)
        of_reports = vocab.REPORTED.search(key) and vocab.TIME_WORD.search(key)
        if not cells:
            if named or of_reports:
                time_columns[column] = replace(timing, empty=True)
        elif _mostly(cells, is_number):
            numbers = np.array([_number(cell) for cell in cells])
            timely = named or bool(vocab.TIME_WORD.search(key) and vocab.SAMPLED.search(key))
            form = _form(numbers)
            event = vocab.EVENT_TIME.fullmatch(key) or of_reports
            if form and (
                timely or event or (column + 1 < len(names) and _advances_like_time(numbers, form, name, column))
            ):
                whole_days = form == "Excel serials" and not np.nansum(numbers % 1)
                time_columns[column] = replace(timing, dates_only=whole_days or (form == "digits" and numbers[0] < 1e8))
            elif after_dates and (timely or name_key(name) in vocab.HOUR):
                times_of_day.append(column)
            elif named and name_key(name) != "data" and not _REPORT_NAMES.fullmatch(name_key(name)):
                time_columns[column] = replace(timing, counts=not chosen or bool(options.period))
        elif _mostly(cells, is_time_of_day) and (after_dates or ":" in cells[0] or not _all_dates(cells)):
            times_of_day.append(column)
        elif _mostly(cells, is_date):
            time_columns[column] = replace(timing, dates_only=not any(map(has_time_of_day, cells)))
        elif named and (chosen or name_key(name) != "data"):
            # It may have a prefix, or else is refused with its place.
            time_columns[column] = replace(timing, dates_only=not any(":" in cell for cell in cells))
    if time_columns and all(vocab.REPORTED.search(name_key(one.name)) for one in time_columns.values()):
        for column in _shortly_before(rows, min(time_columns), len(names)):
            time_columns.setdefault(column, TimeColumn(column, names[column]))
    for column in times_of_day:
        dates = [one for one in time_columns.values() if one.dates_only]
        if dates:
            nearest = min(dates, key=lambda one: abs(one.column + 0.1 - column))
            time_columns[nearest.column] = replace(nearest, time_of_day=column, dates_only=False)
        elif is_time_name(names[column]) or not time_columns:
            time_columns[column] = TimeColumn(column, names[column], counts=bool(options.period or time_columns))
    for timing in list(time_columns.values()):
        after = max(timing.columns) + 1
        if after < len(names) and after not in time_columns and name_key(names[after]) in vocab.MILLISECONDS:
            time_columns[timing.column] = replace(timing, milliseconds=after)
        halves = [row[after] for row in rows if after < min(len(row), len(names)) and row[after]]
        # A shift may be called AM or PM too, beside a date or a clock of 24 hours.
        if halves and _mostly(halves, lambda cell: name_key(cell) in ("am", "pm")) and _twelve_hours(rows, after - 1):
            time_columns[timing.column] = replace(timing, half_of_day=after)
    return sorted(time_columns.values(), key=lambda timing: timing.column)


def _split_date(names: list[str], filled: list[list[str]]) -> TimeColumn | None:
    """Find a date split into columns of year, month, day and perhaps more. Beside whole stamps they are tags."""
    found = (next((at for at, name in enumerate(names) if name_key(name) in usual), -1) for usual in vocab.DATE_PARTS)
    columns = list(takewhile(lambda at: at >= 0 and filled[at] and ":" not in filled[at][0], found))
    if len(columns) < 3 or not re.fullmatch(r"(19|20|21)?\d\d", filled[columns[0]][0]):
        return None
    if any(cells and _holds_stamps(name, cells, first=True) for name, cells in zip(names, filled, strict=True)):
        return None
    return TimeColumn(columns[0], names[columns[0]], dates_only=len(columns) == 3, parts=tuple(columns[1:]))


def _shortly_before(rows: list[list[str]], reports: int, width: int) -> Iterator[int]:
    """Yield the columns that, read as stamps, lie just before the report times: sample times under another name."""
    rows = [row for row in rows if len(row) >= width and row[reports]]

    def times(column: int) -> list[Floats]:
        """Give a column's stamps in days, in each date order that fits, or nothing if it holds no stamps."""
        try:
            parsed = parse_stamps(pa.array([row[column] or None for row in rows], pa.string()), "", str)
        except InputError:
            return []
        return [parsed.times(order) / DAY for order in parsed.by_order]

    reported = times(reports) if rows else []
    for column in range(width):
        waits = (late - early for late in reported for early in times(column))
        if any(((wait > -1) & (wait < _LONGEST_WAIT)).mean() > 0.8 for wait in waits):
            yield column


def _is_a_tag(column: int, names: list[str], filled: list[list[str]], *, after_dates: bool) -> bool:
    """Tell whether a column with a name such as dT or TS holds readings. `filled` has each column's first cells."""
    name, cells = name_key(names[column]), filled[column]
    numeric = bool(cells) and _mostly(cells, is_number)
    if cells and not numeric and (_mostly(cells, is_date) or _mostly(cells, is_time_of_day)):
        return False
    if after_dates and name in ("tid", "temps"):  # the time of day, in Swedish and French
        return False
    others = [
        re.sub(r"\d\d?$", "", name_key(other))
        for at, (other, some) in enumerate(zip(names, filled, strict=True))
        if at != column and some and _holds_stamps(other, some, first=at == 0)
    ]
    numbers = np.array([_number(cell) for cell in cells])
    form = _form(numbers) if numeric else None
    if numeric and not form:  # with no other time column, it may count the minutes from the start
        return bool(others) or not (np.diff(numbers) > 0).all()
    if not others or re.sub(r"\d\d?$", "", name) in others:
        return False
    # Many a tag lies among Excel's serials, but hardly any among the epoch numbers.
    return form in (None, "Excel serials") or name not in ("ts", "dt")


def _holds_stamps(name: str, cells: list[str], *, first: bool) -> bool:
    """Tell whether a column holds dates, or numbers that can be stamps under a name for times."""
    if not _mostly(cells, is_number):
        return _mostly(cells, is_date)
    named = is_time_name(name) and (first or not vocab.may_be_a_tag(name))
    return named and bool(_form(np.array([_number(cell) for cell in cells])))


def _form(numbers: Floats) -> str | None:
    """Name the form of stamp, such as Excel serials, that the median of some numbers has, if any."""
    return None if np.isnan(numbers).all() else number_form(np.nanmedian(numbers, keepdims=True))


def _twelve_hours(rows: list[list[str]], column: int) -> bool:
    """Tell whether all the hours in a column lie between 1 and 12."""
    found = (re.search(r"(?:^| )(\d\d?)(?::\d\d)+$", row[column]) for row in rows if column < len(row))
    hours = [int(one[1]) for one in found if one]
    return bool(hours) and 1 <= min(hours) <= max(hours) <= 12


def _mostly(cells: list[str], test: Callable[[str], bool]) -> bool:
    """Tell whether most of the first and last few cells pass a test, so that no footer or single bad cell decides."""
    some = cells[:8] + cells[8:][-2:]
    return 2 * sum(map(test, some)) >= len(some) or (test is is_date and is_date(some[0]))


def _advances_like_time(numbers: Floats, form: str, name: str, column: int) -> bool:
    """Tell whether numbers that could be stamps are: they run one way under no name, or evenly in the first column."""
    steps = np.diff(numbers[~np.isnan(numbers)]) * (86_400 if form == "Excel serials" else 1)
    if not len(steps) or abs(np.sign(steps).mean()) < 0.8:
        return False
    even = (np.abs(steps - np.median(steps)) < 1).mean() > 0.9 and round(abs(np.median(steps))) % 30 == 0
    return name in ("", "index") or bool(
        column == 0 and len(steps) > 3 and even and (numbers[0] > 1e8 or abs(steps[0]) < 86_000)
    )


def _all_dates(cells: list[str]) -> bool:
    """Tell whether texts such as 10.03.04 are dates, and not times of day."""
    return all(is_date(cell) and ".00" not in cell for cell in cells[:10])


def _number(cell: str) -> float:
    """Read a cell as a number with either decimal mark, or give NaN."""
    try:
        return float(np.clip(float(cell.replace(",", ".")), -LARGEST, LARGEST))
    except ValueError:
        return np.nan


def sample_and_report(
    time_columns: list[TimeColumn], names: list[str], options: ReadingOptions
) -> tuple[TimeColumn | None, TimeColumn | None]:
    """Choose the time column of the rows and that of a lab's reports. A lone column of report times is both."""

    def called(timing: TimeColumn, name: str | None) -> bool:
        """Tell whether any part of a time column has this name."""
        return any(names[column] == name for column in timing.columns)

    def tells_of_reports(timing: TimeColumn) -> bool:
        """Tell whether a time column is named as one of reports, and the user has not chosen it for the rows."""
        return bool(vocab.REPORTED.search(name_key(timing.name))) and not called(timing, options.time_column)

    def score(timing: TimeColumn) -> tuple[bool, ...]:
        """Rank a time column as that of the rows' own times."""
        name = name_key(timing.name)
        sampled = bool(vocab.SAMPLED.search(name)) and not re.search(_IN_THE_LAB, name)
        ended = bool(vocab.ENDED.search(name))  # an average is known only at the end of its interval
        usual = is_time_name(timing.name) and not timing.dates_only
        return called(timing, options.time_column), not timing.empty, sampled, usual, not timing.dates_only, ended

    real = [timing for timing in time_columns if not timing.counts]
    chosen = [timing for timing in real if called(timing, options.report_column)]
    reports = chosen or list(filter(tells_of_reports, real))
    # A result is known outside the lab only once it is reported or released, which comes after its entry.
    report = max(reports, key=lambda one: (bool(_RELEASED.search(name_key(one.name))), one.column), default=None)
    return max((timing for timing in real if timing not in reports), key=score, default=report), report


def side_by_side_tables(
    time_columns: list[TimeColumn], names: list[str], values: list[int], options: ReadingOptions
) -> list[tuple[TimeColumn | None, TimeColumn | None, list[int]]] | None:
    """Split a table that is several small ones in a row, giving each one's sample time, report time and columns."""
    time_columns = [timing for timing in time_columns if not timing.counts]
    sampled, reported = sample_and_report(time_columns, names, options)
    if sampled is None or not values or (options.time_column in names and names.count(sampled.name) == 1):
        return None

    def rest(timing: TimeColumn) -> str:
        """Give a time column's name without its digits, which number the tables."""
        return re.sub(r"\d", "", name_key(timing.name))

    namesakes = [timing for timing in time_columns if rest(timing) == rest(sampled)]
    others = [timing for timing in time_columns if not reported or rest(timing) != rest(reported)]
    recurs = len(namesakes) > 1 and all(names.count(one.name) > 1 for one in others if one not in namesakes)
    leaders = namesakes if recurs else others
    if len(leaders) < 2:
        return None
    used = sorted([*values, *(column for timing in time_columns for column in timing.columns)])
    gaps = sorted(set(range(used[0], used[-1])) - set(used))
    leading = set(names[: leaders[0].column]) - {""}  # such as a sample's number, which each part has before its time
    trailing = values[0] < leaders[0].column and values[-1] < leaders[-1].column  # each value stands before its time
    starts, parted = [0], True
    for before, timing in pairwise(leaders):
        start = before.column + 1 if trailing else timing.column
        while start - 1 > before.column and names[start - 1] in leading:
            start -= 1
        gap = [at for at in gaps if before.column < at < timing.column]
        starts.append(gap[-1] if gap else start)
        parted &= bool(gap) and not re.search(_IN_THE_LAB + "|analy|test", name_key(timing.name))
    parts = [
        (timing, [at for at in values if start <= at < end], [one for one in time_columns if start <= one.column < end])
        for timing, (start, end) in zip(leaders, pairwise([*starts, len(names)]), strict=True)
    ]
    groups = [(timing, columns) for timing, columns, _ in parts if columns]
    if len(groups) < 2:
        return None

    def is_own(timing: TimeColumn, columns: list[int]) -> bool:
        """Tell whether a time column's name is a general one, or repeats that of the tag beside it."""
        rest = re.sub(r"\d+$", "", vocab.TIME_WORD.sub("", name_key(timing.name)))
        return is_time_name(timing.name) or rest in name_key(names[columns[0]])

    same_width = len({len(columns) for _, columns in groups}) == 1
    alike = same_width and (not any(names[column] for column in values) or len(groups) > 2)
    if not (recurs or parted or alike or all(is_own(*group) for group in groups[1:])):
        return None
    return [(*sample_and_report(own, names, options), columns) for _, columns, own in parts if columns]
