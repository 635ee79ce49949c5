"""One continuous column, sorted, so that counting its neighbours is two searches."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numba import uint64

from lablag._utils.arrays import Floats, Ints
from lablag._utils.compiled import kernel

_BATCH = 128  # searches that advance together


class Span(NamedTuple):
    """For each row, the ranks that lie strictly within its radius: from `first` up to `stop`, its own included."""

    first: Ints
    stop: Ints
    size: Ints


@dataclass(frozen=True)
class Axis:
    values: Floats
    order: Ints

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(np.ascontiguousarray(values), values.argsort())

    def span(self, radii: Floats) -> Span:
        span = np.empty((3, len(radii)), np.uint32)
        _search(self.values, self.order, radii, span)
        return Span(*span)


@kernel
def negative(value: float) -> np.int64:
    """All bits set if it is, else none. The compiler would turn a comparison into a branch, and mispredict it."""
    return np.float64(value).view(np.int64) >> 63


@kernel
def _search(values: Floats, order: Ints, radii: Floats, span: Ints) -> None:
    """Binary searches outward from each value, a batch at a time so that none waits for memory or a branch.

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
                low[at] -= step & negative(own[at] - ordered[uint64(below)] - reach[at])
                high[at] += step & negative(ordered[uint64(above)] - own[at] - reach[at])
            step //= 2
        for at in range(size):
            row = uint64(order[start + at])
            span[0, row], span[1, row], span[2, row] = low[at] - 1, high[at], high[at] - low[at] + 1
