"""Array types, and the robust statistics that several packages share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Times: TypeAlias = NDArray[np.int64]
"""Nanoseconds since 1970: in UTC if the data has a time zone, otherwise on the plant's own clock."""

_AGREEMENT = 0.25
_CENTRAL_80_PERCENT = 2.563  # of a normal distribution, in standard deviations


def robust_std(values: Floats) -> float:
    """A standard deviation that up to 10% of wild values on each side cannot move. It is never zero."""
    low, high = np.quantile(values, [0.1, 0.9])
    return float((high - low) / _CENTRAL_80_PERCENT or np.std(values) or abs(high) or 1.0)


def evenly(count: int, most: int) -> Ints:
    """Up to `most` positions, evenly spaced over `count`, the last included."""
    return np.linspace(count - 1, 0, min(count, most)).round().astype(np.int64)[::-1]


def runs_of(flags: Flags) -> list[slice]:
    """Each unbroken run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(map(slice, edges[::2], edges[1::2]))


def varies(values: Floats) -> bool:
    """Whether there are two different values, NaN aside."""
    return bool(np.fmin.reduce(values, initial=np.inf) < np.fmax.reduce(values, initial=-np.inf))


def confirms(earlier: Any, later: Any) -> Any:
    """Whether two errors in a row are alike enough to be one shift in level. Floats or arrays."""
    return abs(later - earlier) < _AGREEMENT * abs(later)


def nearest_grade(values: Floats, grades: int) -> Ints:
    """The VMSTMR paper's Eq. 38, for grades counted from 1: a half rounds up, and the ends take all beyond them."""
    return np.floor(values.clip(1, grades) + 0.5).astype(np.int64)
