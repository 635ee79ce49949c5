"""Estimates of the present values of manipulated variables and disturbances, from their latest readings."""

import numpy as np

from lablag._utils.arrays import Floats

_RECENT_STEPS = 48  # steps
_MOVE_PROBABILITY = 0.05  # at any one step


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
    """Give a disturbance's last reading and, as its uncertainty, the robust standard deviation of one step's change."""
    changes = np.diff(readings[~np.isnan(readings)])
    return float(readings[-1]), 1.48 * float(np.median(np.abs(changes))) if len(changes) else 0.0
