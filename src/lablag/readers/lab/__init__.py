"""Make lab results of what was read: their report times, repeats and revisions, and an analyzer's held values."""
