"""Find wild lab results, such as a slipped decimal point or the wrong bottle, without mistaking a real shift."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lablag._utils.arrays import Flags, Floats, robust_std
from lablag.engine.feedback import FeedbackState, state_before

WILD_DEVIATIONS = 6.0  # deviations
_NEIGHBOURS = 8
_ABSURD = 1000.0  # spreads of the target from its median: a code such as -9999, however often it is repeated
_UPSET = 4.0  # spreads of the target
_LONGEST_UPSET = 15  # results
_UNEXPLAINED = 0.8  # of a departure


def is_absurd(values: Floats) -> Flags:
    """Known before any model sees it, which matters: a model that took 1e20 on trust would overflow."""
    return np.abs(values) > _ABSURD


def first_wild(feedback: FeedbackState, rows: slice) -> int | None:
    """The first new result that is far from its estimate and from the latest results, and that none led up to."""
    earlier = slice(rows.start - 1, rows.stop - 1)
    values = feedback["value"][rows]
    errors = values - feedback["estimate"][rows]
    limit = WILD_DEVIATIONS * feedback["shape"][rows] * feedback["level"][state_before(feedback, rows)]
    nearest = np.abs(values[:, None] - feedback["recent"][earlier, -_NEIGHBOURS:]).min(axis=1)
    confirmed = 3 * (feedback["value"][earlier] - feedback["estimate"][earlier]) * errors > errors**2
    wild = (np.abs(errors) > limit) & (nearest > limit) & ~confirmed
    wild &= ~feedback["wild"][rows] & ~feedback["trained"][rows]
    return rows.start + int(wild.argmax()) if wild.any() else None


def wild_in_hindsight(values: Floats, windows: Floats) -> Flags:
    """Training results that stand far from those around them, alone or in a short upset, for no reason in the tags."""
    from lablag.models import Ridge

    absurd = is_absurd(values)
    values = np.where(absurd, 0, values)
    alone, in_a_run = _departures(values, 3), _departures(values, _LONGEST_UPSET * 2 + 1)
    alone_limit, run_limit = WILD_DEVIATIONS * _usual_change(values), _UPSET * robust_std(values)
    lone, upset = np.abs(alone) > alone_limit, np.abs(in_a_run) > run_limit
    # An end has one neighbour, which may be the wild one. A run that is still going on may be a shift.
    lone[[0, -1]] &= ~lone[[1, -2]]
    upset &= ~np.logical_and.accumulate(upset[::-1])[::-1]
    if not (lone | upset).any():
        return absurd
    # Suspects are cut down, not left out, so that a rare grade can still be explained by its tag.
    tamed = np.where(upset, values - in_a_run + in_a_run.clip(-run_limit, run_limit), values)
    left = values - Ridge().fit(windows, np.where(lone | absurd, np.nan, tamed)).predict(windows)
    lone &= np.abs(_departures(left, 3)) > WILD_DEVIATIONS * _usual_change(left)
    return absurd | lone | upset & (_departures(left, _LONGEST_UPSET * 2 + 1) * in_a_run > _UNEXPLAINED * in_a_run**2)


def _departures(series: Floats, width: int) -> Floats:
    """From the median of the `width` results around each."""
    return series - np.median(sliding_window_view(np.pad(series, width // 2, mode="reflect"), width), axis=1)


def _usual_change(series: Floats) -> float:
    changes = np.diff(series)
    return robust_std(changes if np.ptp(np.quantile(changes, [0.1, 0.9])) else series)
