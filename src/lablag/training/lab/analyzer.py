"""Learn an analyzer's delay, span and offset from the lab's results."""

from dataclasses import dataclass

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times, evenly, robust_std
from lablag.timeline.results import LabResults

_LONGEST_DELAY, _MOST_DELAYS = 4, 600  # in lab intervals; and how many are tried
_OUTLIER = 4.0  # robust standard deviations
_LATEST = 30  # results that set the offset


@dataclass(frozen=True)
class Calibration:
    """How an analyzer's readings stand to the lab's results: a reading is `span` times the result, plus `intercept`."""

    delay: int
    span: float
    intercept: float
    scatter: float  # of the results about the readings, in the target's units
    correlation: float  # of their changes


def calibrate(
    times: Times, readings: Floats, results: LabResults, period: int, delay: int | None
) -> Calibration | None:
    """Compare an analyzer's new `readings` with the results, or give None if too few were sampled while it ran.

    Changes from one result to the next are compared, so that a drift or a jump in its bias does no harm.
    """
    results, cycle = results.in_sample_order(), np.median(np.diff(times))
    sampled, values = results.sampled, results.values

    def beside_results(delay: int) -> Floats:
        after = times.searchsorted(sampled + delay).clip(1, len(times) - 1)
        is_running = np.maximum(times[after] - sampled - delay, sampled + delay - times[after - 1]) <= 3 * cycle
        return np.where(is_running, np.interp(sampled + delay - times[0], times - times[0], readings), np.nan)

    if delay is None:
        steps = int(_LONGEST_DELAY * np.median(np.diff(sampled))) // period + 1
        delays = (period * evenly(min(max(steps, 60), 4 * _MOST_DELAYS), _MOST_DELAYS)).tolist()
        delay = max(delays, key=lambda one: _compared(np.diff(beside_results(one)), np.diff(values))[0])
    paired = beside_results(delay)
    correlation, ratio, count = _compared(np.diff(paired), np.diff(values))
    if correlation <= 0:
        return None
    # Noise in either makes the span uncertain between two regressions. If it may be 1, it is.
    slack = correlation / (1 + 2 * np.sqrt((1 - correlation**2) / count))
    span = 1.0 if slack <= ratio <= 1 / slack else ratio
    gaps = (paired - span * values)[~np.isnan(paired)]
    return Calibration(
        delay, span, float(np.median(gaps[-_LATEST:])), robust_std(np.diff(gaps)) / span / 2**0.5, correlation
    )


def _compared(read: Floats, measured: Floats) -> tuple[float, float, int]:
    """Give the correlation of two series without their outliers, the ratio of their sizes, and the count of pairs."""
    known: Flags = ~np.isnan(read)
    if known.sum() < 5:
        return 0.0, 1.0, 0
    read, measured = read[known], measured[known]
    gaps = read / robust_std(read) - measured / robust_std(measured)
    kept = np.abs(gaps - np.median(gaps)) <= _OUTLIER * robust_std(gaps)
    sizes = np.linalg.norm([read[kept], measured[kept]], axis=1) + 1e-30
    return min(float(read[kept] @ measured[kept] / sizes.prod()), 1.0), float(sizes[0] / sizes[1]), int(kept.sum())
