"""From dates and times as they are written to points in time."""
