"""Read a node's raw history, whole, from servers that page it well or badly.

A request names one node, and one continuation point is held at a time, which is within any server's limits.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from asyncua import ua
from asyncua.ua.uaerrors import (
    BadContinuationPointInvalid,
    BadInvalidTimestampArgument,
    BadNoContinuationPoints,
    UaError,
)

from lablag.historians.opcua.session import OpcUaSession
from lablag.historians.opcua.values import code_of, quality_of, stamp_of, to_moment, to_stamp

type Stamped = tuple[int, ua.DataValue]

_MILLISECOND, _MINUTE = 10**6, 60 * 10**9
_LONG_BEFORE = to_stamp(datetime(1900, 1, 1, tzinfo=UTC))
_NO_DATA = ("GoodNoData", "BadNoData", "BadBoundNotFound", "BadBoundNotSupported")
_HAS_FLAGS, _MADE_UP = 0x400, 0b11  # a status code's InfoType, and its Calculated and Interpolated bits (Part 4)
_TRIES, _MOST_IDLE_PAGES, _FEW = 3, 1000, 4


def _is_recorded(data: ua.DataValue) -> bool:
    """Tell a value that was stored from one that the server made up for this reply."""
    code = code_of(data)
    return not code or not (quality_of(data) in _NO_DATA or (code & _HAS_FLAGS and code & _MADE_UP))


def _stamped(data: ua.DataValue) -> Stamped:
    """Pair a value with its time."""
    if (stamp := stamp_of(data)) is None:
        raise UaError("the server gives history with no time stamps")
    return stamp, data


async def _pages(
    session: OpcUaSession, node: ua.NodeId, start: int, end: int, most: int
) -> AsyncGenerator[list[Stamped]]:
    """Yield the pages of one request, and release its continuation point if they are not read to the end.

    The library's own call asks for both stamps, which a historian that keeps only the source's must refuse (Part 11,
    4.3), and fails on an answer with no data.
    """
    times: Any = to_moment(start), to_moment(end)
    details = ua.ReadRawModifiedDetails(False, times[0], times[1], ua.UInt32(most), ReturnBounds=False)
    point: Any = None

    async def ask(*, release: bool) -> list[ua.HistoryReadResult]:
        item = ua.HistoryReadValueId(node, ContinuationPoint=point)
        request = ua.HistoryReadParameters(details, ua.TimestampsToReturn.Source, release, [item])
        return await session.client.uaclient.history_read(request)

    page: list[Stamped] = []
    idle = 0  # a slow server may send empty pages while it searches
    while True:
        [result] = await ask(release=False)
        if result.StatusCode.name not in _NO_DATA:
            result.StatusCode.check()
        point, before = result.ContinuationPoint, page
        try:
            page = [_stamped(one) for one in getattr(result.HistoryData, "DataValues", None) or () if _is_recorded(one)]
            idle = idle + 1 if not page or page == before else 0
            if idle > (_TRIES if page else _MOST_IDLE_PAGES):
                raise UaError("the server repeats one page")
            if page:
                yield page
        except GeneratorExit, UaError:
            if point:
                with suppress(OSError, UaError):  # it ends with the session anyway
                    await ask(release=True)
            raise
        if not point:
            return


class _Cursor:
    """How far a history has been read, so that pages may overlap and no value is given twice."""

    def __init__(self, since: int) -> None:
        self.time = since
        self.at_time = 0  # how many values had that very stamp
        self._recent: set[tuple[int, int, str]] = set()

    def advance(self, page: list[Stamped], start: int, end: int) -> list[Stamped]:
        """Give those of a page's values from `start` to before `end` that are new, in order of time."""
        keyed = {
            (t, code_of(one), repr(one.Value and one.Value.Value)): (t, one) for t, one in page if start <= t < end
        }
        new = sorted((one for key, one in keyed.items() if key not in self._recent), key=itemgetter(0))
        if new:
            if new[0][0] < self.time:
                raise UaError("the server gives history out of order")
            self._recent = {key for key in self._recent if key[0] == self.time} | keyed.keys()
            self.time = new[-1][0]
            self.at_time = sum(key[0] == self.time for key in self._recent)
        return new


async def raw_history(session: OpcUaSession, node: ua.NodeId, since: int, until: int) -> AsyncGenerator[list[Stamped]]:
    """Yield every value stamped from `since` to just before `until`, in order and in pages, or raise an error.

    Some servers cut a reply short with no sign, so the end is believed only when asking again from the last stamp
    brings nothing new. That also mends a lost continuation point. A server with none to give is asked for less time.
    """
    cursor, start, span, longest, failures = _Cursor(since), since, until - since, 0, 0
    while start < until:
        end, count, has_advanced, is_complete = min(until, start + span), 0, False, False
        # The end is asked for a little late, since a server may round it down.
        pages = _pages(session, node, start, end + _MILLISECOND, session.limits.history_values)
        try:
            async with aclosing(pages):
                async for page in pages:
                    count, is_complete = count + len(page), is_complete or any(stamp >= end for stamp, _ in page)
                    is_past_a_crowd = cursor.at_time > 1 and start == cursor.time + _MILLISECOND
                    if new := cursor.advance(page, start, end):
                        if is_past_a_crowd:
                            raise UaError("the server cuts its reply short within one time stamp")
                        has_advanced, failures = True, 0
                        yield new
        except BadContinuationPointInvalid:
            if (failures := failures + 1) > _TRIES:
                raise
        except BadNoContinuationPoints:
            if (span := (end - start) // 2) < _MILLISECOND:
                raise
        else:
            longest = max(longest, count)
            if not (is_complete or has_advanced) and count == longest > 0 and start == cursor.time:
                start += _MILLISECOND  # this one stamp's values may be all that a reply can hold
            elif is_complete or not has_advanced:
                start, span = end, 2 * span
        start = max(start, cursor.time)


async def last_before(session: OpcUaSession, node: ua.NodeId, at: int) -> list[Stamped]:
    """Give the last value that was recorded before a time, if there is one.

    A bounding value may be interpolated, so the times are given in reverse, which asks for the newest first. A server
    that cannot answer so is read forwards, from ever further back.
    """
    found: list[Stamped] = []
    with suppress(BadNoContinuationPoints, BadInvalidTimestampArgument):
        async with aclosing(
            _pages(session, node, at - 1, _LONG_BEFORE, min(_FEW, session.limits.history_values))
        ) as pages:
            async for page in pages:
                if found := [one for one in page if one[0] < at]:
                    break
        if not found or found[0][0] >= found[-1][0]:
            return found[:1]
    found, span = [], _MINUTE
    while not found and at > _LONG_BEFORE:
        async for page in raw_history(session, node, max(at - span, _LONG_BEFORE), at):
            found = page[-1:]
        at, span = at - span, 8 * span
    return found
