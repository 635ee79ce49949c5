"""Find the tags' values in a gateway's messages, where its settings say that they are."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import TypeAdapter, ValidationError

from lablag._utils.errors import InputError, first_error
from lablag.journal.entries import Value
from lablag.live.clock import PlantClock
from lablag.live.messages import Measured
from lablag.live.mqtt.client import Delivery
from lablag.live.mqtt.settings import GatewaySection, MqttSection
from lablag.live.mqtt.tag_payloads import judge_quality, read_stamp, usual_fields, usual_time, usual_value
from lablag.readers.text.values import read_number

_MEASURED: TypeAdapter[Any] = TypeAdapter(Measured)
_JSON: TypeAdapter[Any] = TypeAdapter(Any)


class TagValue(NamedTuple):
    """What a message says of one tag."""

    tag: str
    value: Value  # None unless its quality is good
    time: int | None
    trouble: str | None = None  # why it is taken as bad, where its sender may not have meant that


def why_refused(error: InputError | ValidationError) -> str:
    """Say in a sentence why a message was refused."""
    return str(error) if isinstance(error, InputError) else first_error(error.errors())


def _search(path: str, data: Any) -> Any:
    """Give what a JMESPath expression finds, or None."""
    try:
        return jmespath.search(path, data)
    except JMESPathError, TypeError, ValueError, OverflowError:
        raise InputError(f"The path {path!r} does not fit it.") from None


def _with_nulls_marked(data: Any) -> Any:
    """Turn each null into NaN, since JMESPath cannot tell a value that is null from one that was not sent."""
    if isinstance(data, dict):
        return {name: _with_nulls_marked(one) for name, one in data.items()}
    if isinstance(data, list):
        return list(map(_with_nulls_marked, data))
    return math.nan if data is None else data


def _without_marks(found: dict[str, Any]) -> dict[str, Any]:
    """Undo `_with_nulls_marked` in an object's own fields."""
    return {name: None if one is math.nan else one for name, one in found.items()}


class GatewayReader:
    """Reads the messages of one gateway."""

    def __init__(self, settings: GatewaySection, common: MqttSection, clock: PlantClock) -> None:
        self.settings, self._clock = settings, clock
        self._good_qualities = settings.good_qualities or common.good_qualities
        self._tags = {place: tag for tag, place in settings.tags.items()}

    def tags_on(self, topic: str) -> list[str]:
        """List the tags that a topic brings."""
        if self.settings.topic:
            return list(self.settings.tags) if topic == self.settings.topic else []
        return [self._tags[topic]] if topic in self._tags else []

    def read(self, message: Delivery) -> list[TagValue]:
        """Give the values in a message. One on another topic has none, nor has one that only clears a retained one."""
        settings, topic = self.settings, message.topic
        if not self.tags_on(topic) or not (payload := message.content().strip()):
            return []
        if not (settings.topic or settings.records or settings.value or settings.time or settings.quality):
            with suppress(ValueError):  # a number that JSON would not take, such as +1.5 or .5
                float(payload)
                number = read_number(payload.decode())
                return [TagValue(self._tags[topic], None if math.isnan(number) else number, None)]
        whole = _JSON.validate_json(payload)
        if (records := _search(settings.records, whole) if settings.records else whole) is None and settings.records:
            raise InputError(f"It has nothing at {settings.records!r}.")
        if not (isinstance(records, list) and (settings.records or all(isinstance(one, dict) for one in records))):
            records = [records]
        return [one for record in records for one in self._read_record(topic, record, whole)]

    def says_online(self, message: Delivery) -> bool:
        """Tell whether a message on the presence topic says that the gateway is online."""
        said: Any = message.payload[:10_000].decode(errors="replace").strip()
        with suppress(ValidationError):
            said = _JSON.validate_json(said)
        with suppress(InputError):
            said = _search(self.settings.presence_path or "@", said)
        return str(said).lower() in [str(one).lower() for one in self.settings.online]

    def _read_record(self, topic: str, record: Any, whole: Any) -> Iterator[TagValue]:
        """Give the values in one record of a message."""
        settings = self.settings
        if settings.topic and not settings.name:
            marked = _with_nulls_marked(record)
            for tag, path in settings.tags.items():
                if (found := _search(path, marked)) is not None:
                    yield self._value(tag, found, record, whole)
        elif tag := self._tags.get(str(_search(settings.name, record)) if settings.name else topic, ""):
            yield self._value(tag, _search(settings.value, record) if settings.value else record, record, whole)

    def _value(self, tag: str, found: Any, record: Any, whole: Any) -> TagValue:
        """Give a tag's value, with the time and quality that are named, or else stand nearest to it."""
        settings = self.settings
        own = usual_fields(_without_marks(found)) if isinstance(found, dict) else {}
        beside = self._beside(record)
        if settings.time:
            if (time := _search(settings.time, record)) is None:
                raise InputError(f"It has no time at {settings.time!r}.")
        else:
            times = map(usual_time, (own, beside, self._beside(whole)))
            time = next((one for one in times if one is not None), None)
        stamp = None if time is None else read_stamp(time, self._clock, settings.time_unit)

        if settings.quality and (quality := _search(settings.quality, record)) is None:
            return TagValue(tag, None, stamp, f"it has no quality at {settings.quality!r}.")
        for fields in [{"quality": quality}] if settings.quality else (own, beside):
            is_good, unknown = judge_quality(fields, self._good_qualities)
            if not is_good:
                trouble = f"its quality is {unknown!r}. If that means good, list it in good_qualities."
                return TagValue(tag, None, stamp, trouble if unknown else None)
        if found is None and settings.value:
            return TagValue(tag, None, stamp, f"it has no value at {settings.value!r}.")
        try:
            value = usual_value(own) if isinstance(found, dict) else found
            return TagValue(tag, _MEASURED.validate_python(value, strict=True), stamp)
        except InputError, ValidationError:
            if not settings.topic:
                raise
            return TagValue(tag, None, stamp, "it is neither a number nor a word.")  # the other tags still count

    def _beside(self, record: Any) -> dict[str, Any]:
        """Give a record's fields, less those that are tags: a temperature may be called t, and a flow q."""
        if not isinstance(record, dict):
            return {}
        tags = self._tags if self.settings.topic and not self.settings.name else {}
        return usual_fields({name: one for name, one in record.items() if name not in tags})
