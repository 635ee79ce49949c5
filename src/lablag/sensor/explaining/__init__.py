"""Explain a sensor's estimates, also those whose steps it no longer keeps."""
