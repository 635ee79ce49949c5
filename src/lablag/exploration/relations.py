"""How a tag goes with a target's results, at one lag or at many."""

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats, Times, varies
from lablag.exploration.usage import DataUsage, WhyLeftOut
from lablag.timeline.clock import HOUR

_MOST_LAGS, _FEWEST_PAIRS = 120, 5
_USUAL_STEPS, _USUAL_REACH = 60, 4 * HOUR  # as far back as selection's own search goes


def usable_results(usage: DataUsage, target: str) -> tuple[Times, Floats]:
    """Give the sample times and the values of the results that a fit uses."""
    sampled, values, reasons = usage.judged(target)
    return sampled[used := reasons == WhyLeftOut.USED], values[used]


def lags_to_try(usage: DataUsage) -> Times:
    """Choose evenly spaced lags, each a whole number of steps, up to no more than a third of the record."""
    period, given, steps = usage.sampling.period, usage.settings.max_dead_time, usage.training_steps
    reach = max(_USUAL_STEPS * period, _USUAL_REACH) if given is None else given.value
    count = min(reach, int(steps[-1] - steps[0]) // 3) // period
    return np.arange(0, count + 1, count // _MOST_LAGS + 1) * period


def readings_at(usage: DataUsage, values: Floats, times: Times) -> Floats:
    """Look up a tag's `values` at the latest step before each time, or give NaN if that lies in a gap."""
    steps = usage.training_steps
    step = steps.searchsorted(times, "right") - 1
    return np.where((step >= 0) & (times - steps[step] <= usage.sampling.gap), values[step], np.nan)


def association(readings: Floats, values: Floats, *, is_category: bool) -> float:
    """Give the rank correlation of the pairs that are whole or, for a category, the correlation ratio."""
    readings, values = readings[whole := ~np.isnan(readings)], values[whole]
    if len(values) < _FEWEST_PAIRS or not (varies(readings) and varies(values)):
        return np.nan
    if is_category:
        return float(pd.Series(values).groupby(readings).transform("mean").to_numpy().std() / values.std())
    return float(np.corrcoef(pd.Series(readings).rank(), pd.Series(values).rank())[0, 1])
