"""Find a table's time columns, and read them."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from lablag.arrays import Times
from lablag.errors import InputError
from lablag.readers.tables import Table
from lablag.timeline.clock import EARLIEST, LATEST, format_offset

# In order of preference, and compared without case, spaces or punctuation.
SAMPLE_NAMES = ("sampletime", "sampled", "sampledat", "time", "timestamp", "datetime")
REPORT_NAMES = ("reporttime", "reported", "reportedat", "reportdate", "resulttime", "reportedtime", "report")
_GIVE_A_ZONE = "Write both one way, or give --timezone (such as Europe/Berlin) for the stamps without one."
BLANK = np.iinfo(np.int64).min
_DATE = r"\s*\d{4}\D\d\d?\D\d"
_TIME_OF_DAY = r"\s*(?:0?[1-9]|[12]\d):\d\d"  # after one in the morning, so not a date's own midnight
_OFFSET = r"\d:\d\d(?::\d\d(?:\.\d+)?)?\s*(Z|[+-]\d\d(?::?\d\d)?)$"


@dataclass(frozen=True)
class Stamps:
    times: Times  # BLANK where the cell is empty
    zone: str | None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def looks_like_time(name: str) -> bool:
    return _plain(name) in (*SAMPLE_NAMES, *REPORT_NAMES, "date")


def named(table: Table, usual_names: tuple[str, ...]) -> str | None:
    columns = {_plain(name): name for name in table.frame.columns[::-1]}
    return next((columns[name] for name in usual_names if name in columns), None)


def time_column(table: Table, chosen: str | None) -> str:
    """The column that the user chose if this table has it, else one with a usual name, else the first with dates."""
    if chosen and chosen in table.frame:
        return chosen
    if name := named(table, SAMPLE_NAMES):
        return name
    head = table.frame.head(50).drop(columns=named(table, REPORT_NAMES) or [])
    texts = {str(name): cells.astype("string") for name, cells in head.items() if not is_numeric_dtype(cells)}
    dated = [name for name, text in texts.items() if text.str.match(_DATE).any()]
    timed = [name for name, text in texts.items() if text.str.match(rf"({_DATE}\d?\D)?{_TIME_OF_DAY}").any()]
    if dated and timed and dated[0] not in timed:
        raise InputError(
            f"{table.source}: {dated[0]!r} holds only dates, and {timed[0]!r} holds times of day. Put both in one "
            "column, or name the one to use with --time-column."
        )
    return dated[0] if dated else table.names[0]


def read_stamps(table: Table, name: str, timezone: str | None, *, blanks: bool = False) -> Stamps:
    """`timezone` is the zone of stamps that have none, and the zone in which times are then shown."""
    column = table.column(name, "the times")
    if not blanks and column.isna().any():
        raise InputError(f"{table.place(int(column.isna().argmax()))}: {name!r} is empty. Give the row its time.")
    if column.isna().all():
        return Stamps(np.full(len(column), BLANK), timezone)
    index = pd.DatetimeIndex(column) if is_datetime64_any_dtype(column) else _parse(table, name)
    wall = index.tz_localize(None)
    if (outside := (wall < EARLIEST) | (wall >= LATEST)).any():
        row = int(outside.argmax())
        raise InputError(f"{table.place(row)}: {wall[row]} is not between 1900 and 2150. Correct the stamp.")
    if index.tz is None and timezone:
        index = _localize(index, timezone, table)
    times = (index if index.tz is None else index.tz_convert(None)).as_unit("ns").to_numpy().astype(np.int64)
    return Stamps(times, timezone or _zone_name(index))


def _parse(table: Table, name: str) -> pd.DatetimeIndex:
    text = table.frame[name].astype("string").str.strip()
    try:
        index = pd.DatetimeIndex(pd.to_datetime(text, format="ISO8601", errors="coerce"))
    except ValueError:  # offsets differ, as they do either side of a change to summer time
        index = pd.DatetimeIndex(pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True))
    # pandas would take a row number such as 2001 for a year.
    is_date = text.str.match(r"\d{4}\D?\d\d?\D?\d").fillna(False).to_numpy(bool)
    if (unread := (index.isna() | ~is_date) & text.notna().to_numpy()).any():
        row = int(unread.argmax())
        raise InputError(
            f"{table.place(row)}: {text.iloc[row][:40]!r} in column {name!r} is not a time that can be read. "
            "Write times year first, as in 2024-01-31 14:30, or name the right column with --time-column."
        )
    if index.tz is not None and (naive := (text.str.extract(_OFFSET)[0].isna() & text.notna()).to_numpy()).any():
        row = int(naive.argmax() if naive.mean() <= 0.5 else naive.argmin())
        raise InputError(
            f"{table.place(row)}: mixed time zones. Some stamps in {name!r} have an offset and some have none, and "
            f"{text.iloc[row]!r} is the first that differs. Write them all one way."
        )
    return index


def _localize(index: pd.DatetimeIndex, timezone: str, table: Table) -> pd.DatetimeIndex:
    try:
        return index.tz_localize(timezone, ambiguous="infer")
    except ValueError as error:
        row = int(
            np.argmax(
                np.asarray(index.tz_localize(timezone, ambiguous="NaT", nonexistent="NaT").isna()) != index.isna()
            )
        )
        raise InputError(
            f"{table.place(row)}: the clocks of {timezone} change around {index[row]}, so that time is missing or "
            "comes twice. Write the stamps with their offsets, or give a fixed --timezone such as +01:00."
        ) from error


def _zone_name(index: pd.DatetimeIndex) -> str | None:
    if index.tz is None:
        return None
    offset = index.tz.utcoffset(None)
    by_name = getattr(index.tz, "key", None) or getattr(index.tz, "zone", None)
    return by_name or (format_offset(int(offset.total_seconds() // 60)) if offset else "UTC")


def check_same_clock(zones: dict[str, str | None], remedy: str = _GIVE_A_ZONE) -> None:
    """Stamps with a zone cannot be compared with stamps without one. `zones` maps a description to its zone."""
    zoned, naive = ([source for source, zone in zones.items() if bool(zone) == has] for has in (True, False))
    if zoned and naive:
        raise InputError(
            f"Mixed time zones: the times of {zoned[0]} have a zone, and those of {naive[0]} have none. {remedy}"
        )
