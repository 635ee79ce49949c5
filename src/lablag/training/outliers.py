"""Find the outliers among a target's training results, in hindsight."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lablag._utils.arrays import Flags, Floats, robust_std
from lablag.engine.trust.outliers import CONFIRMING_RESULTS, OUTLIER_DEVIATIONS, is_absurd

_UPSET = 4.0  # robust standard deviations of the target
_LONGEST_UPSET = 15  # results
_UNEXPLAINED = 0.8  # of a departure


def training_outliers(values: Floats, windows: Floats) -> Flags:
    """Flag the results that stand far from those around them, alone or in a short upset, for no reason in the tags."""
    from lablag.models import Ridge

    absurd = is_absurd(values)
    values = np.where(absurd, 0, values)
    alone, in_a_run = _departures(values, 3), _departures(values, _LONGEST_UPSET * 2 + 1)
    alone_limit, run_limit = OUTLIER_DEVIATIONS * _usual_change(values), _UPSET * robust_std(values)
    lone, upset = np.abs(alone) > alone_limit, np.abs(in_a_run) > run_limit
    # An end has one neighbour, which may be the outlier. A run that goes on to the end is a shift, once confirmed.
    lone[[0, -1]] &= ~lone[[1, -2]]
    ongoing = np.logical_and.accumulate(upset[::-1])[::-1]
    upset &= ~ongoing | (ongoing.sum() < CONFIRMING_RESULTS)
    if not (lone | upset).any():
        return absurd
    # Suspects are cut down, not left out, so that a rare grade can still be explained by its tag.
    clipped = np.where(upset, values - in_a_run + in_a_run.clip(-run_limit, run_limit), values)
    residuals = values - Ridge().fit(windows, np.where(lone | absurd, np.nan, clipped)).predict(windows)
    lone &= np.abs(_departures(residuals, 3)) > OUTLIER_DEVIATIONS * _usual_change(residuals)
    upset &= _departures(residuals, _LONGEST_UPSET * 2 + 1) * in_a_run > _UNEXPLAINED * in_a_run**2
    return absurd | lone | upset


def _departures(series: Floats, width: int) -> Floats:
    """Give each value's distance from the median of the `width` values around it."""
    return series - np.median(sliding_window_view(np.pad(series, width // 2, mode="reflect"), width), axis=1)


def _usual_change(series: Floats) -> float:
    """Give the robust standard deviation of the changes or, if the series mostly rests, of the series itself."""
    changes = np.diff(series)
    return robust_std(changes if np.ptp(np.quantile(changes, [0.1, 0.9])) else series)
