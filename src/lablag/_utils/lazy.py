"""Import a package's names on first use, so that nobody waits for a library that they do not need."""

import ast
from collections.abc import Callable
from importlib import import_module
from importlib.resources import files
from typing import Any


def exported(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Build a package's `__getattr__`, `__dir__` and `__all__` from its imports under `if TYPE_CHECKING`.

    Editors and type checkers read the same imports, so each name is listed once.
    """
    source = ast.parse(files(package).joinpath("__init__.py").read_bytes())
    [block] = (node.body for node in source.body if isinstance(node, ast.If))
    homes = {one.name: str(node.module) for node in block if isinstance(node, ast.ImportFrom) for one in node.names}

    def find(name: str) -> Any:
        """Import an exported object from its module."""
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name]), name)

    def names() -> list[str]:
        """List the exported names and the package's own special names."""
        return [*homes, *(name for name in vars(import_module(package)) if name.startswith("__"))]

    return find, names, sorted(homes)
