"""Forecasts of a target for a fixed time after each step, or for the end of its batch."""
