"""Compile Numba's kernels before they are needed, so that a first run waits less and a live step not at all."""
