"""Open files, DataFrames and journals as grids of cells."""
