"""Sensor validation: find the instrument that is failing while its readings still look possible."""
