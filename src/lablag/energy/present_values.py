"""Estimates of the present values of manipulated variables and disturbances, from their latest readings."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lablag._utils.arrays import Floats, robust_std

_RECENT_STEPS = 48  # steps
_MOVE_PROBABILITY = 0.05  # at any one step
_CALM_PROBABILITY = 0.002  # that a disturbance comes to rest at any one step
_FORECAST_LAGS = 4
_JUMP_STDS = 3.0  # a larger innovation is a real change, of which only this much is taken for noise


def estimate_manipulated(readings: Floats) -> tuple[float, float, bool]:
    """Estimate a manipulated variable's present value and its standard deviation, and tell if it has just moved.

    The value is its mean since the last move. A small move hides in the meter's noise, so every time at which that may
    have been is weighed, as in Bayesian detection of change points.
    """
    readings = readings[~np.isnan(readings)]
    changes = np.abs(np.diff(readings))
    if not len(changes) or not (noise := 1.05 * float(np.median(changes))):  # a set point that is logged as such
        return float(readings[-1]), 0.0, False
    usual_move, weights, means = 2.5 * readings.std() + noise, np.empty(0), np.empty(0)
    for reading in readings[-_RECENT_STEPS:]:
        counts = np.arange(1, len(means) + 1)
        deviations = noise * np.sqrt(1 + 1 / counts)
        stayed = (1 - _MOVE_PROBABILITY) * weights * np.exp(-(((reading - means) / deviations) ** 2) / 2) / deviations
        weights = np.append(_MOVE_PROBABILITY / usual_move, stayed)
        means = np.append(reading, means + (reading - means) / (counts + 1))
        weights /= weights.sum()
    if weights[0] > 0.5:  # it may not have finished
        return float(readings[-1]), float(changes[-1]), True
    value = float(weights @ means)
    return value, float(np.sqrt(weights @ ((means - value) ** 2 + noise**2 / np.arange(1, len(means) + 1)))), False


def estimate_disturbance(readings: Floats) -> tuple[float, float]:
    """Estimate a disturbance's present value and its standard deviation, as a steady Kalman filter would.

    A share of the last reading's innovation is the meter's noise: the ratio of their variances. The innovation comes
    from an autoregression of the changes, and the noise from third differences, in which a smooth signal cancels.
    A disturbance may also have come to rest, as a feed from one tank does, and is then best known by its mean since.
    Every time at which it may have done so is weighed against its drifting still.
    """
    readings = readings[~np.isnan(readings)]
    last, changes = float(readings[-1]), np.diff(readings)
    if len(changes) < _RECENT_STEPS + _FORECAST_LAGS:
        # These are too few to learn a filter from, so a whole step's change is in doubt.
        return last, 1.48 * float(np.median(np.abs(changes))) if len(changes) else 0.0
    if not np.median(np.abs(changes)):  # it is logged without noise
        return last, 0.0
    noise = robust_std(np.diff(changes, 2)) ** 2 / 20  # 20 is 1 + 9 + 9 + 1, the squares of their weights
    lagged = sliding_window_view(changes, _FORECAST_LAGS + 1)
    innovations = lagged[:, -1] - lagged[:, :-1] @ np.linalg.lstsq(lagged[:, :-1], lagged[:, -1])[0]
    # An autoregression of a constant's noise can do no better than the mean of its lags.
    variance = max(robust_std(innovations) ** 2, noise * (1 + 1 / (_FORECAST_LAGS + 1)))
    share, most = noise / variance, _JUMP_STDS * np.sqrt(variance)
    filtered = last - share * float(innovations[-1].clip(-most, most))

    # Entry i is for a rest of i + 1 readings, the oldest of which is left to the autoregression.
    latest, counts = readings[: -_RECENT_STEPS - 1 : -1] - last, np.arange(1, _RECENT_STEPS + 1)
    means = latest.cumsum() / counts
    at_rest = ((latest**2).cumsum() - counts * means**2) / noise + (counts - 1) * np.log(noise) + np.log(counts)
    drifting = np.append(0, (innovations[:-_RECENT_STEPS:-1] ** 2 / variance + np.log(variance)).cumsum())
    log_odds = np.append(0, np.log(_CALM_PROBABILITY) + (drifting - at_rest) / 2)
    weights = np.exp(log_odds - np.logaddexp.reduce(log_odds))
    values, variances = np.append(filtered, last + means), noise * np.append(1 - share, 1 / counts)
    value = float(weights @ values)
    return value, float(np.sqrt(weights @ ((values - value) ** 2 + variances)))
