"""Readings, lab results, steps, windows and forward splits: everything about when a thing was known."""
