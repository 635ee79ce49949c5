"""The GIEF paper, on selecting tags by information."""
