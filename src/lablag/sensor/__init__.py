"""The soft sensor that users hold: fit, predict, save and load."""

from lablag.sensor.soft_sensor import SoftSensor, load

__all__ = ["SoftSensor", "load"]
