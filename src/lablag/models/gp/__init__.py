"""A Gaussian process over windows and time, whose gains and offset may drift."""
