"""The base of every saved type, and the registry that finds a type by its stable id."""

import dataclasses
from importlib import import_module
from typing import Any, ClassVar

from lablag._utils.plugins import registered_methods

STATE = {"part": "state"}
"""Metadata of a field that changes as a sensor runs. Fields without such a mark are the model."""

REPORT = {"part": "report"}
"""Metadata of a field that only describes the fit, and that no estimate depends on."""

# A sensor imports only the models that it has, so these are imported in turn until a wanted id is known.
_LATE_MODULES = [f"lablag.models.{name}.predictor" for name in ("mixture", "scinet", "graph", "locgnn")]
_LATE_MODULES[:0] = [
    "lablag.engine.compact.model",
    "lablag.engine.batches.members",
    "lablag.engine.forecasting.batch_end",
]

_types: dict[str, type[Stored]] = {}


class Stored:
    """Base of every dataclass that may be saved.

    A subclass names its `type_id` in its class statement. That id and the fields are the file format, so the class
    may be renamed or moved freely. A change to the fields needs a higher `version` and a migration. A `shared` type is
    saved once, however many objects hold it.

    The `init` fields are the whole content, and all else is a cache. A field holds None, a bool, number, string or
    bytes, an array, a scikit-learn estimator, another `Stored`, or a list, tuple or dict of these.
    """

    type_id: ClassVar[str]
    type_version: ClassVar[int]
    is_shared: ClassVar[bool]

    def __init_subclass__(cls, type_id: str = "", version: int = 1, shared: bool = False) -> None:
        cls.type_id, cls.type_version, cls.is_shared = type_id, version, shared
        if type_id in _types and _types[type_id].__qualname__ != cls.__qualname__:
            raise TypeError(f"The type id {type_id!r} already belongs to {_types[type_id].__qualname__}.")
        if type_id:
            _types[type_id] = cls

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle the saved fields alone, because a copied cache could fall out of step with them."""
        return _rebuilt, (type(self), {field.name: getattr(self, field.name) for field in saved_fields(self)})


def _rebuilt(kind: type[Stored], fields: dict[str, Any]) -> Stored:
    """Make a stored object from its saved fields."""
    return kind(**fields)


def saved_fields(stored: Any) -> list[dataclasses.Field[Any]]:
    """List the fields of a stored type or object that go into a file."""
    return [field for field in dataclasses.fields(stored) if field.init]


def stored_type(type_id: str) -> type[Stored]:
    """Find the class that has an id. A file can name nothing else, so opening one runs no code from it."""
    for module in () if type_id in _types else (*_LATE_MODULES, *(one.module for one in registered_methods().values())):
        if type_id not in _types:
            import_module(module)
    if type_id not in _types:
        raise ValueError(f"{type_id!r} is not a part of a sensor")
    return _types[type_id]
