"""Address a node by its id, or by its browse path: the names on the way to it from the Objects folder."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import batched
from typing import Annotated, NamedTuple

from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.uaerrors import UaError
from pydantic import AfterValidator

from lablag._utils.errors import suggest
from lablag.historians.opcua.browsing import References, neighbours
from lablag.historians.opcua.session import OpcUaSession

_ID, _BY_URI = re.compile(r"(nsu?|[isgb])="), re.compile(r"nsu=(.+?);([isgb]=.*)")
_OBJECTS, _SERVER = ua.NodeId.numeric(ObjectIds.ObjectsFolder), ua.NodeId.numeric(ObjectIds.Server)
_ABOUT_A_TAG = tuple(map(ua.NodeId.numeric, (ObjectIds.HasProperty, ObjectIds.HasHistoricalConfiguration)))
_DEEPEST = 32  # a server may make up nodes without end

type Names = tuple[str, ...]


def node_id(address: str, namespaces: list[str]) -> ua.NodeId | None:
    """Parse a node's id, or give None if it names a namespace that the server lacks."""
    if by_uri := _BY_URI.fullmatch(address):
        if by_uri[1] not in namespaces:
            return None
        address = f"ns={namespaces.index(by_uri[1])};{by_uri[2]}"
    return ua.NodeId.from_string(address)


def _id_text(node: ua.NodeId, namespaces: list[str]) -> str:
    """Write a node's id with its namespace's URI, which outlasts its number."""
    if not 0 < node.NamespaceIndex < len(namespaces):
        return node.to_string()
    return f"nsu={namespaces[node.NamespaceIndex]};{node.to_string().partition(';')[2]}"


def _path_text(names: Names) -> str:
    """Write a browse path, with & before a name's own / or &, as OPC UA does (Part 4, A.2)."""
    text = "/".join(re.sub(r"[/&]", r"&\g<0>", name) for name in names)
    return f"/{text}" if len(names) == 1 or _ID.match(text) else text


def _names(path: str) -> Names:
    """Split a browse path into its names."""
    return tuple(re.sub(r"&([/&])", r"\1", name) for name in re.findall(r"(?:&[/&]|[^/])+", path))


def _check_address(address: str) -> str:
    """Refuse a text that is neither a node's id nor a browse path."""
    try:
        if _ID.match(address) or "/" not in address or not _names(address):
            ua.NodeId.from_string(by_uri[2] if (by_uri := _BY_URI.fullmatch(address)) else address)
    except UaError:
        raise ValueError(
            f"{address!r} is not a node's id or a browse path. Write it as ns=2;s=Name, nsu=URI;s=Name or Folder/Name"
        ) from None
    return address


Address = Annotated[str, AfterValidator(_check_address)]


class Located(NamedTuple):
    """The node of each address that leads to one, and for each other the reason. An id's node may not exist."""

    nodes: dict[str, ua.NodeId]
    faults: dict[str, str]


async def locate(session: OpcUaSession, addresses: Iterable[str]) -> Located:
    """Find the nodes of some addresses, browsing each folder on their paths once."""
    located, namespaces = Located({}, {}), await session.client.get_namespace_array()
    folders: dict[ua.NodeId, dict[str, list[ua.NodeId]]] = {}

    async def follow(names: Names) -> ua.NodeId:
        node = _OBJECTS
        for name in names:
            if node not in folders:
                folders[node] = {}
                for one in (await neighbours(session, [node]))[0]:
                    folders[node].setdefault(one.BrowseName.Name or "", []).append(one.NodeId)
            if name not in folders[node]:
                raise ValueError(f"there is no {name!r} on that path. {suggest(name, folders[node])}".rstrip(". "))
            node, *others = folders[node][name]
            if others:
                raise ValueError(f"several nodes on that path are called {name!r}, so give the node's id")
        return node

    for address in addresses:
        try:
            found = (
                node_id(address, namespaces) if _ID.match(_check_address(address)) else await follow(_names(address))
            )
            if found is None:
                raise ValueError("the server has no such namespace")
            located.nodes[address] = found
        except ValueError as error:
            located.faults[address] = str(error)
    return located


async def readable_addresses(session: OpcUaSession, nodes: dict[str, ua.NodeId]) -> dict[str, str]:
    """Give the shortest browse path for each address that is an id, if one leads to its node and to no other."""
    parents: dict[ua.NodeId, References] = {}

    async def climb(start: ua.NodeId, name: str) -> Names:
        level: dict[ua.NodeId, Names] = {start: (name,)}
        seen = {start}
        for _ in range(_DEEPEST):
            new = [node for node in level if node not in parents]
            parents.update(zip(new, await neighbours(session, new, direction=ua.BrowseDirection.Inverse), strict=True))
            above: dict[ua.NodeId, Names] = {}
            for node, names in level.items():
                for one in parents[node]:
                    if one.NodeId == _OBJECTS:
                        return names
                    if one.NodeId not in seen:
                        seen.add(one.NodeId)
                        above[one.NodeId] = (one.BrowseName.Name or "", *names)
            level = above
        return ()

    ids = {address: node for address, node in nodes.items() if _ID.match(address)}
    called = await session.attributes(list(ids.values()), AttributeIds.BrowseName)
    paths = {
        address: _path_text(await climb(node, name.Name or ""))
        for (address, node), (name,) in zip(ids.items(), called, strict=True)
        if name
    }
    led_to = (await locate(session, paths.values())).nodes
    return {one: paths[one] if led_to.get(paths.get(one, "")) == node else one for one, node in nodes.items()}


async def walk_variables(session: OpcUaSession) -> AsyncIterator[dict[str, ua.NodeId]]:
    """Yield the plant's variables by address, a batch at a time and the nearest first, each of them once.

    A variable whose path would not lead to it alone is addressed by its id.
    """
    namespaces, seen = await session.client.get_namespace_array(), {_OBJECTS, _SERVER}
    level: Sequence[tuple[ua.NodeId, Names | None]] = [(_OBJECTS, ())]
    for _ in range(_DEEPEST):
        below = []
        for batch in batched(level, session.limits.browse, strict=False):
            variables = {}
            for (_, path), children in zip(batch, await neighbours(session, [one for one, _ in batch]), strict=True):
                counts = Counter(one.BrowseName.Name for one in children)
                for one in children:
                    if one.NodeId in seen or one.ReferenceTypeId in _ABOUT_A_TAG:
                        continue
                    seen.add(one.NodeId)
                    name = one.BrowseName.Name
                    own = (*path, name) if path is not None and name and counts[name] == 1 else None
                    below.append((one.NodeId, own))
                    if one.NodeClass == ua.NodeClass.Variable:
                        variables[_path_text(own) if own else _id_text(one.NodeId, namespaces)] = one.NodeId
            yield variables
        level = below
