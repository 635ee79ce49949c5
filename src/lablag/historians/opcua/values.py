"""Convert OPC UA's data values and times to lablag's."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes, get_name_and_doc

from lablag.historians.source import PresentValue
from lablag.journal.entries import Value

type States = Mapping[int, str]
"""The names of a discrete tag's values."""

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_WITHOUT_FLAGS = 0xFFFF0000
# These Uncertain values are not measurements of the present, so `accept_uncertain` does not let them in.
_NOT_MEASURED = (
    StatusCodes.UncertainNoCommunicationLastUsableValue,
    StatusCodes.UncertainLastUsableValue,
    StatusCodes.UncertainInitialValue,
)


def to_stamp(moment: datetime) -> int:
    """Convert a datetime with a zone to nanoseconds since 1970."""
    return (moment - _EPOCH) // _MICROSECOND * 1000


def to_moment(stamp: int) -> datetime:
    """Convert nanoseconds since 1970 to a datetime in UTC."""
    return _EPOCH + stamp // 1000 * _MICROSECOND


def stamp_of(data: ua.DataValue) -> int | None:
    """Give a value's time at its source, or else at the server. OPC UA writes a missing time as the year 1601."""
    moments = (one for one in (data.SourceTimestamp, data.ServerTimestamp) if one and one.year >= 1900)
    return next(map(to_stamp, moments), None)


def code_of(data: ua.DataValue) -> int:
    """Give a value's status code, with its flags."""
    return data.StatusCode.value if data.StatusCode else 0


def quality_of(data: ua.DataValue) -> str:
    """Give the name of a value's status code."""
    return get_name_and_doc(code_of(data) & _WITHOUT_FLAGS)[0]


def is_usable(data: ua.DataValue, *, accept_uncertain: bool) -> bool:
    """Tell whether a value's quality lets a sensor use it."""
    severity = code_of(data) >> 30  # 0 is good, and 1 uncertain
    return severity <= accept_uncertain and code_of(data) & _WITHOUT_FLAGS not in _NOT_MEASURED


def content(data: ua.DataValue) -> Any:
    """Give what an attribute or a property holds, or None if it could not be read."""
    return data.Value.Value if data.Value and is_usable(data, accept_uncertain=False) else None


def plain(data: ua.DataValue, states: States) -> Value:
    """Give a value as a number or a text, whatever its quality, or None if it is neither."""
    value: Any = data.Value.Value if data.Value else None
    if isinstance(value, ua.LocalizedText):
        value = value.Text
    if isinstance(value, str):
        return value
    if not isinstance(value, int | float) or not math.isfinite(value):
        return None
    # A value with no name stays a state, since a tag is all numbers or all states.
    return states.get(int(value), str(int(value))) if states and value == int(value) else float(value)


def present_value(data: ua.DataValue, states: States, *, accept_uncertain: bool) -> PresentValue:
    """Give a node's value and its time, or why it has no good one."""
    if not is_usable(data, accept_uncertain=accept_uncertain):
        return PresentValue(None, stamp_of(data), quality_of(data))
    value = plain(data, states)
    return PresentValue(value, stamp_of(data), "it is neither a number nor a text" if value is None else None)
