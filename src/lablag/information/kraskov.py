"""Estimate I(X; Y | Z) from nearest neighbours for any mix of types, doing the work on Y and Z only once.

Each row gets the radius that holds k neighbours in the joint space, where rows of different classes are infinitely
far apart. With n the rows within that radius in a smaller space, the estimate is the mean of

    psi(k) - psi(n_xz) - psi(n_yz) + psi(n_z).

That is Kraskov's estimator (Eq. 9) for two continuous variables and Ross's (Eq. 10) if one is discrete. With a
condition it is Eq. 12 or 13, with all terms at one radius so that their biases cancel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag._utils.compiled import kernel
from lablag.information.axis import RankInterval, SortedAxis
from lablag.information.counting import count_within
from lablag.information.nearest import CellIndex
from lablag.information.ties import standard_axis
from lablag.information.variables import Variable, joint_classes

_X, _Y, _GIVEN = range(3)


@lru_cache(maxsize=4)
def digamma_table(count: int) -> Floats:
    """Tabulate the digamma function psi(n) for n up to `count`, with a placeholder for 0."""
    return np.concatenate([[0.0, 0.0], 1 / np.arange(1.0, count)]).cumsum() - np.euler_gamma


@lru_cache(maxsize=4)
def _single_class_sizes(rows: int) -> Ints:
    """Give each row's class size where all rows are of one class."""
    return np.full(rows, rows, np.uint32)


def _strata(classes: Ints) -> list[Ints]:
    """List the rows of each class that has more than one."""
    order = np.argsort(classes, kind="stable")
    return [rows for rows in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1) if len(rows) > 1]


@dataclass(frozen=True)
class JointSpace:
    """A space of continuous axes and one class for each row, in which neighbours are sought and counted."""

    axes: tuple[SortedAxis, ...]
    classes: Ints | None
    rows: int

    @classmethod
    def of(cls, variable: Variable, role: int) -> JointSpace:
        """Make a variable's space, without its constant columns. Each `role` breaks ties with other noise."""
        axes = (standard_axis(column, 3 * place + role) for place, column in enumerate(variable.numbers))
        classes = variable.classes if variable.classes is not None and np.ptp(variable.classes) else None
        return cls(tuple(axis for axis in axes if axis is not None), classes, len(variable))

    def __add__(self, other: JointSpace) -> JointSpace:
        """Give the product of two spaces."""
        return JointSpace(self.axes + other.axes, joint_classes(self.classes, other.classes), self.rows)

    @property
    def is_constant(self) -> bool:
        return not self.axes and self.classes is None

    def class_sizes(self) -> Ints:
        """Give for each row the number of rows in its class."""
        if self.classes is None:
            return _single_class_sizes(self.rows)
        return np.bincount(self.classes).astype(np.uint32)[self.classes]

    def _axes_of_rows(self, rows: Ints) -> Sequence[SortedAxis]:
        """Give the axes cut down to some rows."""
        return [SortedAxis.of(axis.values[rows]) for axis in self.axes]

    def radii(self, k: int) -> Floats:
        """Give each row's distance to its k-th nearest neighbour of the same class.

        A class of k rows or fewer uses its farthest, and a class of one has a radius of 0.
        """

        def search(axes: Sequence[SortedAxis], count: int) -> Floats:
            """Give the radii within one class of `count` rows."""
            return CellIndex.of(axes[1:], count, min(k, count - 1)).radii(axes[0], min(k, count - 1))

        if self.classes is None:
            return search(self.axes, self.rows)
        radii = np.zeros(self.rows)
        for rows in _strata(self.classes):
            radii[rows] = search(self._axes_of_rows(rows), len(rows))
        return radii

    def counts(self, radii: Floats, spans: dict[int, RankInterval]) -> Ints:
        """Count the rows of the same class within each row's radius, itself included.

        `spans` keeps each axis's search for the other spaces that have that axis.
        """
        if not self.axes:
            return self.class_sizes()
        if self.classes is None:
            spans |= {id(axis): axis.span(radii) for axis in self.axes if id(axis) not in spans}
            return count_within(self.axes, [spans[id(axis)] for axis in self.axes])
        counts = np.ones(self.rows, np.uint32)
        for rows in _strata(self.classes):
            axes = self._axes_of_rows(rows)
            counts[rows] = count_within(axes, [axis.span(radii[rows]) for axis in axes])
        return counts


class KraskovEstimator:
    """An estimator of I(X; Y | Z) for one Y and Z with no missing rows, and any number of X."""

    def __init__(self, y: Variable, given: Variable, k: int) -> None:
        self._k, self._possible = k, len(y) > k
        if self._possible:
            own, self._given = JointSpace.of(y, _Y), JointSpace.of(given, _GIVEN)
            self._both, self._possible = own + self._given, not own.is_constant
            self._cells = CellIndex.of(self._both.axes, len(y), k) if self._both.classes is None else None

    def information(self, x: Variable) -> float:
        """Estimate I(X; Y | Z), in nats. It is below zero about half the time when the truth is zero."""
        if not self._possible or (own := JointSpace.of(x, _X)).is_constant:
            return 0.0
        joint, smaller = own + self._both, ((own + self._given, -1), (self._both, -1), (self._given, 1))
        if not joint.axes:  # Eq. 3
            return float(sum(sign * np.log(space.class_sizes()).mean() for space, sign in ((joint, 1), *smaller)))
        if self._cells and len(own.axes) == 1 and own.classes is None:
            radii = self._cells.radii(own.axes[0], self._k)
        else:
            radii = joint.radii(self._k)
        spans: dict[int, RankInterval] = {}
        counts = (space.counts(radii, spans) for space, _ in smaller)
        return _mean_of_terms(digamma_table(len(x)), self._k, joint.class_sizes(), *counts)


@kernel
def _mean_of_terms(psi: Floats, k: int, class_sizes: Ints, xz: Ints, yz: Ints, z: Ints) -> float:
    """Average psi(k) - psi(n_xz) - psi(n_yz) + psi(n_z) over the rows that are not alone in their class."""
    total, rows = 0.0, 0
    for row in range(len(class_sizes)):
        if class_sizes[row] > 1:
            total += psi[min(k, class_sizes[row] - 1)] - psi[xz[row]] - psi[yz[row]] + psi[z[row]]
            rows += 1
    return total / max(rows, 1)
