"""Each tag's readings across files: their kinds, their missing codes, and joining them on time."""
