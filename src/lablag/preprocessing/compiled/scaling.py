"""Turn readings into scaled channels."""

import math

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag._utils.compiled import filling_kernel


@filling_kernel
def scale_channels(
    readings: Floats, tag: Ints, level: Floats, centre: Floats, scale: Floats, knee: float, out: Floats
) -> None:
    """Fill in each channel's scaled value, squashed beyond the `knee`. A category is 1 at its level, and else 0."""
    for step in range(len(readings)):
        for channel in range(len(tag)):
            value = readings[step, tag[channel]]
            if not (np.isnan(level[channel]) or np.isnan(value)):
                value = 1.0 if value == level[channel] else 0.0
            value = (value - centre[channel]) / scale[channel]
            if abs(value) > knee:
                inside = knee if value > 0 else -knee
                value = inside + knee * math.tanh((value - inside) / knee)
            out[step, channel] = value
