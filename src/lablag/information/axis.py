"""Count neighbours along one continuous column, by two binary searches in its sorted values."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numba import uint64

from lablag._utils.arrays import Floats, Ints
from lablag._utils.compiled import kernel

_BATCH = 128  # searches that advance together


class RankInterval(NamedTuple):
    """For each row, the ranks that lie strictly within its radius: from `first` up to `stop`, its own included."""

    first: Ints
    stop: Ints
    size: Ints


@dataclass(frozen=True)
class SortedAxis:
    """One continuous column, with the order that sorts it."""

    values: Floats
    order: Ints

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Sort a column."""
        return cls(np.ascontiguousarray(values), values.argsort())

    def span(self, radii: Floats) -> RankInterval:
        """Find for each row the interval of ranks that lie within its radius."""
        span = np.empty((3, len(radii)), np.uint32)
        _search(self.values, self.order, radii, span)
        return RankInterval(*span)


@kernel
def sign_mask(value: float) -> np.int64:
    """Give all bits set for a negative value and none otherwise, without the branch that a comparison would need."""
    return np.float64(value).view(np.int64) >> 63


@kernel
def _search(values: Floats, order: Ints, radii: Floats, span: Ints) -> None:
    """Fill `span` with each row's interval of ranks, by binary searches outward from its value.

    The searches advance a batch at a time, so that none waits for memory or a branch.

    They compare differences, as the search for the radius did, so the neighbour that set it is never counted.
    """
    count = len(values)
    ordered = np.empty(count + 2)
    ordered[0], ordered[count + 1] = -np.inf, np.inf
    for rank in range(count):
        ordered[rank + 1] = values[uint64(order[rank])]
    reach, low, high = np.empty(_BATCH), np.empty(_BATCH, np.int64), np.empty(_BATCH, np.int64)
    for start in range(0, count, _BATCH):
        size, widest = min(_BATCH, count - start), 0.0
        own = ordered[start + 1 :]
        for at in range(size):
            reach[at], low[at], high[at] = radii[uint64(order[start + at])], start + 1 + at, start + 1 + at
            widest = max(widest, reach[at])
        step = 1
        while (
            own[0] - ordered[max(start + size - 2 * step, 0)] < widest
            or ordered[min(start + 1 + 2 * step, count + 1)] - own[size - 1] < widest
        ):
            step *= 2
        while step:
            for at in range(size):
                below, above = max(low[at] - step, 0), min(high[at] + step, count + 1)
                low[at] -= step & sign_mask(own[at] - ordered[uint64(below)] - reach[at])
                high[at] += step & sign_mask(ordered[uint64(above)] - own[at] - reach[at])
            step //= 2
        for at in range(size):
            row = uint64(order[start + at])
            span[0, row], span[1, row], span[2, row] = low[at] - 1, high[at], high[at] - low[at] + 1
