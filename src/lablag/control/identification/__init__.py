"""Identify a plant's step responses from its record, for the designer of a multivariable controller."""
