"""A sensor's later files, played through the service and its dashboard."""
