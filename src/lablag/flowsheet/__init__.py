"""A plant's blocks, streams, manipulated variables and utilities, as its engineer describes them."""
