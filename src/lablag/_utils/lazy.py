"""Import a package's names on first use, so that nobody waits for a library that they do not need."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exported(package: str, homes: dict[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Build a package's `__getattr__`, `__dir__` and `__all__`. `homes` gives the module in it that holds each name."""

    def find(name: str) -> Any:
        """Import an exported object from its module."""
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    def names() -> list[str]:
        """List the exported names and the package's own special names."""
        return [*homes, *(name for name in vars(import_module(package)) if name.startswith("__"))]

    return find, names, list(homes)
