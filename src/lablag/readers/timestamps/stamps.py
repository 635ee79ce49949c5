"""Resolve wall-clock times into true ones: zones, summer time, and midnights that carry the wrong day."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from lablag._utils.arrays import Flags, Ints, Times
from lablag._utils.errors import InputError, choices, name_choices
from lablag.readers.timestamps.dates import BLANK, ParsedStamps, from_index, parse_stamps
from lablag.readers.timestamps.spellings import ANY_ORDER, RowLocator
from lablag.timeline.clock import DAY, HOUR, MINUTE, format_offset, format_time, to_index

_GIVE_A_ZONE = "Write both one way, or give --timezone (such as Europe/Berlin) for the stamps without one."
_CHANGING_MONTHS = (3, 4, 10, 11)  # in which summer time ends, north or south


@dataclass(frozen=True)
class ResolvedTimes:
    """Times whose zone and summer time have been settled, with notes on what was assumed."""

    times: Times  # BLANK where the cell is empty
    zone: str | None
    notes: tuple[str, ...] = ()


def resolve_times(
    parsed: ParsedStamps, wall_times: Times, timezone: str | None, place: RowLocator, *, in_order: bool = True
) -> ResolvedTimes:
    """Resolve the wall-clock times of one tag's rows. Unless the rows are `in_order`, their sequence tells nothing."""
    if parsed.zone or parsed.in_utc:
        return ResolvedTimes(wall_times, timezone or parsed.zone)
    if len(wall_times) == 1 and not timezone:
        return ResolvedTimes(wall_times, None)
    if not in_order:
        return _localized(wall_times, timezone, place, in_order=False) if timezone else ResolvedTimes(wall_times, None)
    pauses = np.diff(wall_times)
    if (pauses > 0).all() and not timezone:
        return ResolvedTimes(wall_times, None)
    turn = -1 if (pauses < 0).sum() > (pauses > 0).sum() else 1
    rows, wall_times = np.arange(len(wall_times))[::turn], wall_times[::turn]

    def turned(row: int) -> str:
        """Name the file and line of a row that is counted from the oldest, for a message."""
        return place(int(rows[row]))

    _check_not_twelve_hours(wall_times, turned)
    notes: tuple[str, ...] = ()
    if len(late := _late_midnights(wall_times)):
        wall_times = wall_times + DAY * np.isin(np.arange(len(wall_times)), late)
        notes = ("midnight rows carry the date of the day that they end, and are moved to the next day.",)
    if not timezone:
        _check_no_repeated_hour(wall_times, turned)
        return ResolvedTimes(wall_times[::turn], None, notes)
    found = _localized(wall_times, timezone, turned, in_order=True)
    return ResolvedTimes(found.times[::turn], timezone, notes + found.notes)


def _late_midnights(wall_times: Times) -> Ints:
    """Find the rows at which time steps back to 00:00, where a day later would run on."""
    pauses = np.diff(wall_times)
    rows = np.flatnonzero((pauses < 0) & (pauses > -DAY) & (wall_times[1:] % DAY == 0)) + 1
    if not len(rows) or (pauses < 0).sum() > 2 * len(rows) or not (pauses > 0).any():
        return rows[:0]
    following = np.append(wall_times, np.iinfo(np.int64).max)[rows + 1]
    runs_on = wall_times[rows] + DAY - wall_times[rows - 1] <= 3 * np.median(pauses[pauses > 0])
    ends_the_day = following > wall_times[rows] + DAY
    return rows[ends_the_day] if (runs_on & ends_the_day).any() else rows[:0]


def _check_not_twelve_hours(wall_times: Times, place: RowLocator) -> None:
    """Refuse times that step back from 12 to 1, as those of a 12-hour clock without AM and PM do."""
    hours, pauses = wall_times % DAY // HOUR, np.diff(wall_times)
    back = (pauses < 0) & (np.diff(wall_times // DAY) == 0) & (hours[:-1] == 12) & (hours[1:] == 1)
    if back.any() and 1 <= hours.min() <= hours.max() <= 12 and (pauses < 0).sum() <= 2 * back.sum():
        raise InputError(
            f"{place(int(back.argmax()) + 1)}: the hour steps back from 12 to 1, as on a clock of 12 hours, but no "
            "stamp says AM or PM. Export the times with these, or with 24 hours."
        )


def _check_no_repeated_hour(wall_times: Times, place: RowLocator) -> None:
    """Refuse times without a zone that repeat an hour on a night when summer time may end."""
    pauses = np.diff(wall_times)
    rows = np.flatnonzero((pauses < 0) & (pauses >= -HOUR)) + 1
    if not len(rows) or (pauses < 0).mean() > 0.2:
        return
    at = to_index(wall_times[rows], None)
    if (changes := np.asarray((at.day_of_week == 6) & (at.hour < 4) & at.month.isin(_CHANGING_MONTHS))).any():
        row = int(rows[changes.argmax()])
        raise InputError(
            f"{place(row)}: time steps back to {format_time(wall_times[row], None)}, and an hour is repeated, as when "
            "summer time ends. Give the plant's --timezone, such as Europe/Berlin.",
            question=f"In {place(row)}, time steps back to {format_time(wall_times[row], None)}, as when summer time "
            "ends. What is the plant's time zone?",
            option="timezone",
        )


def _localized(wall_times: Times, timezone: str, place: RowLocator, *, in_order: bool) -> ResolvedTimes:
    """Convert local times to UTC. A repeated hour is told apart by the rows' order, and a skipped one is refused."""
    index = to_index(wall_times, None)
    both = (index.tz_localize(timezone, ambiguous=np.full(len(index), dst), nonexistent="NaT") for dst in (True, False))
    one, other = (times.to_numpy("datetime64[ns]") for times in both)
    early, late = np.minimum(one, other).view(np.int64), np.maximum(one, other).view(np.int64)
    if (skipped := (early == BLANK) & (wall_times != BLANK)).any():
        row = int(skipped.argmax())
        before = (index[row] - pd.Timedelta(days=2)).tz_localize("UTC").tz_convert(timezone)
        winter = format_offset(pd.Timedelta(before.utcoffset() or 0).value // MINUTE)
        raise InputError(
            f"{place(row)}: the clocks of {timezone} skip {index[row]}, so that time is missing there. If the "
            "stamps stay on winter time all year, give a fixed --timezone such as +01:00.",
            question=f"{place(row)} has the time {index[row]}, which the clocks of {timezone} skip. Which time zone, "
            "or fixed offset from UTC, are the stamps in?",
            answers=choices("timezone", {f"Winter time all year ({winter})": winter}),
            option="timezone",
        )
    twice, notes = np.flatnonzero(early != late), []
    for day in np.unique(wall_times[twice] // DAY):
        rows = twice[wall_times[twice] // DAY == day]
        first = _first_pass(wall_times[rows]) if in_order else np.zeros(len(rows), bool)
        late[rows[first]] = early[rows[first]]
        if not first.any():
            notes.append(
                f"{index[rows[0]]} came twice in {timezone}, and the rows do not show which is meant. "
                "The later is taken, which cannot leak the future."
            )
    return ResolvedTimes(late, timezone, tuple(notes))


def _first_pass(wall_times: Times) -> Flags:
    """Flag the stamps of a repeated hour that came before the clocks went back."""
    pauses = np.diff(wall_times)
    for turns in (np.flatnonzero(pauses < 0), np.flatnonzero(pauses == 0)):
        if len(turns) == 1:
            return np.arange(len(wall_times)) <= turns[0]
    return np.append(pauses == 0, False)  # the rows were sorted by the clock, so each stamp comes twice running


def read_moment(time: str | datetime, timezone: str | None) -> ResolvedTimes:
    """Read one time that the user gives, and refuse it if its date is ambiguous."""

    def place(_row: int) -> str:
        """Name the user's time in a message."""
        return "the time given"

    if isinstance(time, datetime | np.datetime64):
        parsed = from_index(pd.DatetimeIndex([time]), place)
    else:
        parsed = parse_stamps(pa.array([str(time)]), "time", place)
    if ANY_ORDER not in parsed.by_order or parsed.times(ANY_ORDER)[0] == BLANK:
        raise InputError(f"{time!r} is not a time that can be read. Write it year first, as in 2024-01-31 14:30.")
    return resolve_times(parsed, parsed.times(ANY_ORDER), timezone, place)


def check_same_clock(zones: dict[str, str | None], remedy: str = _GIVE_A_ZONE) -> None:
    """Refuse a mix of stamps with a zone and stamps without. `zones` maps the name of each source to its zone."""
    zoned, naive = ([source for source, zone in zones.items() if bool(zone) == has] for has in (True, False))
    if zoned and naive:
        raise InputError(
            f"Mixed time zones: the times of {zoned[0]} have a zone, and those of {naive[0]} have none. {remedy}",
            question=f"The times of {zoned[0]} have a time zone, and those of {naive[0]} have none. Which zone are "
            "those in?",
            answers=name_choices("timezone", [zones[zoned[0]] or "", "UTC"]),
            option="timezone",
        )
