"""Soft sensors: running estimates of product quality from process readings and late lab results."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lablag.errors import InputError as InputError
    from lablag.report import write_report as write_report
    from lablag.sensor import SoftSensor as SoftSensor
    from lablag.sensor import load as load

__version__ = "0.1.0"

_HOMES = {"InputError": "errors", "SoftSensor": "sensor", "load": "sensor", "write_report": "report"}
__all__ = ["InputError", "SoftSensor", "load", "write_report"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `lablag --help` does not wait for pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module 'lablag' has no attribute {name!r}")
    return getattr(import_module(f"lablag.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
