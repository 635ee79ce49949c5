"""Studies around a sensor: compare methods or fitted sensors, tune, tabulate features and rank unused tags."""
