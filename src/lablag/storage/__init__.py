"""The saved file: stable ids of stored types, the archive, and migrations from earlier formats."""
