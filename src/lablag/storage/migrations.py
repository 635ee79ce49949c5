"""Bring what a file holds up to the present version of each stored type, with pure functions on its fields."""

from collections.abc import Callable
from typing import Any

from lablag.storage import format_3
from lablag.storage.encoding import Node, decode, map_nodes

Fields = dict[str, Any]


def _backtest_with_ranges(fields: Fields) -> Fields:
    """Give a backtest no forecasts, and its gains no ranges, since the models of its folds are gone."""
    keys = "gain_range", "fold_gains", "held_across_folds", "dead_time_range_s", "dead_time_held_across_folds"
    return fields | {"forecasts": None, "responses": [one | dict.fromkeys(keys) for one in fields["responses"]]}


MIGRATIONS: dict[tuple[str, int], Callable[[Fields], Fields]] = {
    ("end-model", 1): lambda fields: fields | {"estimate_gain": 0 * fields["level"]},
    ("energy-record", 1): lambda fields: fields | {"means": {}},
    ("engine", 1): lambda fields: fields | {"forecasters": []},
    ("engine", 2): lambda fields: fields | {"by_age": []},
    ("history", 1): lambda fields: fields | {"starts": None},
    ("history", 2): lambda fields: fields | {"refused": None},
    ("input-pipeline", 1): lambda fields: fields | {"batches": None},
    ("input-pipeline", 2): lambda fields: fields | {"batch_starts": None},
    ("resampler", 1): lambda fields: fields | {"batch_column": None, "batch": 0.0},
    ("sensor", 1): lambda fields: fields | {"shutdowns": []},
    ("sensor", 2): lambda fields: fields | {"envelopes": []},
    ("target-estimator", 1): lambda fields: fields | {"given": None},
    ("backtest", 1): _backtest_with_ranges,
    ("backtest", 2): lambda fields: fields | {"batches": None},
}
"""For a type's id and version, the function that gives the fields of the next version."""


def migrated(document: dict[str, Any], arrays: dict[str, Any]) -> Any:
    """Decode a file's document, and give its nodes at their latest versions."""
    read = format_3.read if document["format"] <= 3 else decode
    return map_nodes(read(document["content"], arrays), _latest)


def _latest(node: Node) -> Node:
    while migrate := MIGRATIONS.get((node.type_id, node.version)):
        node = Node(node.type_id, node.version + 1, migrate(node.fields))
    return node
