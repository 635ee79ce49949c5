"""Studies around a sensor: select tags, compare, tune, tabulate features and rank the unused tags."""
