"""Read the parts of a gateway's JSON: a value, and its time and quality in any of their usual names and forms."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

from lablag._utils.errors import InputError
from lablag.live.clock import PlantClock
from lablag.live.mqtt.settings import TimeUnit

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
CLASSIC_GOOD = range(192, 256)  # OPC Classic's two quality bits, both set
_UA_UNCERTAIN = 2**30  # an OPC UA status code from here up is Uncertain or Bad
_EPOCH_SECONDS = 10**9, 5 * 10**9  # from 2001 to 2128, so that a count's size tells its unit
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def usual_fields(found: dict[str, Any]) -> dict[str, Any]:
    """Give an object's fields, and those under its usual wrappers, by names that can be compared."""
    fields = _fields(found)
    for wrapper in [fields[name] for name in _WRAPPERS if isinstance(fields.get(name), dict)]:
        fields = _fields(wrapper) | fields
    return fields


def usual_value(fields: dict[str, Any]) -> Any:
    """Give the value that stands under one of its usual names."""
    for name in filter(fields.__contains__, _VALUES):
        return fields[name]
    raise InputError('It has no "value".')


def usual_time(fields: dict[str, Any]) -> Any:
    """Give the time that stands under one of its usual names, if any."""
    return next((fields[name] for name in _TIMES if fields.get(name) is not None), None)


def judge_quality(fields: dict[str, Any], good_qualities: Collection[int | str]) -> tuple[bool, str | None]:
    """Tell whether every quality among the fields is good, and give one that might mean good to its sender.

    Any `good_qualities` replace the usual meanings of a quality.
    """
    marks = {name: _mark(fields.get(name)) for name in (*_QUALITIES, *_FAULT_FLAGS, *_STATUSES)}
    verdicts = {name: _is_good(name, mark, good_qualities) for name, mark in marks.items() if mark is not None}
    unknown = (str(marks[name])[:40] for name, verdict in verdicts.items() if verdict is None)
    return all(verdicts.values()), next(unknown, None)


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
    if name in _STATUSES or (_GOOD_WORD.fullmatch(mark) if isinstance(mark, str) else mark in CLASSIC_GOOD):
        return True
    return None


def read_stamp(time: Any, clock: PlantClock, unit: TimeUnit | None) -> int:
    """Read a time in ISO 8601, or a count since 1970 in a stated unit or else in the one that its size shows."""
    text = str(time).strip()
    if re.fullmatch(r"[0-9]{1,19}(\.[0-9]{1,20})?|[0-9](\.[0-9]{1,20})?e\+[0-9]{2}", text):
        earliest = 0 if unit else _EPOCH_SECONDS[0]
        for per_second in [_PER_SECOND[unit]] if unit else _PER_SECOND.values():
            if earliest <= Decimal(text) / per_second < _EPOCH_SECONDS[1]:
                return int(Decimal(text) * (10**9 // per_second))
    return clock.parse(text)
