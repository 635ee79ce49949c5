"""Refill what was missed from the server's history."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from asyncua import ua
from asyncua.common.node import Node
from asyncua.ua.uaerrors import UaStatusCodeError

from lablag.journal.entries import Reading

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_LONG_BEFORE = datetime(1900, 1, 1, tzinfo=UTC)


def to_stamp(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND * 1000


def to_moment(stamp: int) -> datetime:
    return _EPOCH + stamp // 1000 * _MICROSECOND


async def read_history(node: Node, since: int, until: int) -> list[ua.DataValue]:
    """From the value that stood at `since`, to the last before `until`. Nothing, if the node keeps no history."""
    found: list[ua.DataValue] = []
    with suppress(UaStatusCodeError, TimeoutError):
        found = await node.read_raw_history(to_moment(since), to_moment(until), return_bounds=False)
        # Not every server gives bounding values, but times in reverse ask for the newest first.
        found = await node.read_raw_history(to_moment(since), _LONG_BEFORE, 1, return_bounds=False) + found
    dated = {to_stamp(one.SourceTimestamp): one for one in found if one.SourceTimestamp}
    return [dated[stamp] for stamp in sorted(dated) if stamp < until]


def joined(
    past: dict[str, list[Reading]], live: dict[str, list[Reading]], since: int, inputs: Collection[str]
) -> list[Reading]:
    """History and then the subscription's values, from when the history starts or, with none, all tags are known.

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
