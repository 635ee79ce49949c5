"""Try a service's settings against the plant, and change nothing."""
