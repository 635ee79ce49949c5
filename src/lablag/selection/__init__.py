"""Which tags matter to a target, and how late they act."""

from lablag._utils.lazy import exported

__getattr__, __dir__, __all__ = exported(__name__, {"GIEFSelector": "selector", "ShapPruner": "pruning"})
