"""A plant's blocks, streams, handles and utilities, as its engineer describes them."""
