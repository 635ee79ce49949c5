"""Where a table has its names, times, values and qualities, and how its parts are joined."""
