"""A driver's present value, from its latest readings, and how unsure that is."""

import numpy as np

from lablag._utils.arrays import Floats

_LATEST = 48  # steps
_MOVES = 0.05  # the chance of a move at any step


def handle_now(readings: Floats) -> tuple[float, float, bool]:
    """Its value, the deviation of that, and whether it has just moved.

    The value is its mean since the last move. A small move hides in the meter's noise, so every time at which that may
    have been is weighed, as in Bayesian detection of change points.
    """
    readings = readings[~np.isnan(readings)]
    changes = np.abs(np.diff(readings))
    if not len(changes) or not (noise := 1.05 * float(np.median(changes))):  # a set point that is logged as such
        return float(readings[-1]), 0.0, False
    usual_move, chances, means = 2.5 * readings.std() + noise, np.empty(0), np.empty(0)
    for reading in readings[-_LATEST:]:
        counts = np.arange(1, len(means) + 1)
        deviations = noise * np.sqrt(1 + 1 / counts)
        stayed = (1 - _MOVES) * chances * np.exp(-(((reading - means) / deviations) ** 2) / 2) / deviations
        chances, means = (
            np.append(_MOVES / usual_move, stayed),
            np.append(reading, means + (reading - means) / (counts + 1)),
        )
        chances /= chances.sum()
    if chances[0] > 0.5:  # it may not have finished
        return float(readings[-1]), float(changes[-1]), True
    value = float(chances @ means)
    return value, float(np.sqrt(chances @ ((means - value) ** 2 + noise**2 / np.arange(1, len(means) + 1)))), False


def disturbance_now(readings: Floats) -> tuple[float, float]:
    """Its last reading, and its usual change in a step: its meter's noise, and what it may have moved since."""
    changes = np.diff(readings[~np.isnan(readings)])
    return float(readings[-1]), 1.48 * float(np.median(np.abs(changes))) if len(changes) else 0.0
