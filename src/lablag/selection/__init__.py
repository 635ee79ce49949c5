"""Which tags a model gets to see."""

from lablag.selection.screening import strongest_channels

__all__ = ["strongest_channels"]
