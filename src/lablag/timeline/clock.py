"""Times and durations: nanoseconds inside lablag, pandas and ISO 8601 outside."""

import re
from datetime import timedelta
from functools import lru_cache
from typing import Any

import numpy as np
lazy import pandas as pd

from lablag._utils.arrays import Times

# Any two times in this range differ by less than a 64-bit count of nanoseconds can hold.
FIRST_VALID, END_OF_VALID = np.array(["1900", "2150"], "datetime64[ns]").astype(np.int64).tolist()
LONG_AGO = int(np.datetime64("1890", "ns").astype(np.int64))
LONGEST_DURATION = timedelta(days=3650)
SECOND = 10**9
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
_UNITS = {"d": DAY, "h": HOUR, "min": MINUTE, "s": SECOND}


def parse_duration(value: object) -> pd.Timedelta:
    """Parse a duration such as "90min" or "2h". A bare number other than 0 is refused, since it names no unit."""
    text = str(pd.Timedelta(value) if isinstance(value, timedelta | np.timedelta64) else value).strip()
    if re.fullmatch(r"[-+]?[\d.]+", text) and text.strip("0."):
        raise ValueError(f"{text!r} has no unit. Write, for example, {text}min or {text}h")
    spelled = re.sub(r"(?<=[\d ])[dwHS]\b", lambda unit: unit[0].swapcase(), text)  # as pandas wants these units
    try:
        duration = pd.Timedelta(spelled)
    except ValueError, OverflowError:
        duration = None
    # pandas would read "1,5h" as 15 hours.
    if not isinstance(duration, pd.Timedelta) or "," in text:
        raise ValueError(f"{text!r} is not a duration. Write, for example, 30s, 45min, 1.5h or 2d")
    if not pd.Timedelta(0) <= duration <= LONGEST_DURATION:
        raise ValueError(f"{text!r} must lie between zero and ten years")
    return duration


def unit_for(nanoseconds: float) -> tuple[str, int]:
    """Choose the unit that suits a duration, and give its name and its size in nanoseconds."""
    unit = next((unit for unit, size in _UNITS.items() if nanoseconds >= 2 * size or nanoseconds == size), "s")
    return unit, _UNITS[unit]


def format_duration(nanoseconds: float) -> str:
    """Write a duration in a short form for people, such as "15 min" or "2.5 h"."""
    unit, size = unit_for(nanoseconds)
    return f"{float(f'{nanoseconds / size:.3g}'):g} {unit}"


def format_seconds(seconds: float | None) -> str:
    """Write a delay in seconds for a table: "at once" for zero, and nothing for None."""
    return "" if seconds is None else format_duration(seconds * SECOND) if seconds else "at once"


def to_index(times: Times, zone: str | None) -> pd.DatetimeIndex:
    """Convert nanosecond times to a pandas index in the time zone `zone`."""
    stamps = _one_stamp(zone).repeat(len(times))  # pandas takes far longer to convert numbers than to wrap this
    stamps.view(np.int64)[:] = times
    return pd.DatetimeIndex(stamps, name="time", copy=False)


@lru_cache(maxsize=16)
def _one_stamp(zone: str | None) -> Any:
    """Give an array of one stamp in a time zone, or in none."""
    return pd.DatetimeIndex([0], dtype=pd.DatetimeTZDtype("ns", zone) if zone else "datetime64[ns]").array


def format_index(index: pd.DatetimeIndex) -> list[str]:
    """Write times in ISO 8601, with an offset only if they have a zone, and fractions of a second only if needed."""
    ticks = index.tz_localize(None).as_unit("ns").to_numpy().astype(np.int64)
    texts = format_times(ticks, None)
    if index.tz is None:
        return texts
    minutes = ((ticks - index.tz_convert(None).as_unit("ns").to_numpy().astype(np.int64)) // _UNITS["min"]).tolist()
    offsets = {offset: format_offset(offset) for offset in set(minutes)}
    return [text + offsets[offset] for text, offset in zip(texts, minutes, strict=True)]


def format_times(times: Times, zone: str | None) -> list[str]:
    """Write nanosecond times as `format_index` does, in the time zone `zone`."""
    if zone:
        return format_index(to_index(times, zone))
    unit = next(
        unit for unit, size in (("s", SECOND), ("ms", 10**6), ("us", 10**3), ("ns", 1)) if not (times % size).any()
    )
    return times.astype("datetime64[ns]").astype(f"datetime64[{unit}]").astype(str).tolist()


def format_offset(minutes: int) -> str:
    """Write an offset from UTC, such as "+05:30"."""
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def local_to_utc(local: Times, zone: str) -> Times:
    """Convert wall-clock times in `zone` to UTC.

    A time in an hour that is repeated counts as its first pass, and one in a skipped hour as that hour's end.
    """
    zoned = to_index(local, None).tz_localize(zone, ambiguous=np.ones(len(local), bool), nonexistent="shift_forward")
    return zoned.as_unit("ns").to_numpy("int64")


def format_time(time: int | np.integer, zone: str | None) -> str:
    """Write one nanosecond time in ISO 8601, in the time zone `zone`."""
    return format_times(np.array([time], np.int64), zone)[0]
