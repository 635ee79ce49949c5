"""The soft sensor that users hold: fit, predict, save and load."""

from lablag.sensor.loading import load
from lablag.sensor.soft_sensor import SoftSensor

__all__ = ["SoftSensor", "load"]
