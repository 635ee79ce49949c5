"""Files and DataFrames in, timeline out."""

from lablag.readers.lab import read_lab
from lablag.readers.process import read_process
from lablag.readers.tables import Source

__all__ = ["Source", "read_lab", "read_process"]
