"""What a selection is made from: tags on evenly spaced steps, and a target at some of those steps."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.signal import lfilter

from lablag._utils.arrays import Floats, Ints, evenly

MOST_SAMPLES = 6000
_MOST_RANKED = 20_000  # values that a quantile is taken from
POWERS = 6
SLOW_SHARE = 0.15  # of a tag's allowance for false alarms, for each slow response that is tried
SHARE_FOR_LAGS = 5  # by default, the longest lag is at most this part of the record


class Input(NamedTuple):
    """A tag as the target feels it. All are in steps."""

    tag: int
    lag: int
    time_constant: float = 0.0  # of a first-order response that starts at the lag
    blur: int = 0  # the half-width of an average about the lag, which sees through an instrument's noise


def powers(values: Floats, count: int = POWERS) -> Floats:
    """(..., count): powers of the value, squashed into (-1, 1) so that its tails do not rule them."""
    squashed = values / np.sqrt(4 + values * values)
    terms = [squashed]
    while len(terms) < count:
        terms.append(terms[-1] * squashed)
    return np.stack(terms, axis=-1)


def tamed(values: Floats, centre: float, times: float) -> Floats:
    """Cut down whatever is `times` farther from the centre than 95% of the values are."""
    limit = times * np.quantile(np.abs(values[evenly(len(values), _MOST_RANKED)] - centre), 0.95) or np.inf
    return values.clip(centre - limit, centre + limit)


def standard_series(table: Floats) -> Floats:
    """Each column on a scale of about 1, with wild readings cut down and missing ones at its middle."""
    series = np.zeros(table.shape, np.float32)
    for place, column in enumerate(table.T):
        if (present := np.isfinite(column)).any():
            readings = column[present].astype(float)
            readings = tamed(readings, float(np.median(readings[evenly(len(readings), _MOST_RANKED)])), 4)
            series[present, place] = (readings - readings.mean()) / (readings.std() if np.ptp(readings) else np.inf)
    return series


@dataclass
class Samples:
    series: Floats  # (steps, tags) in single precision, on a scale of about 1, with nothing missing
    steps: Ints  # of the samples, rising
    y: Floats
    earliest: Ints  # each tag's least and greatest lag; the tag is left out if they cross
    latest: Ints
    _smoothed: dict[tuple[int, float, int], Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, series: Floats, steps: Ints, y: Floats, earliest: Ints, latest: Ints) -> Self:
        """Samples too early to have every lag are left out."""
        order = np.argsort(steps, kind="stable")
        order = order[min(int((steps < latest.max()).sum()), len(steps) // SHARE_FOR_LAGS) :]
        order = order[evenly(len(order), MOST_SAMPLES)]
        y = tamed(y[order], float(np.median(y[order])), 6)
        y = (y - y.mean()) / (y.std() or 1.0)
        return cls(np.require(series, np.float32, ["C", "W"]), steps[order].astype(np.int64), y, earliest, latest)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def mostly_one_value(self) -> bool:
        """Such as an off-spec flag, whose rare other values are the signal and no upsets."""
        return bool(np.unique(self.y, return_counts=True)[1].max() > 0.6 * len(self.y))

    @property
    def tags(self) -> Ints:
        return np.flatnonzero(self.earliest <= self.latest)

    def at(self, tags: Ints, lags: Ints) -> Floats:
        """(samples, tags). Before the record begins, a tag stood at its first reading."""
        return self.series[np.maximum(self.steps[:, None] - lags, 0), tags].astype(np.float64)

    def values(self, one: Input) -> Floats:
        rows = np.maximum(self.steps - one.lag, 0)
        if not (one.time_constant or one.blur):
            return self.series[rows, one.tag].astype(np.float64)
        key = one.tag, one.time_constant, one.blur
        if key not in self._smoothed:
            if len(self._smoothed) * len(self.series) > 20_000_000:
                self._smoothed.clear()
            self._smoothed[key] = _smooth(self.series[:, one.tag].astype(np.float64), one)
        return self._smoothed[key][rows]

    def are_copies(self, tag: int, other: int) -> bool:
        one, two = self.series[:, tag], self.series[:, other]
        return bool(abs(one[0] - two[0]) < 1e-5 and np.abs(one - two).max() < 1e-5)

    def log_prior(self, tags: Ints | int, lags: Ints | int) -> Floats:
        """The share of a tag's allowance for false alarms that each lag gets. Short lags get most."""
        first, count = self.earliest[tags], np.maximum(self.latest[tags] - self.earliest[tags], 0) + 1
        extra = np.maximum(lags - first, 0)
        return np.log(np.log1p(1 / (extra + 1)) / np.log1p(count) / 2 + 1 / (2 * count))

    def search_cost(self, one: Input) -> float:
        """What to add to a log p-value, since any other lag or speed of response might have been found instead."""
        return float(
            -self.log_prior(one.tag, one.lag) - np.log(SLOW_SHARE if one.time_constant else 1 - 3 * SLOW_SHARE)
        )


def _smooth(column: Floats, one: Input) -> Floats:
    if one.blur:
        weights = np.bartlett(2 * one.blur + 3)[1:-1]
        return np.convolve(np.pad(column, one.blur, "edge"), weights / weights.sum(), "valid")
    kept = np.exp(-1 / one.time_constant)
    return column[0] + lfilter([1 - kept], [1.0, -kept], column - column[0])
