"""Turn stored objects into JSON and named arrays, and back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lablag.storage.estimators import dump_estimator
from lablag.storage.stored import Stored, saved_fields

ESTIMATOR = "scikit-learn-estimator"  # the id of any estimator of the user's own


@dataclass(eq=False)
class Node:
    """A stored object as a file describes it, before any class is built. Migrations work on these."""

    type_id: str
    version: int
    fields: dict[str, Any]


_NESTING = frozenset([Node, dict, list, tuple])


@dataclass
class Encoder:
    """Writes one object as three JSON trees, for its model, state and report, and as arrays named by their place."""

    arrays: dict[str, Any] = field(default_factory=dict)
    _apart: dict[str, dict[str, Any]] = field(default_factory=lambda: {"state": {}, "report": {}})
    _shared: list[int] = field(default_factory=list)

    def content(self, value: Any) -> dict[str, Any]:
        """Encode `value`. Where the model holds state or report data, it refers to them by their path."""
        return {"model": self._encode(value, "model", ""), **self._apart}

    def _encode(self, value: Any, part: str, path: str) -> Any:
        if isinstance(value, Stored):
            return self._encode_stored(value, part, path)
        if isinstance(value, dict):
            return {"dict": {key: self._encode(item, part, f"{path}/{key}") for key, item in value.items()}}
        if isinstance(value, list | tuple):
            items = [self._encode(item, part, f"{path}/{place}") for place, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, np.ndarray | bytes):
            name = part + path + f"#{len(self.arrays)}" * (part + path in self.arrays)
            is_bytes = isinstance(value, bytes)
            self.arrays[name] = np.frombuffer(value, np.uint8) if is_bytes else np.asarray(value, order="C")
            return {"bytes" if is_bytes else "array": name}
        plain = value.item() if isinstance(value, np.generic) else value
        if isinstance(plain, float) and not math.isfinite(plain):
            return {"float": str(plain)}
        if plain is None or isinstance(plain, bool | int | float | str):
            return plain
        if hasattr(value, "get_params"):
            return {
                "type": ESTIMATOR,
                "version": 1,
                "fields": {"skops": self._encode(dump_estimator(value), part, path)},
            }
        raise TypeError(f"{path} is a {type(value).__name__}, which cannot be saved")

    def _encode_stored(self, value: Stored, part: str, path: str) -> dict[str, Any]:
        if not value.type_id:
            raise TypeError(f"{type(value).__name__} needs a type_id in its class statement before it can be saved")
        if id(value) in self._shared:
            return {"again": self._shared.index(id(value))}
        self._shared += [id(value)] * value.is_shared
        fields = {}
        for one in saved_fields(value):
            own_part, own_path = one.metadata.get("part", part) if part == "model" else part, f"{path}/{one.name}"
            fields[one.name] = self._encode(getattr(value, one.name), own_part, own_path)
            if own_part != part:
                self._apart[own_part][own_path], fields[one.name] = fields[one.name], {own_part: own_path}
        marks = {"shared": True} if value.is_shared else {}
        return {"type": value.type_id, "version": value.type_version, **marks, "fields": fields}


def decode(content: dict[str, Any], arrays: dict[str, Any]) -> Any:
    """Turn a saved sensor's JSON and arrays into a tree of plain values, with a `Node` for each stored object."""
    shared: list[Node] = []

    def read(tree: Any) -> Any:
        if not isinstance(tree, dict):
            return list(map(read, tree)) if isinstance(tree, list) else tree
        match tree:
            case {"array": str(name)}:
                return arrays[name]
            case {"type": str(type_id), "version": int(version), "fields": dict(fields)}:
                node = Node(type_id, version, {})
                shared.extend([node] * tree.get("shared", False))
                node.fields = {name: read(item) for name, item in fields.items()}
                return node
            case {"again": int(place)}:
                return shared[place]
            case {"state": str(path)} | {"report": str(path)}:
                return read(content[next(iter(tree))].pop(path))  # only once, so that a small file stays small
            case {"dict": dict(items)}:
                return {key: read(item) for key, item in items.items()}
            case {"tuple": list(items)}:
                return tuple(map(read, items))
            case {"bytes": str(name)}:
                return arrays[name].tobytes()
            case {"float": str(text)}:
                return float(text)
        raise ValueError(f"unknown entry with keys {sorted(tree)}")

    return read(content["model"])


def map_nodes(tree: Any, change: Callable[[Node], Any]) -> Any:
    """Replace each node by what `change` makes of it, innermost first. A shared node stays shared."""
    done: dict[Node, Any] = {}

    def visit(value: Any) -> Any:
        if (kind := type(value)) is dict:
            return {key: visit(item) if type(item) in _NESTING else item for key, item in value.items()}
        if kind is Node:
            if value not in done:
                done[value] = change(Node(value.type_id, value.version, visit(value.fields)))
            return done[value]
        return kind([visit(item) if type(item) in _NESTING else item for item in value]) if kind in _NESTING else value

    return visit(tree)
