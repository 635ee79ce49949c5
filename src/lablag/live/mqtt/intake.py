"""Hand MQTT messages to the service. Each method blocks, and what it does not give back may be acknowledged."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

from aiomqtt import Message
from pydantic import TypeAdapter, ValidationError

from lablag._utils.errors import InputError, first_error
from lablag.journal.entries import Reading
from lablag.live.assembly import Row
from lablag.live.lab.revisions import MQTT
from lablag.live.messages import ReadingMessage, ResultMessage, RowMessage
from lablag.live.mqtt.settings import MqttSection
from lablag.live.mqtt.tag_payloads import MEASURED, read_tag_payload
from lablag.live.service import Service
from lablag.readers.text.values import read_number

MOST_BYTES = 2**20

_ROWS: TypeAdapter[Any] = TypeAdapter(list[RowMessage])
_READINGS: TypeAdapter[Any] = TypeAdapter(list[ReadingMessage])
_RESULTS: TypeAdapter[Any] = TypeAdapter(list[ResultMessage])


def _payload(message: Message) -> bytes:
    """Give a message's bytes, and refuse it if it is too large."""
    if len(message.payload) > MOST_BYTES:
        raise InputError(f"It is larger than {MOST_BYTES:,} bytes.")
    return message.payload.strip()


def _why(error: InputError | ValidationError) -> str:
    """Say in a sentence why a message was refused."""
    return str(error) if isinstance(error, InputError) else first_error(error.errors())


class MessageIntake:
    """Parses MQTT messages by their topics, and posts their rows, readings and results to the service."""

    def __init__(self, service: Service, settings: MqttSection) -> None:
        self.service, self._good_qualities = service, settings.good_qualities
        self._rows, self._readings = f"{settings.prefix}/rows", f"{settings.prefix}/readings"
        self._tags = {topic: tag for tag, topic in settings.tags.items()}
        self._sensors = {f"{settings.prefix}/results/{name}": name for name in service.config.sensors}
        # At QoS 0 a tag's topic is not queued in an outage: a value with no time would then pass for a new one.
        self.reading_topics = [(self._rows, 1), (self._readings, 1), *((topic, 0) for topic in self._tags)]
        self.result_topics = [(topic, 1) for topic in self._sensors]
        self.brought = set(settings.tags)
        self.trouble: str | None = None  # with the latest message that could not be used

    def take_readings(self, batch: list[Message]) -> list[Message]:
        """Post a batch of rows and readings, dropping retained ones. None is given back."""
        # The broker marks as retained only what it had stored before the subscription, which may be of any age.
        live = [one for one in batch if not one.retain]
        self._count("mqtt retained", len(batch) - len(live))
        for are_rows, run in groupby(live, lambda one: one.topic.value == self._rows):
            if are_rows:
                self._post(list(run), partial(self._parse, _ROWS), self._post_rows)
            else:
                self._post(list(run), self._parse_readings, self._post_readings)
        return []

    def take_results(self, batch: list[Message]) -> list[Message]:
        """Post a batch of lab results, and give back those of a sensor that is not running, for the broker to keep."""
        with self.service.lock:
            running = set(self.service.runners)
        kept = []
        for message in batch:
            if (sensor := self._sensors.get(message.topic.value)) is None or not message.payload:
                continue
            if sensor not in running:
                kept.append(message)
                self.trouble = f"results wait for the sensor {sensor} to start, and may hold up those of other sensors."
                continue
            try:
                self.service.lab.post(sensor, self._parse(_RESULTS, message), MQTT, redelivered=message.retain)
            except (InputError, ValidationError) as error:
                self._count("mqtt refused", 1)
                text = message.payload[:300].decode(errors="replace")
                self.service.recorder.notice(
                    sensor, "lab message", f"Refused a result by MQTT. {_why(error)} It was: {text}"
                )
        return kept

    def _parse(self, kind: TypeAdapter[Any], message: Message) -> list[Any]:
        """Parse a payload that is one JSON message, or a list of them."""
        payload = _payload(message)
        found = kind.validate_json(payload if payload.startswith(b"[") else b"[%b]" % payload)
        return [one.parse(self.service.clock) for one in found]

    def _parse_readings(self, message: Message) -> list[Reading]:
        """Parse a message on the topic of readings, or a bare value or a gateway's JSON on a tag's own topic."""
        clock = self.service.clock
        if message.topic.value == self._readings:
            return self._parse(_READINGS, message)
        # The session may hold a topic of earlier settings, and an empty message only clears a retained one.
        if (tag := self._tags.get(message.topic.value)) is None or not (payload := _payload(message)):
            return []
        if payload.startswith(b"{"):
            one = read_tag_payload(payload, clock, self._good_qualities)
            if one.unknown_quality:
                self.trouble = (
                    f"took a value on {message.topic.value} as bad, since its quality is {one.unknown_quality!r}. "
                    "If that means good, list it in good_qualities."
                )
            return [Reading(clock.now() if one.time is None else one.time, tag, one.value)]
        with suppress(ValueError):  # a number that JSON would not take, such as +1.5 or .5
            float(payload)
            number = read_number(payload.decode())
            return [Reading(clock.now(), tag, None if math.isnan(number) else number)]
        return [Reading(clock.now(), tag, MEASURED.validate_json(payload, strict=True))]

    def _post[T](
        self, batch: list[Message], parse: Callable[[Message], list[T]], post: Callable[[list[T]], None]
    ) -> None:
        """Parse and post a batch all at once or, if one message is bad, each half in turn."""
        try:
            if entries := [entry for message in batch for entry in parse(message)]:
                post(entries)
        except (InputError, ValidationError) as error:
            if len(batch) > 1:
                self._post(batch[: len(batch) // 2], parse, post)
                self._post(batch[len(batch) // 2 :], parse, post)
            else:
                self._count("mqtt refused", 1)
                self.trouble = f"refused a message on {batch[0].topic.value}. {_why(error)}"

    def _post_rows(self, rows: list[Row]) -> None:
        """Post rows, and remember that this connection brings their tags."""
        unknown = self.service.post_rows(rows)["unknown_tags"]
        self.brought |= {tag for _, values in rows for tag in values}.difference(unknown)

    def _post_readings(self, readings: list[Reading]) -> None:
        """Post single readings, and remember that this connection brings their tags."""
        unknown = self.service.post_readings(readings)["unknown_tags"]
        self.brought |= {one.tag for one in readings}.difference(unknown)

    def _count(self, name: str, count: int) -> None:
        """Add to one of the service's counters."""
        with self.service.lock:
            self.service.counts[name] += count
