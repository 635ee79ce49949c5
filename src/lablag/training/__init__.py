"""Training data in, an engine out; and the one walk-forward loop."""
