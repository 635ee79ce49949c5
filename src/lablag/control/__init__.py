"""A sensor as code for a control system that allows no Python."""
