"""Find where a table has its names, times, values and qualities, and split it into segments."""
