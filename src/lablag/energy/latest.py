"""A driver's present value, from its latest readings, and how unsure that is."""

import numpy as np

from lablag.arrays import Floats

_RESTING_STEPS = 24


def handle_now(readings: Floats) -> tuple[float, float, bool]:
    """The mean of the latest readings that agree with the last; its deviation; and whether it has just moved."""
    if len(readings := readings[~np.isnan(readings)][::-1]) < 2:
        return float(readings[0]), 0.0, False
    noise, counts = 1.05 * float(np.median(np.abs(np.diff(readings)))), np.arange(1, len(readings) + 1)
    # Departures from the last reading keep a set point that is logged as such exact.
    departures = readings - readings[0]
    means = departures.cumsum() / counts
    # A small move shows between the newer readings and the few before them, though no one reading stands out.
    before = np.array([departures[count : count + 3].mean() for count in counts[:-1]])
    moved = np.abs(before - means[:-1]) / np.sqrt(1 / 3 + 1 / counts[:-1])
    alike = (np.abs(departures[1:] - means[:-1]) <= 3 * noise * np.sqrt(1 + 1 / counts[:-1])) & (moved <= 3 * noise)
    agreeing = int(np.logical_and.accumulate(alike[:_RESTING_STEPS]).sum())
    if not agreeing and abs(departures[1]) > 3 * noise:
        return float(readings[0]), float(abs(before[0])), True
    return float(readings[0] + means[agreeing]), noise / np.sqrt(agreeing + 1), False


def disturbance_now(readings: Floats) -> tuple[float, float]:
    """Its last reading, and its usual change in a step: its meter's noise, and what it may have moved since."""
    changes = np.diff(readings[~np.isnan(readings)])
    return float(readings[-1]), 1.48 * float(np.median(np.abs(changes))) if len(changes) else 0.0
