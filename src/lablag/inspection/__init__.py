"""What a record holds and what a sensor has learned: data quality, importance, modes and step responses."""
