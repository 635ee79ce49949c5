"""Plumbing that has nothing to do with soft sensors: arrays, errors, files, threads and late imports."""
