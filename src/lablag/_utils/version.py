"""The version, apart from the top package so that any module can import it without a circle."""

__version__ = "0.3.0"
