"""Find the distance from each row to its k-th nearest neighbour, in the maximum norm.

The axes that many searches share are cut into cells once. Each search then only orders the cells' rows along its
own axis, and sweeps outward along it in the few cells that can hold a nearer neighbour.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import uint64

from lablag._utils.arrays import Floats, Ints
from lablag._utils.compiled import kernel
from lablag.information.axis import SortedAxis, sign_mask

_MOST_CELLS = 2048
_CELL_WIDTH = 1.5  # in usual diameters of a neighbourhood


@dataclass(frozen=True)
class CellIndex:
    """An index for neighbour searches, which cuts the rows into cells of equal size along the shared axes."""

    points: Floats  # (rows, axes), with at least two axes
    cell: Ints  # of each row
    starts: Ints  # of each cell, in a layout with one spare slot at either end of each
    boxes: Floats  # (cells, 2, axes): lowest and highest corner
    nearest: Ints  # (cells, cells): for each, all of them by distance, itself first
    distances: Floats  # in that order

    @classmethod
    def of(cls, axes: Sequence[SortedAxis], count: int, k: int) -> Self:
        """Cut `count` rows into cells a little wider than a neighbourhood of k rows."""
        points, cell = np.zeros((count, max(len(axes), 2))), np.zeros(count, np.int16)
        wanted = min(((count / k) ** (1 / (len(axes) + 1)) / _CELL_WIDTH) ** len(axes), _MOST_CELLS)
        order: Ints = np.arange(count)
        cells = 1
        for place, axis in enumerate(axes):
            points[:, place] = axis.values
            cells *= max(int((wanted / cells) ** (1 / (len(axes) - place)) + 0.3), 1)
            order = axis.order[np.argsort(cell[axis.order], kind="stable")]
            cell[order] = np.arange(count) * cells // count
        starts = -(-np.arange(cells + 1) * count // cells)
        low, high = (extreme.reduceat(points[order], starts[:-1]) for extreme in (np.minimum, np.maximum))
        apart = np.zeros((cells, cells))
        for lows, highs in zip(low.T, high.T, strict=True):
            np.maximum(apart, lows[:, None] - highs, out=apart)
        apart = np.maximum(apart, apart.T) - np.eye(cells)
        nearest = apart.argsort(axis=1)
        padded = starts + 2 * np.arange(cells + 1)
        return cls(points, cell, padded, np.stack([low, high], 1), nearest, np.take_along_axis(apart, nearest, 1))

    def radii(self, axis: SortedAxis, k: int) -> Floats:
        """Give each row's distance to its k-th nearest neighbour, in the space of these axes and one more.

        There must be more than k rows.
        """
        slots = self.starts[-1]
        laid, rows = np.zeros((slots, 1 + self.points.shape[1])), np.empty(slots, np.int64)
        _lay_out(axis.values, axis.order, self.points, self.cell, self.starts, laid, rows)
        radii = np.empty(len(self.cell))
        _sweep(laid, rows, self.starts, self.boxes, self.nearest, self.distances, k, radii)
        return radii


@kernel
def _lay_out(values: Floats, order: Ints, points: Floats, cell: Ints, starts: Ints, laid: Floats, rows: Ints) -> None:
    """Lay each cell's rows out in the order of `values`, between two infinite ends that stop a sweep."""
    last = starts.copy()
    for own in range(len(starts) - 1):
        laid[starts[own], 0], laid[starts[own + 1] - 1, 0] = -np.inf, np.inf
    for rank in range(len(order)):
        row = uint64(order[rank])
        last[uint64(cell[row])] += 1
        slot = uint64(last[uint64(cell[row])])
        rows[slot], laid[slot, 0], laid[slot, 1], laid[slot, 2] = row, values[row], points[row, 0], points[row, 1]
        for axis in range(2, points.shape[1]):
            laid[slot, axis + 1] = points[row, axis]


@kernel
def _sweep(
    laid: Floats, rows: Ints, starts: Ints, boxes: Floats, nearest: Ints, distances: Floats, k: int, radii: Floats
) -> None:
    """Fill `radii` by sweeping outward from each row, through its own cell and then those near enough to matter."""
    # Each row's k least distances so far, largest first, and then zeros. The first three are kept in registers,
    # as are the first three axes, so the loops over any others cost nothing in the usual case.
    room, axes, one = starts[1] + 1, laid.shape[1], uint64(1)
    least, waiting, places = np.empty((room, max(k, 3) + 1)), np.empty(room, np.uint64), np.empty(room, np.uint64)
    for own in range(len(starts) - 1):
        first, size = starts[own] + 1, starts[own + 1] - starts[own] - 2
        queries = laid[first:]
        for at in range(size):
            for place in range(least.shape[1]):
                least[at, place] = np.inf if place < k else 0.0
        widest = np.inf
        for turn in range(len(starts) - 1):
            if distances[own, turn] >= widest:
                break
            other = nearest[own, turn]
            low_y, high_y = boxes[other, 0, 0], boxes[other, 1, 0]
            low_z, high_z = boxes[other, 0, 1], boxes[other, 1, 1]
            count, widest = 0, 0.0
            for at in range(size):
                y, z = queries[at, 1], queries[at, 2]
                gap = max(max(low_y - y, y - high_y), max(low_z - z, z - high_z))
                for axis in range(3, axes):
                    value = queries[at, axis]
                    gap = max(gap, max(boxes[other, 0, axis - 1] - value, value - boxes[other, 1, axis - 1]))
                waiting[uint64(count)] = at
                count += gap < least[at, 0]
                widest = max(widest, least[at, 0])
            for job in range(count):
                places[job] = starts[other] if turn else first + job
            left = starts[other + 1] - starts[other] if turn and count else 0
            while left > 1:
                half = uint64(left // 2)
                for job in range(count):
                    places[job] += half & uint64(sign_mask(laid[places[job] + half, 0] - queries[waiting[job], 0]))
                left -= left // 2
            for job in range(count):
                query = waiting[job]
                x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
                radius, second, third = least[query, 0], least[query, 1], least[query, 2]
                below, above = places[job] - uint64(turn == 0), places[job] + one
                while True:
                    down, up = x - laid[below, 0], laid[above, 0] - x
                    if min(down, up) >= radius:
                        break
                    for slot, along in ((below, down), (above, up)):
                        distance = max(along, max(abs(laid[slot, 1] - y), abs(laid[slot, 2] - z)))
                        for axis in range(3, axes):
                            distance = max(distance, abs(laid[slot, axis] - queries[query, axis]))
                        radius, second = min(radius, max(second, distance)), min(second, max(third, distance))
                        third = min(third, max(least[query, 3], distance))
                        for place in range(3, k):
                            least[query, place] = min(least[query, place], max(least[query, place + 1], distance))
                    # An end is met again, at an infinite distance, until the other side is done.
                    below -= uint64(down < np.inf)
                    above += uint64(up < np.inf)
                least[query, 0], least[query, 1], least[query, 2] = radius, second, third
        for at in range(size):
            radii[uint64(rows[first + at])] = least[at, 0]
