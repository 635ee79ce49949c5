"""List the nodes next to others in a server's address space."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

from asyncua import ua
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaError

from lablag.historians.opcua.session import OpcUaSession

type References = list[ua.ReferenceDescription]

_PAGE, _TRIES, _MOST_IDLE_PAGES = 1000, 3, 100
_WANT_OF_POINTS = (StatusCodes.BadNoContinuationPoints, StatusCodes.BadContinuationPointInvalid)


async def neighbours(
    session: OpcUaSession,
    nodes: Sequence[ua.NodeId],
    reference: int = ObjectIds.HierarchicalReferences,
    direction: ua.BrowseDirection = ua.BrowseDirection.Forward,
) -> list[References]:
    """List each node's objects and variables on this server. A node that may not be browsed has none."""
    kinds = ua.UInt32(ua.NodeClass.Object | ua.NodeClass.Variable)
    fields = ua.UInt32(ua.BrowseResultMask.All)
    asked = [ua.BrowseDescription(one, direction, ua.NodeId.numeric(reference), True, kinds, fields) for one in nodes]
    found = []
    for batch in batched(asked, session.limits.browse, strict=False):
        for item, references in zip(batch, await _browse(session, batch), strict=True):
            for _ in range(_TRIES):  # alone, a node needs only one continuation point
                if references is None:
                    [references] = await _browse(session, [item])
            if references is None:
                raise UaError(f"the server cannot list all that is in {item.NodeId.to_string()}")
            found.append(references)
    return found


async def _browse(session: OpcUaSession, items: Sequence[ua.BrowseDescription]) -> list[References | None]:
    """Read every page of some nodes' references. A node whose continuation point was refused or lost gets None."""
    client = session.client.uaclient
    results = await client.browse(ua.BrowseParameters(ua.ViewDescription(), ua.UInt32(_PAGE), list(items)))
    found: dict[int, dict[ua.NodeId, ua.ReferenceDescription]] = {at: {} for at in range(len(items))}
    points: dict[int, Any] = dict.fromkeys(found)
    idle = 0
    while points:
        answered, points, before = zip(points, results, strict=True), {}, sum(map(len, found.values()))
        for at, result in answered:
            if result.StatusCode.value in _WANT_OF_POINTS:
                del found[at]
                continue
            if found[at]:  # a part must not pass for the whole
                result.StatusCode.check()
            for one in result.References or ():
                if not getattr(one.NodeId, "ServerIndex", 0):
                    found[at].setdefault(ua.NodeId(one.NodeId.Identifier, one.NodeId.NamespaceIndex), one)
            if result.ContinuationPoint:
                points[at] = result.ContinuationPoint
        if points:
            idle = idle + 1 if sum(map(len, found.values())) == before else 0
            results = await client.browse_next(ua.BrowseNextParameters(idle > _MOST_IDLE_PAGES, list(points.values())))
            if idle > _MOST_IDLE_PAGES:
                raise UaError("the server repeats one page")
    return [
        [replace(one, NodeId=node) for node, one in found[at].items()] if at in found else None
        for at in range(len(items))
    ]
