"""The journal: the live service's record, in SQLite, of what came in and what went out."""
