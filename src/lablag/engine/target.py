"""A target's internal scale, and the rhythm and errors of its lab."""

from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.storage.stored import Stored

_MOMENTS = 12
_BEYOND = 100.0 ** np.arange(1, 20)  # pieces of a table
_DELTA = 0.01  # on the internal scale


@cache
def normal_multiple(coverage: float) -> float:
    """Give the half-width, in standard deviations, of a normal interval with this coverage."""
    return NormalDist().inv_cdf((1 + coverage) / 2)


@dataclass(frozen=True)
class Transform(Stored, type_id="target-transform"):
    """A rising function of a target, such as its logarithm or a blending index. It is straight beyond its table."""

    text: str
    values: Floats
    transformed: Floats

    def forward(self, values: Floats) -> Floats:
        """Transform values in the target's units."""
        return np.interp(values, self._table[0], self._table[1])

    def backward(self, transformed: Floats) -> Floats:
        """Put transformed values back in the target's units."""
        return np.interp(transformed, self._table[1], self._table[0])

    @cached_property
    def _table(self) -> tuple[Floats, ...]:
        """Both columns, with their first and last pieces continued in strides that keep the precision."""
        return tuple(
            np.concatenate([one[0] - (one[1] - one[0]) * _BEYOND[::-1], one, one[-1] + (one[-1] - one[-2]) * _BEYOND])
            for one in (self.values, self.transformed)
        )


@dataclass(frozen=True)
class Target(Stored, type_id="target"):
    """A quality to estimate: its internal scale, its limits, and how often and how late its lab reports."""

    name: str
    centre: float  # after any transform
    scale: float
    limits: tuple[float, float]
    coverage: float
    sample_window: int
    interval: int  # the usual time between samples
    delay: int  # from sample to report, for all but the slowest few
    overdue_after: int  # the age at which the newest result is too old to be normal
    grades: tuple[str, ...] = ()  # if it is graded; its values are then their places, from 1
    link: Transform | None = None
    sample_time_error: int = 0  # how long before its stamp a sample may have been drawn
    lab_error: float = 0.0  # the standard deviation of a result about the true value, or 0 if that is unknown
    own_error: float = 0.0  # the sensor's RMSE about the true value, if that is known

    @property
    def sample_span(self) -> int:
        """The time before its stamp that a sample may describe."""
        return self.sample_window + self.sample_time_error

    def moments_in(self, sampled: Times) -> Times:
        """Give moments (samples, moments) that are spread evenly over the time that each sample may describe."""
        count = _MOMENTS if self.sample_span else 1
        return sampled[:, None] - self.sample_span * (2 * np.arange(count) + 1) // (2 * count)

    def transform(self, values: Floats) -> Floats:
        """Put values in the target's units on the internal scale."""
        return ((self.link.forward(values) if self.link else values) - self.centre) / self.scale

    def inverse_transform(self, values: Floats) -> Floats:
        """Put values on the internal scale back in the target's units."""
        values = values * self.scale + self.centre
        return self.link.backward(values) if self.link else values

    def slope(self, values: Floats) -> Floats:
        """Give how many of the target's units one internal unit is, at these internal values."""
        if not self.link:
            return np.full(np.shape(values), self.scale)
        return (self.inverse_transform(values + _DELTA) - self.inverse_transform(values - _DELTA)) / (2 * _DELTA)

    @property
    def unit(self) -> float:
        """How many of the target's units one internal unit is, at its usual level."""
        return float(self.slope(np.zeros(1))[0])

    def true_interval(self, estimate: Floats, bounds: Floats) -> Floats:
        """Narrow the `bounds` (2, steps) for a lab result to those for the true value, by the lab's error."""
        sides, own_share = bounds - estimate, self.own_error / np.hypot(self.own_error, self.lab_error)
        # A width that is narrow by luck would leave nothing, so the sensor keeps at least its usual share.
        left = np.maximum(sides**2 - (normal_multiple(self.coverage) * self.lab_error) ** 2, (own_share * sides) ** 2)
        return estimate + np.sign(sides) * np.sqrt(left)

    def shown(self, values: Floats) -> Floats:
        """Give internal values as the user sees them: in the target's units, and within its limits."""
        shown, (low, high) = self.inverse_transform(values), self.limits
        return shown if high == np.inf and low == -np.inf else np.minimum(np.maximum(shown, low), high)

    @cached_property
    def landmarks(self) -> Floats:
        """Its limits, zero, and a value just below zero, on the internal scale. A graded target has none."""
        return np.empty(0) if self.grades else self.transform(np.array([*self.limits, 0, -1e-9 * self.scale]))
