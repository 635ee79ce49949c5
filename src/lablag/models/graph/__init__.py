"""VSL-STGCN: a spatio-temporal graph network that learns its own graph."""
