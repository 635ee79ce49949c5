"""The data that selection works on: tags on evenly spaced steps, and a target at some of those steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lablag._utils.arrays import Floats, Ints, evenly
from lablag._utils.compiled import filling_kernel

MOST_SAMPLES = 6000
_MOST_RANKED = 20_000  # values that a quantile is taken from
_FORGOTTEN = 30  # time constants
POWERS = 6
SLOW_WEIGHT = 0.15  # of a tag's allowance for false alarms, for each slow response that is tried
SHARE_FOR_LAGS = 5  # by default, the longest lag is at most this part of the record


class LaggedTag(NamedTuple):
    """A tag as it acts on the target: delayed by `lag`, and perhaps smoothed. All times are in steps."""

    tag: int
    lag: int
    time_constant: float = 0.0  # of a first-order response that starts at the lag
    half_width: int = 0  # of an average about the lag, which sees through an instrument's noise


def powers(values: Floats, count: int = POWERS) -> Floats:
    """Give the first `count` powers of the values on a new last axis, after squashing them into (-1, 1).

    Squashing keeps the tails from ruling the higher powers.
    """
    squashed = values / np.sqrt(4 + values * values)
    terms = [squashed]
    while len(terms) < count:
        terms.append(terms[-1] * squashed)
    return np.stack(terms, axis=-1)


def winsorize(values: Floats, centre: float, times: float) -> Floats:
    """Clip the values at `times` the distance from the centre within which 95% of them lie."""
    limit = times * np.quantile(np.abs(values[evenly(len(values), _MOST_RANKED)] - centre), 0.95) or np.inf
    return values.clip(centre - limit, centre + limit)


def standard_series(table: Floats) -> Floats:
    """Standardise each column in single precision, with outliers clipped and missing readings at the mean."""
    series = np.zeros(table.shape, np.float32, "F")
    for place, column in enumerate(table.T):
        if (present := np.isfinite(column)).any():
            readings = column[present].astype(float)
            readings = winsorize(readings, float(np.median(readings[evenly(len(readings), _MOST_RANKED)])), 4)
            series[present, place] = (readings - readings.mean()) / (readings.std() if np.ptp(readings) else np.inf)
    return series


@dataclass
class SelectionData:
    """The tags' series, the target's samples, and the range of lags that each tag may have."""

    series: Floats  # (steps, tags) in single precision, on a scale of about 1, with nothing missing
    steps: Ints  # of the samples, rising
    y: Floats
    earliest: Ints  # each tag's least and greatest lag; the tag is left out if they cross
    latest: Ints
    columns: Floats  # the series again, as (tags, steps)

    @classmethod
    def of(cls, series: Floats, steps: Ints, y: Floats, earliest: Ints, latest: Ints) -> Self:
        """Sort, thin and standardise the samples, leaving out early ones that cannot have every lag."""
        order = np.argsort(steps, kind="stable")
        order = order[min(int((steps < latest.max()).sum()), len(steps) // SHARE_FOR_LAGS) :]
        order = order[evenly(len(order), MOST_SAMPLES)]
        y = winsorize(y[order], float(np.median(y[order])), 6)
        y = (y - y.mean()) / (y.std() or 1.0)
        by_step, by_tag = (np.require(one, np.float32, ["C", "W"]) for one in (series, series.T))
        return cls(by_step, steps[order].astype(np.int64), y, earliest, latest, by_tag)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def mostly_one_value(self) -> bool:
        """Tell whether the target mostly has one value, like an off-spec flag, whose others are no outliers."""
        return bool(np.unique(self.y, return_counts=True)[1].max() > 0.6 * len(self.y))

    @property
    def tags(self) -> Ints:
        """Give the tags that may be selected."""
        return np.flatnonzero(self.earliest <= self.latest)

    def at(self, tags: Ints, lags: Ints) -> Floats:
        """Give each tag's readings at its lag, as (samples, tags). Before the record, its first reading stands."""
        return self.series[np.maximum(self.steps[:, None] - lags, 0), tags].astype(np.float64)

    def values(self, one: LaggedTag) -> Floats:
        """Give a lagged tag's value at each sample."""
        rows, column = np.maximum(self.steps - one.lag, 0), self.columns[one.tag]
        if one.half_width:
            weights, offsets = np.bartlett(2 * one.half_width + 3)[1:-1], np.arange(-one.half_width, one.half_width + 1)
            return column.take(rows[:, None] + offsets, mode="clip") @ (weights / weights.sum())
        if one.time_constant:
            _fill_first_order(column, rows, float(one.time_constant), values := np.empty(len(rows)))
            return values
        return column[rows].astype(np.float64)

    def are_duplicates(self, tag: int, other: int) -> bool:
        """Tell whether two tags have the same standardised series."""
        one, two = self.columns[tag], self.columns[other]
        return bool(abs(one[0] - two[0]) < 1e-5 and np.abs(one - two).max() < 1e-5)

    def log_prior(self, tags: Ints | int, lags: Ints | int) -> Floats:
        """Give the log of the share of a tag's significance level that each lag gets. Short lags get most."""
        first, count = self.earliest[tags], np.maximum(self.latest[tags] - self.earliest[tags], 0) + 1
        extra = np.maximum(lags - first, 0)
        return np.log(np.log1p(1 / (extra + 1)) / np.log1p(count) / 2 + 1 / (2 * count))

    def search_penalty(self, one: LaggedTag) -> float:
        """Give the correction to a log p-value for the other lags and time constants that were searched."""
        return float(
            -self.log_prior(one.tag, one.lag) - np.log(SLOW_WEIGHT if one.time_constant else 1 - 3 * SLOW_WEIGHT)
        )


@filling_kernel
def _fill_first_order(column: Floats, rows: Ints, time_constant: float, out: Floats) -> None:
    """Fill in a series' first-order response at some rising rows. Steps that it has forgotten by then are skipped."""
    pole, memory = np.exp(-1 / time_constant), int(_FORGOTTEN * time_constant) + 1
    done, response = 0, float(column[0])
    for sample in range(len(rows)):
        for step in range(max(done, rows[sample] - memory), rows[sample] + 1):
            response = pole * response + (1 - pole) * column[step]
        done, out[sample] = rows[sample] + 1, response
