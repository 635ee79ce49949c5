"""Read a gateway's JSON on a tag's own topic: a value, and its time and quality under any of their usual names."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from lablag._utils.errors import InputError
from lablag.journal.entries import Value
from lablag.live.clock import PlantClock
from lablag.live.messages import Measured

MEASURED: TypeAdapter[Any] = TypeAdapter(Measured)
_OBJECT = TypeAdapter(dict[str, Any])

# Names are compared by their letters alone, in lower case. The first that a payload has is taken.
_VALUES = ("value", "val", "v")
_TIMES = (
    *("sourcetimestamp", "sourcetime", "time", "timestamp", "timestampms", "timems", "timestamputc", "datetime"),
    *("ts", "tsms", "epoch", "t", "servertimestamp"),
)
_WRAPPERS = ("meta", "metadata", "properties")
# Every one of these that a payload has must be good.
_QUALITIES = ("quality", "qualitycode", "dataquality", "qual", "q", "qc", "good", "isgood", "valid", "isvalid")
_FAULT_FLAGS = ("bad", "isbad", "stale", "isstale")
_STATUSES = ("status", "statuscode")  # these may also speak of something else, such as a pump

_GOOD_WORD = re.compile(r"good.*|ok|true|valid")
_BAD_WORD = re.compile(r"(bad|uncertain|error|fail|fault|invalid|stale|offline|questionable|false).*")
_CLASSIC_GOOD = range(192, 256)  # OPC Classic's two quality bits, both set
_UA_UNCERTAIN = 2**30  # an OPC UA status code from here up is Uncertain or Bad
_EPOCH_SECONDS = 10**9, 5 * 10**9  # from 2001 to 2128, so that a count's size tells its unit


class TagPayload(NamedTuple):
    """The value and the time that a gateway's message gives for one tag."""

    value: Value  # None unless its quality is good
    time: int | None
    unknown_quality: str | None  # one that might mean good to its sender


def read_tag_payload(payload: bytes, clock: PlantClock, good_qualities: Collection[int | str]) -> TagPayload:
    """Read a gateway's JSON for one tag. Any `good_qualities` replace the usual meanings of a quality."""
    fields = _fields(_OBJECT.validate_json(payload))
    for wrapper in (fields[name] for name in _WRAPPERS if isinstance(fields.get(name), dict)):
        fields = _fields(wrapper) | fields
    time = next((_stamp(fields[name], clock) for name in _TIMES if fields.get(name) is not None), None)
    marks = {name: _mark(fields.get(name)) for name in (*_QUALITIES, *_FAULT_FLAGS, *_STATUSES)}
    verdicts = {name: _is_good(name, mark, good_qualities) for name, mark in marks.items() if mark is not None}
    if not all(verdicts.values()):
        unknown = (str(marks[name])[:40] for name, verdict in verdicts.items() if verdict is None)
        return TagPayload(None, time, next(unknown, None))
    for name in filter(fields.__contains__, _VALUES):
        return TagPayload(MEASURED.validate_python(fields[name], strict=True), time, None)
    raise InputError('It has no "value".')


def _fields(found: dict[str, Any]) -> dict[str, Any]:
    """Key a JSON object by the letters of its names alone, in lower case."""
    return {re.sub("[^a-z]", "", name.lower()): value for name, value in found.items()}


def _mark(quality: Any) -> Any:
    """Reduce a quality to a word in lower case, a number or a flag. OPC UA and Sparkplug wrap it in an object."""
    if isinstance(quality, dict):
        parts = _fields(quality)
        quality = next((parts[name] for name in ("symbol", "name", "code", "value") if name in parts), None)
    if not isinstance(quality, str):
        return quality
    word = quality.strip().lower()
    if re.fullmatch(r"-?[0-9]{1,10}|0x[0-9a-f]{1,8}", word):
        return int(word, 16 if word.startswith("0x") else 10)
    return word or None


def _is_good(name: str, mark: Any, good_qualities: Collection[int | str]) -> bool | None:
    """Tell whether a quality is good, or give None if that is unclear: 0 is bad in OPC Classic, and good in OPC UA."""
    if name in _FAULT_FLAGS:
        return mark in (False, "false")
    if good_qualities and name in _QUALITIES:
        return mark in [_mark(one) for one in good_qualities]
    if isinstance(mark, bool):
        return mark
    if isinstance(mark, str) and _BAD_WORD.fullmatch(mark):
        return False
    if isinstance(mark, int | float) and not 0 <= mark < _UA_UNCERTAIN:
        return False
    if name in _STATUSES or (_GOOD_WORD.fullmatch(mark) if isinstance(mark, str) else mark in _CLASSIC_GOOD):
        return True
    return None


def _stamp(time: Any, clock: PlantClock) -> int:
    """Read a time in ISO 8601, or in seconds, milliseconds, microseconds or nanoseconds since 1970."""
    text = str(time).strip()
    if re.fullmatch(r"[0-9]{10,19}(\.[0-9]{1,20})?|[0-9](\.[0-9]{1,20})?e\+[0-9]{2}", text):
        for per_second in (1, 10**3, 10**6, 10**9):
            if _EPOCH_SECONDS[0] <= Decimal(text) / per_second < _EPOCH_SECONDS[1]:
                return int(Decimal(text) * (10**9 // per_second))
    return clock.parse(text)
