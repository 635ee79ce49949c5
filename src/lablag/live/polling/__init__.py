"""Historians and databases in service: polls for lab results and readings, and estimates written back."""
