"""Sensors for batch processes."""
