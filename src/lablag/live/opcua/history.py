"""Refill the readings that were missed from the OPC UA server's history."""

from collections.abc import Collection

from asyncua import ua
from asyncua.ua.uaerrors import UaError

from lablag.historians.opcua.faults import fault_name
from lablag.historians.opcua.history import Stamped, last_before, raw_history
from lablag.historians.opcua.session import OpcUaSession
from lablag.journal.entries import Reading

_NO_HISTORY = ("BadHistoryOperationUnsupported", "BadServiceUnsupported", "BadNotImplemented")


async def read_history(
    session: OpcUaSession, node: ua.NodeId, since: int, until: int
) -> tuple[list[ua.DataValue], str | None]:
    """Read a node's history, from the value that stood at `since` to the last before `until`, and give any fault.

    A node that keeps no history gives nothing, and that is no fault. A part will not do, since its last value would
    seem to have stood ever since.
    """
    found: list[Stamped] = []
    fault = None
    try:
        found = [one async for page in raw_history(session, node, since, until) for one in page]
        found = await last_before(session, node, since) + found
    except (UaError, TimeoutError) as error:
        fault = None if fault_name(error) in _NO_HISTORY else fault_name(error)
    return list(dict(found).values()), fault


def join_history(
    past: dict[str, list[Reading]], live: dict[str, list[Reading]], since: int, inputs: Collection[str]
) -> list[Reading]:
    """Join each tag's history to its live values, from when the history starts or, with none, all tags are known.

    Otherwise the old stamp of a resting set point would make steps of it alone, all through an outage.
    """
    known = max((live[tag][0].time for tag in live if live[tag] and tag in inputs), default=since)
    start = max(since, min((past[tag][0].time for tag in past if past[tag] and tag in inputs), default=known))
    readings = []
    for tag in live:
        every = past.get(tag, []) + live[tag]
        if tag in inputs:  # an analyzer's stamp is a sample time, and must stay
            standing = [one._replace(time=start) for one in every if one.time <= start]
            every = standing[-1:] + [one for one in every if one.time > start]
        readings += every
    return readings
