"""Selectors that find which tags matter to a target, and how late they act."""

lazy from lablag.selection.pruning import ShapPruner as ShapPruner
lazy from lablag.selection.selector import GIEFSelector as GIEFSelector

__all__ = [name for name in dir() if not name.startswith("_")]
