"""The options of a sensor and of reading files."""
