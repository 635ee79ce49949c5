"""Selectors that find which tags matter to a target, and how late they act."""

from typing import TYPE_CHECKING

from lablag._utils.lazy import exported

if TYPE_CHECKING:
    from lablag.selection.pruning import ShapPruner as ShapPruner
    from lablag.selection.selector import GIEFSelector as GIEFSelector

__getattr__, __dir__, __all__ = exported(__name__)
