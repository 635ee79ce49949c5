"""The live record of what came in and what went out, in SQLite."""
