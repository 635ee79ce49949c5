"""Files, DataFrames and journals, opened as grids of cells."""
