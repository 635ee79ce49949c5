"""Lab tables: report times, repeats, revisions and sample points."""
