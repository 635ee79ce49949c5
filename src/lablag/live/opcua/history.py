"""Refill the readings that were missed from the OPC UA server's history."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

from asyncua import ua
from asyncua.client.client import Client
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaError, UaStatusCodeError

from lablag.journal.entries import Reading

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_LONG_BEFORE = datetime(1900, 1, 1, tzinfo=UTC)
_NO_DATA = (StatusCodes.GoodNoData, StatusCodes.BadNoData, StatusCodes.BadBoundNotFound)
_NO_HISTORY = (
    StatusCodes.BadHistoryOperationUnsupported,
    StatusCodes.BadServiceUnsupported,
    StatusCodes.BadNotImplemented,
)


def to_stamp(moment: datetime) -> int:
    """Convert a datetime with a zone to nanoseconds since 1970."""
    return (moment - _EPOCH) // _MICROSECOND * 1000


def to_moment(stamp: int) -> datetime:
    """Convert nanoseconds since 1970 to a datetime in UTC."""
    return _EPOCH + stamp // 1000 * _MICROSECOND


async def read_history(
    client: Client, node: ua.NodeId, since: int, until: int
) -> tuple[list[ua.DataValue], str | None]:
    """Read a node's history, from the value that stood at `since` to the last before `until`, and give any fault.

    A node that keeps no history gives nothing, and that is no fault.
    """
    found: list[ua.DataValue] = []
    fault = None
    try:
        found = await _read_raw(client, node, to_moment(since), to_moment(until))
        # Not every server gives bounding values, but times in reverse ask for the newest first.
        found = await _read_raw(client, node, to_moment(since), _LONG_BEFORE, only_one=True) + found
    except UaStatusCodeError as error:
        fault = None if error.code in _NO_HISTORY else ua.StatusCode(ua.UInt32(error.code)).name
    except (UaError, TimeoutError) as error:
        fault = str(error)[:100] or "the server does not answer"
    dated = {to_stamp(one.SourceTimestamp): one for one in found if one.SourceTimestamp}
    return [dated[stamp] for stamp in sorted(dated) if stamp < until], fault


async def _read_raw(
    client: Client, node: ua.NodeId, start: Any, end: Any, *, only_one: bool = False
) -> list[ua.DataValue]:
    """Read every page of a node's raw history, or raise an error.

    A part will not do, since its last value would seem to have stood ever since. The library's own call asks for both
    stamps, which a historian that keeps only the source's must refuse (Part 11, 4.3), and fails on an answer with no
    data.
    """
    details = ua.ReadRawModifiedDetails(False, start, end, ua.UInt32(only_one), ReturnBounds=False)

    async def ask(point: Any, *, release: bool = False) -> ua.HistoryReadResult:
        """Request the page at a continuation point, or release that point."""
        item = ua.HistoryReadValueId(node, ContinuationPoint=point)
        request = ua.HistoryReadParameters(details, ua.TimestampsToReturn.Source, release, [item])
        return (await client.uaclient.history_read(request))[0]

    found: list[ua.DataValue] = []
    point = None
    while True:
        result = await ask(point)
        if result.StatusCode.value not in _NO_DATA:
            result.StatusCode.check()
        page = getattr(result.HistoryData, "DataValues", None) or []
        if not result.ContinuationPoint:
            found += page
            break
        if result.ContinuationPoint == point and page == found[len(found) - len(page) :]:
            raise UaError("the server repeats one page")
        found, point = found + page, result.ContinuationPoint
        if only_one and found:
            await ask(point, release=True)  # a session may hold only a few
            break
    return [one for one in found if not (one.StatusCode and one.StatusCode.value in _NO_DATA)]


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
