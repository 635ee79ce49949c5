"""Array types, and the robust statistics that several packages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Flags = NDArray[np.bool_]
type Times = NDArray[np.int64]
"""Nanoseconds since 1970: in UTC if the data has a time zone, otherwise on the plant's own clock."""

AGREEMENT = 0.25
_CENTRAL_80_PERCENT = 2.563  # of a normal distribution, in standard deviations


def quantiles(values: Floats, *shares: float) -> list[float]:
    """Give what `np.quantile` does of all the values, several times sooner: NumPy sorts faster than it selects."""
    return quantiles_of_sorted(np.sort(values, axis=None), *shares)


def quantiles_of_sorted(ordered: Floats, *shares: float) -> list[float]:
    """Give the quantiles of values that are in rising order."""
    found = []
    for share in shares:
        below, part = divmod((len(ordered) - 1) * share, 1)
        low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
        rise = float(high - low)
        found.append(float(low) + rise * part if part < 0.5 else float(high) - rise * (1 - part))
    return [np.nan] * len(shares) if np.isnan(ordered[-1]) else found


def robust_std(values: Floats, *, is_sorted: bool = False) -> float:
    """Estimate a standard deviation from the 10% and 90% quantiles, so that outliers cannot move it. It is never 0."""
    low, high = (quantiles_of_sorted if is_sorted else quantiles)(values, 0.1, 0.9)
    return float((high - low) / _CENTRAL_80_PERCENT or np.std(values) or abs(high) or 1.0)


def evenly(count: int, most: int) -> Ints:
    """Pick up to `most` evenly spaced indices out of `count`, the last included."""
    return np.linspace(count - 1, 0, min(count, most)).round().astype(np.int64)[::-1]


def runs_of(flags: Flags) -> list[slice]:
    """Find each unbroken run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(map(slice, edges[::2], edges[1::2], strict=True))


def held(column: Floats) -> Floats:
    """Replace each missing reading by the last one before it, if there has been one (a zero-order hold)."""
    if not len(missing := np.flatnonzero(np.isnan(column))):
        return column
    filled, gap_starts = column.copy(), np.maximum.accumulate(missing * (np.diff(missing, prepend=-1) > 1))
    filled[missing] = column[(gap_starts - 1).clip(0)]
    return filled


def has_any(values: Flags | Ints) -> bool:
    """Tell whether any flag or whole number is not zero. For the few of a live step, this is quicker than NumPy."""
    return values.tobytes() != bytes(values.nbytes)


def varies(values: Floats) -> bool:
    """Tell whether there are two different values, NaN aside."""
    return bool(np.fmin.reduce(values, initial=np.inf) < np.fmax.reduce(values, initial=-np.inf))


def confirms(earlier: Any, later: Any) -> Any:
    """Tell whether two successive residuals, floats or arrays, are alike enough to be one shift in level."""
    return abs(later - earlier) < AGREEMENT * abs(later)


def nearest_grade(values: Floats, grades: int) -> Ints:
    """Round values to grades counted from 1, with halves rounded up and the ends clipped (VMSTMR paper, Eq. 38)."""
    return np.floor(values.clip(1, grades) + 0.5).astype(np.int64)
