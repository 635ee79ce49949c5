"""Read what a server says about its variables: units, descriptions, names of states, and whether there is history."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds

from lablag.historians.opcua.browsing import neighbours
from lablag.historians.opcua.session import OpcUaSession
from lablag.historians.opcua.values import States, content

_WANTED = ("EngineeringUnits", "EnumStrings", "EnumValues", "FalseState", "TrueState")


class VariableFacts(NamedTuple):
    """A variable's unit, and the names of its states if it is discrete."""

    unit: str
    states: States


def _text(value: Any) -> str:
    """Give the words of a localized text, and none for whatever else a server has put in its place."""
    return (value.Text or "") if isinstance(value, ua.LocalizedText) else value if isinstance(value, str) else ""


async def _properties(session: OpcUaSession, nodes: Sequence[ua.NodeId]) -> list[dict[str, Any]]:
    """Read those properties of each node that say what its values mean."""
    listed = await neighbours(session, nodes, ObjectIds.HasProperty)
    every = [{name: one.NodeId for one in own if (name := one.BrowseName.Name) in _WANTED} for own in listed]
    values = iter(await session.read(node for own in every for node in own.values()))
    return [{name: content(next(values)) for name in own if name} for own in every]


def _states(properties: dict[str, Any]) -> States:
    """Name the values of a variable or a data type, from whichever property it has for that."""
    names: dict[int, Any] = dict(enumerate((properties.get("FalseState"), properties.get("TrueState"))))
    if isinstance(listed := properties.get("EnumStrings"), list):
        names = dict(enumerate(listed))
    elif isinstance(listed := properties.get("EnumValues"), list):
        names = {one.Value: one.DisplayName for one in listed if isinstance(one, ua.EnumValueType)}
    return {value: _text(name) for value, name in names.items() if _text(name)}


async def variable_facts(session: OpcUaSession, nodes: Sequence[ua.NodeId]) -> list[VariableFacts]:
    """Give each variable's unit and states. An enumeration's states are those of its data type."""
    types = [kind for (kind,) in await session.attributes(nodes, AttributeIds.DataType)]
    defined = list({kind for kind in types if kind is not None and kind.NamespaceIndex})
    by_type = dict(zip(defined, map(_states, await _properties(session, defined)), strict=True))
    return [
        VariableFacts(
            _text(getattr(own.get("EngineeringUnits"), "DisplayName", "")), _states(own) or by_type.get(kind, {})
        )
        for own, kind in zip(await _properties(session, nodes), types, strict=True)
    ]


async def descriptions(session: OpcUaSession, nodes: Sequence[ua.NodeId]) -> list[str]:
    """Give each node's description."""
    return [_text(one) for (one,) in await session.attributes(nodes, AttributeIds.Description)]


async def have_history(session: OpcUaSession, nodes: Sequence[ua.NodeId]) -> list[bool]:
    """Tell of each variable whether the server says that it has a history."""
    rows = await session.attributes(nodes, AttributeIds.AccessLevel, AttributeIds.Historizing)
    return [bool(is_recorded or (access or 0) & ua.AccessLevel.HistoryRead.mask) for access, is_recorded in rows]
