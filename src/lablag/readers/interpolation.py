"""Detect readings that a historian interpolated along straight lines between the values that it stored.

Each lies partly on a value that came later, so it leaks the future.
"""

from collections.abc import Iterator

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times, runs_of
from lablag._utils.errors import InputError, choices
from lablag.timeline.clock import MINUTE

_FEWEST_ROWS = 24
_MOST_ROWS = 3000  # at each stride
_STRIDES = (1, 2, 4, 8, 16, 32, 64)
_CLEAR_RISE, _SHARP_CORNER = 8, 3  # in units of the last digit
_ROUGH, _BY_CHANCE = 5, 0.01  # in units of the last digit; false finds in a whole series
_LONG_WINDOW = 9  # readings
_QUICKEST_LAB = 12 * MINUTE  # from one result to the next


def last_digit(values: Floats) -> float:
    """Find the size of the last digit to which values are written.

    Historians interpolate in single precision, so it is never finer than that.
    """
    size = float(np.abs(values).max())
    finest = max(2.5e-7 * size, 1e-300)
    for decimals in range(9):
        unit = 10.0**-decimals
        if unit <= finest or np.abs(values / unit - np.round(values / unit)).max() * unit <= finest / 2:
            return max(unit, finest)
    return finest


def at_corners(times: Times, values: Floats) -> Flags:
    """Flag each reading but the first and last at which the series bends by more than rounding explains."""
    return _off_the_line(times, values) > 2 * last_digit(values)


def flat_or_straight(times: Times, values: Floats) -> Flags:
    """Flag the readings that repeat the one before, or lie on the line between their neighbours to within rounding."""
    flags = np.zeros(len(values), bool)
    if len(values) > 2:
        flags[1:-1] = _off_the_line(times, values) <= 1.01 * last_digit(values)
        flags[1:] |= values[1:] == values[:-1]
    return flags


def interpolated_stretches(times: Times, values: Floats) -> Flags:
    """Flag the values that lie along a straight line where the series is too rough to do so by chance."""
    filled = np.zeros(len(values), bool)
    if len(values) < _FEWEST_ROWS:
        return filled
    unit = last_digit(values)
    bends = _off_the_line(times, values) / unit
    bent = np.flatnonzero(bends > 1.01)
    usual_roughness = np.median(bends[bent]) if len(bent) else 0
    for run in runs_of(bends <= 1.01):
        if (count := run.stop - run.start) < 2:
            continue
        near, ends = int(np.searchsorted(bent, run.start)), [run.start, run.stop + 1]
        roughness = np.median(bends[bent[max(near - 5, 0) : near + 5]]) if len(bent) else 0
        inside = slice(run.start + 1, run.stop + 1)
        line = np.interp(times[inside] - times[ends[0]], times[ends] - times[ends[0]], values[ends])
        sloping = np.ptp(values[ends]) >= _CLEAR_RISE * unit and np.abs(values[inside] - line).max() <= 1.5 * unit
        if count >= _FEWEST_ROWS and usual_roughness >= _ROUGH:
            # Rounding hides gentle corners, so this may be several lines, with only other such corners near them.
            sloping, roughness = np.ptp(values[inside]) >= _CLEAR_RISE * unit, usual_roughness
        # Each value of so rough a series falls on the line with a chance of about one in `roughness`.
        if sloping and roughness >= _ROUGH and count * np.log(roughness) > np.log(len(values) / _BY_CHANCE):
            filled[inside] = True
    return filled


def _off_the_line(times: Times, values: Floats) -> Floats:
    """Give the distance of each reading but the first and last from the line between its neighbours."""
    return np.abs(_above_the_line(times, values))


def _above_the_line(times: Times, values: Floats) -> Floats:
    """Give the signed height of each reading but the first and last above the line between its neighbours."""
    share = (times[1:-1] - times[:-2]) / np.maximum(times[2:] - times[:-2], 1)
    return values[1:-1] - values[:-2] - share * (values[2:] - values[:-2])


def is_interpolated(times: Times, values: Floats, *, lab: bool = False) -> bool:
    """Tell whether most movement is along straight lines that meet in sharp corners, which a smooth signal lacks.

    For `lab` results long straight lines are enough, even if rounding blunts the corners.
    """
    if not lab:  # the middle will do, and there may be hundreds of tags
        middle = slice(max(0, len(values) // 2 - 8 * _MOST_ROWS), len(values) // 2 + 8 * _MOST_ROWS)
        times, values = times[middle], values[middle]
    if (absent := np.isnan(values)).any():
        times, values = times[~absent], values[~absent]
    if len(values) < _FEWEST_ROWS:
        return False
    unit = last_digit(values[:: len(values) // _MOST_ROWS + 1].astype(float))
    for some_times, some in _thinned(times, values):
        bends, rises = _off_the_line(some_times, some) / unit, (some[2:] - some[:-2]) / unit
        straight, moving = bends <= 1.01, np.abs(rises) >= _CLEAR_RISE
        lines = straight & moving
        if lines.sum() >= max(0.4 * moving.sum(), 0.1 * len(some), 10) and _many_slopes(rises[lines]):
            corners = bends[~straight]
            if len(corners) >= 3 and np.median(corners) >= _SHARP_CORNER:
                return not _curves(times, values, unit)
        if lab and _long_lines(some_times, some / unit):
            return not _curves(times, values, unit)
        if straight.mean() < 0.3:  # noise, which no longer stride will straighten
            break
    return False


def _thinned(times: Times, values: Floats) -> Iterator[tuple[Times, Floats]]:
    """Yield the start of a series at ever longer strides, for as long as enough readings remain."""
    for stride in _STRIDES:
        if len(some := values[::stride][:_MOST_ROWS]) >= _FEWEST_ROWS:
            yield times[::stride][:_MOST_ROWS], some.astype(float)


def _curves(times: Times, values: Floats, unit: float) -> bool:
    """Tell whether a series is a smooth curve that only looks straight through rounding.

    The bends of a curve come in runs, and a corner stands alone.
    """
    for some_times, some in _thinned(times, values):
        bends = _above_the_line(some_times, some) / unit
        if (clear := np.abs(bends[1:-1]) >= _SHARP_CORNER).mean() >= 0.05:
            side = np.sign(bends[1:-1])
            return bool(((side * bends[:-2] > 1.01) & (side * bends[2:] > 1.01))[clear].mean() > 0.6)
    return False


def _many_slopes(rises: Floats) -> bool:
    """Tell whether straight lines rise and fall at varied slopes, unlike those of a counter, a ramp or a saw tooth."""
    return bool(0.1 < (rises > 0).mean() < 0.9 and len(np.unique(np.round(np.abs(rises) / 2))) >= 3)


def _long_lines(times: Times, digits: Floats) -> bool:
    """Tell whether most moving windows of a series, given in units of its last digit, are straight throughout."""
    clock, windows = (np.lib.stride_tricks.sliding_window_view(one, _LONG_WINDOW) for one in (times, digits))
    rises = windows[:, -1] - windows[:, 0]
    shares = (clock - clock[:, :1]) / np.maximum(clock[:, -1:] - clock[:, :1], 1)
    straight = np.abs(windows - windows[:, :1] - shares * rises[:, None]).max(axis=1) <= 1.01
    moving = np.abs(rises) >= 3.99
    lines = straight & moving
    return bool(lines.sum() >= max(0.5 * moving.sum(), 0.2 * len(rises), 10) and _many_slopes(rises[lines]))


def check_results(name: str, times: Times, values: Floats, source: str) -> bool:
    """Refuse lab values that are interpolated throughout, or tell whether they are so over only minutes at a time.

    A series with a measured part passes, and a fit leaves its `interpolated_stretches` out.
    """
    if not is_interpolated(times, values, lab=True):
        return False
    times, values = times[~np.isnan(values)], values[~np.isnan(values)].astype(float)
    bent = at_corners(times, values)
    if (bent[:-2] & bent[1:-1] & bent[2:]).sum() >= max(_FEWEST_ROWS, 0.1 * len(values)):
        return False
    if np.ptp(times) < _QUICKEST_LAB * (np.diff(bent.astype(int)) > 0).sum():
        return True
    raise InputError(
        f"{source}: the values of {name!r} lie on straight lines, so they were interpolated between results, and "
        "each leaks the next one. Export the results as they were recorded, and give them with --lab. If each "
        "value was really measured, name it with --not-interpolated.",
        question=f"In {source}, the values of {name!r} lie on straight lines, as if they were interpolated between "
        "results, and then they must be exported again as they were recorded. Was each one really measured?",
        answers=choices("not_interpolated", {"Yes, each value was measured": [name]}),
    )
