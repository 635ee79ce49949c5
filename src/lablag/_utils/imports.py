"""Keep a library from importing an optional one that takes long to load, where a short command has no use for it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class _RefusingFinder:
    """A finder for Python's imports that says that some packages are not there."""

    packages: tuple[str, ...]

    def find_spec(self, name: str, *_: object) -> None:
        if name in self.packages:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@contextmanager
def as_if_not_installed(*packages: str) -> Iterator[None]:
    """Make importing these packages fail inside the `with` block, unless they have been imported already.

    A library may remember what it found. So this is only for a process that is lablag's own, and never in a user's.
    """
    sys.meta_path.insert(0, finder := _RefusingFinder(packages))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
