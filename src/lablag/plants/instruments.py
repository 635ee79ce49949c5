"""The noise of simulated instruments."""

from typing import NamedTuple


class MeterNoise(NamedTuple):
    """The standard deviation of a meter's noise, as a share of the reading plus a fixed amount."""

    relative: float = 0.0
    absolute: float = 0.0


FLOW_METER = DUTY_METER = MeterNoise(relative=0.003)
THERMOMETER = MeterNoise(absolute=0.2)
