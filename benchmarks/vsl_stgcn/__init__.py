"""The VSL-STGCN paper, on learning a graph of the tags."""
