"""Find the methods that other installed packages register."""

from functools import cache
lazy from importlib.metadata import EntryPoint, entry_points

GROUP = "lablag.methods"


@cache
def registered_methods() -> dict[str, EntryPoint]:
    """List the entry points of the group `lablag.methods` by name, without importing them."""
    return {entry.name: entry for entry in entry_points(group=GROUP)}
