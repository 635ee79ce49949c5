"""Turn readings into scaled channels, and fade those that have failed to their stand-ins."""

import math
from typing import Any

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


@filling_kernel
def fade_to_stand_ins(rows: Ints, ages: Ints, stand_ins: Any, model: Any, out: Any) -> None:
    """Impute the channels that are lost in some rows, as `Channels.impute` describes it."""
    (lost, implied, covariance), (tag, memory, holds), (values, variances, lasting) = stand_ins, model, out
    for place in range(len(rows)):
        for own in range(len(lost)):
            row, channel, variance = rows[place], lost[own], covariance[own, own]
            last, kept, value = values[row, channel], 0.0, implied[place, own]
            if not np.isnan(last):
                # The last reading fades faster the better the others can stand in for it.
                kept = math.exp(-ages[row, tag[channel]] / (memory[channel] * min(variance, 1.0)))
                value = last if holds else kept * last + (1 - kept) * value
            values[row, channel] = value
            variances[row, channel], lasting[row, channel] = variance * (1 - kept * kept), variance
