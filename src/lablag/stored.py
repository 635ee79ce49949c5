"""Turn fitted objects into JSON and named arrays, and back, without ever running code from the file."""

import dataclasses
import math
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

_PACKAGES = ("timeline", "flowsheet", "models", "methods", "engine", "evaluation", "energy", "sensor", "live")


class Stored:
    """Base of every dataclass that may be saved. Its `init` fields are its whole state; all else is a cache.

    A field holds None, a bool, number, string or bytes, an array, another `Stored`, or a list, tuple or dict of
    these. The class's module, name and fields are part of the file format.
    """

    saved_once: ClassVar[bool] = False  # true of a large part that several others hold

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle the state alone, as saving does. A copied cache could fall out of step with it."""
        return type(self), tuple(_state(self).values())


def _state(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}


def flatten(value: Any, arrays: dict[str, Any], path: str = "", once: list[int] | None = None) -> Any:
    """The JSON form of `value`. Arrays move to `arrays`, under names that say where they stood."""
    once = [] if once is None else once
    if isinstance(value, Stored):
        if id(value) in once:
            return {"again": once.index(id(value))}
        once += [id(value)] * value.saved_once
        kind = f"{type(value).__module__.removeprefix('lablag.')}.{type(value).__name__}"
        return {"type": kind, "fields": flatten(_state(value), arrays, path, once)["dict"]}
    if isinstance(value, dict):
        return {"dict": {key: flatten(item, arrays, f"{path}/{key}", once) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        items = [flatten(item, arrays, f"{path}/{place}", once) for place, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, np.ndarray | bytes):
        name = path if path not in arrays else f"{path}#{len(arrays)}"
        if isinstance(value, bytes):
            arrays[name] = np.frombuffer(value, np.uint8)
            return {"bytes": name}
        arrays[name] = np.asarray(value, order="C")
        return {"array": name}
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, float) and not math.isfinite(plain):
        return {"float": str(plain)}
    if plain is None or isinstance(plain, bool | int | float | str):
        return plain
    raise TypeError(f"{path} is a {type(value).__name__}, which cannot be saved")


def restore(tree: Any, arrays: dict[str, Any], once: list[Stored] | None = None) -> Any:
    """The inverse of `flatten`. It builds `Stored` classes of this package and nothing else."""
    once = [] if once is None else once
    match tree:
        case {"type": str(kind), "fields": dict(fields)}:
            part = _stored_class(kind)(**{name: restore(item, arrays, once) for name, item in fields.items()})
            once += [part] * part.saved_once
            return part
        case {"again": int(place)}:
            return once[place]
        case {"dict": dict(items)}:
            return {key: restore(item, arrays, once) for key, item in items.items()}
        case {"tuple": list(items)}:
            return tuple(restore(item, arrays, once) for item in items)
        case {"array": str(name)}:
            return arrays[name]
        case {"bytes": str(name)}:
            return arrays[name].tobytes()
        case {"float": str(text)}:
            return float(text)
        case list():
            return [restore(item, arrays, once) for item in tree]
        case dict():
            raise ValueError(f"unknown entry with keys {sorted(tree)}")
    return tree


def _stored_class(kind: str) -> type[Stored]:
    module, _, name = kind.rpartition(".")
    found = getattr(import_module(f"lablag.{module}"), name, None) if kind.split(".")[0] in _PACKAGES else None
    if not (isinstance(found, type) and issubclass(found, Stored)):
        raise ValueError(f"{kind!r} is not a part of a sensor")
    return found
