"""Learn an analyzer's delay, span and offset from the lab's results."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from lablag._utils.arrays import Floats, Times, evenly, robust_std
from lablag.engine.target import Target
from lablag.timeline.results import LabResults

_LONGEST_DELAY, _MOST_DELAYS = 4, 600  # in lab intervals; and how many are tried
_LEAST_CORRELATION, _CHANCE = 0.3, 0.01  # of its changes with the lab's
_APART = (1, 4, 16)  # results over which changes show the span
_FEWEST = 5  # changes


@dataclass(frozen=True)
class Calibration:
    """How an analyzer's readings stand to the lab's results: a reading is `span` times the result, plus `intercept`."""

    delay: int
    span: float
    intercept: float
    scatter: float  # of the results about the readings, on the internal scale


def calibrate(
    times: Times, readings: Floats, results: LabResults, target: Target, period: int, delay: int | None
) -> Calibration | None:
    """Compare an analyzer's new `readings` with the results, or give None if they do not follow them.

    Changes from one result to the next are compared, so that a drift or a jump in its bias does no harm.
    """
    results, cycle = results.in_sample_order(), np.median(np.diff(times))
    sampled, values = results.sampled, results.values

    def beside_results(delay: int) -> Floats:
        moments = target.moments_in(sampled) + delay
        after = times.searchsorted(moments).clip(1, len(times) - 1)
        is_running = np.maximum(times[after] - moments, moments - times[after - 1]) <= 3 * cycle
        return np.where(is_running, np.interp(moments - times[0], times - times[0], readings), np.nan).mean(axis=1)

    steps = int(_LONGEST_DELAY * np.median(np.diff(sampled))) // period + 1
    delays = (
        (period * evenly(min(max(steps, 60), 4 * _MOST_DELAYS), _MOST_DELAYS)).tolist() if delay is None else [delay]
    )
    delay = max(delays, key=lambda one: abs(_correlation(*_changes(beside_results(one), values))))
    paired = beside_results(delay)
    correlation, count = _correlation(*(changes := _changes(paired, values))), len(changes[0])
    # The best of many delays correlates well by chance, and neighbouring changes share a result.
    by_chance = np.tanh(-NormalDist().inv_cdf(_CHANCE / len(delays)) / np.sqrt(max(count / 1.5 - 3, 0.1)))
    if correlation < max(_LEAST_CORRELATION, by_chance):
        return None
    span = _span(*np.hstack([_changes(paired, values, apart) for apart in _APART]))
    known = ~np.isnan(paired)
    # On a transformed scale, a gap counts for more where the target is small.
    gaps, weights = (paired - span * values)[known], 1 / target.slope(target.transform(values[known]))
    intercept = float(np.quantile(gaps, 0.5, weights=weights, method="inverted_cdf"))
    scatter = robust_std(np.diff((gaps - intercept) * weights)) / span / 2**0.5
    return Calibration(delay, span, intercept, scatter)


def _changes(read: Floats, measured: Floats, apart: int = 1) -> tuple[Floats, Floats]:
    """Give the changes of both series over `apart` results, where the first has them."""
    read, measured = read[apart:] - read[:-apart], measured[apart:] - measured[:-apart]
    return read[~np.isnan(read)], measured[~np.isnan(read)]


def _correlation(read: Floats, measured: Floats) -> float:
    """Correlate two series of changes, with the largest cut down so that a wrong result or a jump counts little."""
    if len(read) < _FEWEST:
        return 0.0
    read, measured = (np.arcsinh(one / robust_std(one)) for one in (read, measured))
    return min(float(read @ measured / (np.linalg.norm(read) * np.linalg.norm(measured) + 1e-30)), 1.0)


def _span(read: Floats, measured: Floats) -> float:
    """Give the median ratio of the larger changes, or 1 if noise could explain its difference from that."""
    sizes = np.abs(read / robust_std(read) + measured / robust_std(measured)) * (measured != 0)
    large = sizes > np.quantile(sizes, 0.7)
    if len(ratios := read[large] / measured[large]) < _FEWEST or (ratio := float(np.median(ratios))) <= 0:
        return 1.0
    # With noise in either, the span lies anywhere between the regression of one on the other and its reverse.
    slack = -np.log(max(_correlation(read[large], measured[large]), 1e-9))
    slack += 2.5 * robust_std(ratios) / ratio / np.sqrt(len(ratios) / len(_APART))
    return ratio if abs(np.log(ratio)) > slack else 1.0
