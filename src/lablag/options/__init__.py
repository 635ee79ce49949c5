"""The options of a sensor and of reading files, each declared once. Nothing here imports pandas until it is needed."""
