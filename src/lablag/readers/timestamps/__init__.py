"""Turn dates and times as they are written into points in time."""
