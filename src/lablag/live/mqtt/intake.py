"""Hand MQTT messages to the service. Each method blocks, and what it does not give back may be acknowledged."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

from pydantic import TypeAdapter, ValidationError

from lablag._utils.errors import InputError
from lablag.journal.entries import Reading
from lablag.live.assembly import Row
from lablag.live.clock import PlantClock
from lablag.live.lab.revisions import MQTT
from lablag.live.messages import ReadingMessage, ResultMessage, RowMessage
from lablag.live.mqtt.client import Delivery
from lablag.live.mqtt.gateways import GatewayReader, TagValue, why_refused
from lablag.live.mqtt.holding import HeldValues
from lablag.live.mqtt.presence import GatewayPresence
from lablag.live.mqtt.settings import GatewaySection, MqttSection
from lablag.live.service import Service

ROWS: TypeAdapter[Any] = TypeAdapter(list[RowMessage])
READINGS: TypeAdapter[Any] = TypeAdapter(list[ReadingMessage])
_RESULTS: TypeAdapter[Any] = TypeAdapter(list[ResultMessage])


def parse_own(kind: TypeAdapter[Any], clock: PlantClock, message: Delivery) -> list[Any]:
    """Parse a message on one of the service's own topics, which is one JSON message or a list of them."""
    payload = message.content().strip()
    return [one.parse(clock) for one in kind.validate_json(payload if payload.startswith(b"[") else b"[%b]" % payload)]


def _sender(gateway: GatewaySection) -> str:
    """Name a gateway among the service's connections."""
    return f"mqtt {next(iter(gateway.topics.values()))}"


class MessageIntake:
    """Parses MQTT messages by their topics, and posts their rows, readings and results to the service."""

    def __init__(self, service: Service, settings: MqttSection) -> None:
        self.service = service
        self._rows, self._readings = f"{settings.prefix}/rows", f"{settings.prefix}/readings"
        readers = [GatewayReader(one, settings, service.clock) for one in settings.gateways if one.tags]
        self._periodic = [one for one in readers if not one.settings.on_change]
        self._on_change = [one for one in readers if one.settings.on_change]
        self._sensors = {f"{settings.prefix}/results/{name}": name for name in service.config.sensors}
        self.brought = {tag for one in readers for tag in one.settings.tags}
        self.trouble: str | None = None  # with the latest message that could not be used

    def new_session(self) -> tuple[HeldValues, Callable[[list[Delivery]], list[Delivery]]]:
        """Give the held values of a new connection, and the function that takes its readings.

        No value stands at first, since changes may have been missed.
        """
        senders: dict[str, list[str]] = {}
        for reader in self._on_change:
            senders.setdefault(_sender(reader.settings), []).extend(reader.settings.tags)
        held, gateways = HeldValues(self.service, senders), list(map(GatewayPresence, self._on_change))
        with self.service.lock:
            for gateway in gateways:
                held.lose(_sender(gateway.settings), gateway.fault or "no value has come since connecting")
        return held, partial(self._take_readings, held, gateways)

    def _take_readings(self, held: HeldValues, gateways: list[GatewayPresence], batch: list[Delivery]) -> list[Any]:
        """Post a batch of rows and readings. None is given back."""
        live = [one for one in batch if not one.is_retained]
        for are_rows, run in groupby(live, lambda one: one.topic == self._rows):
            if are_rows:
                self._post(list(run), partial(parse_own, ROWS, self.service.clock), self._post_rows)
            else:
                self._post(list(run), self._parse_readings, self._post_readings)
        with self.service.lock:
            for message in batch:
                uses = [self._take_change(held, gateway, message) for gateway in gateways]
                if message.is_retained and not any(uses):
                    self._count("mqtt retained")
            held.confirm()
            self.trouble, held.trouble = held.trouble or self.trouble, None
        return []

    def _take_change(self, held: HeldValues, gateway: GatewayPresence, message: Delivery) -> bool:
        """Take a message for a gateway that sends only changes, and tell whether it was of use."""
        if message.topic == gateway.settings.presence:
            values = gateway.hear(message)
            if gateway.fault:
                held.lose(_sender(gateway.settings), gateway.fault)
        elif (tags := gateway.reader.tags_on(message.topic)) and gateway.takes(message):
            try:
                values = self._read(gateway.reader, message)
            except (InputError, ValidationError) as error:
                self._refuse(message, error)
                values = [TagValue(tag, None, None) for tag in tags]  # it may have been a change of any of them
            if message.is_retained:  # an analyzer's old result must not be stamped anew
                values = [one for one in values if one.time or one.tag not in self.service.sensors.analyzers]
            values = gateway.admit(values, is_retained=message.is_retained)
        else:
            return False
        for one in values:
            held.change(_sender(gateway.settings), one)
        return True

    def take_results(self, batch: list[Delivery]) -> list[Delivery]:
        """Post a batch of lab results, and give back those of a sensor that is not running, for the broker to keep."""
        with self.service.lock:
            running = set(self.service.runners)
        kept = []
        for message in batch:
            if (sensor := self._sensors.get(message.topic)) is None or not message.payload:
                continue
            if sensor not in running:
                kept.append(message)
                self.trouble = f"results wait for the sensor {sensor} to start, and may hold up those of other sensors."
                continue
            try:
                results = parse_own(_RESULTS, self.service.clock, message)
                self.service.lab.post(sensor, results, MQTT, redelivered=message.is_retained)
            except (InputError, ValidationError) as error:
                self._count("mqtt refused")
                text = message.payload[:300].decode(errors="replace")
                self.service.recorder.notice(
                    sensor, "lab message", f"Refused a result by MQTT. {why_refused(error)} It was: {text}"
                )
        return kept

    def _parse_readings(self, message: Delivery) -> list[Reading]:
        """Parse a message on the topic of readings or on a gateway's. A filter may bring others, which have none."""
        clock = self.service.clock
        if message.topic == self._readings:
            return parse_own(READINGS, clock, message)
        values = (one for reader in self._periodic for one in self._read(reader, message))
        return [Reading(clock.now() if one.time is None else one.time, one.tag, one.value) for one in values]

    def _read(self, reader: GatewayReader, message: Delivery) -> list[TagValue]:
        """Give the values in a gateway's message, and note any trouble with them."""
        values = reader.read(message)
        for one in (one for one in values if one.trouble):
            self.trouble = f"took a value of {one.tag} on {message.topic} as bad, since {one.trouble}"
        return values

    def _post[T](
        self, batch: list[Delivery], parse: Callable[[Delivery], list[T]], post: Callable[[list[T]], None]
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
                self._refuse(batch[0], error)

    def _post_rows(self, rows: list[Row]) -> None:
        """Post rows, and remember that this connection brings their tags."""
        unknown = self.service.post_rows(rows)["unknown_tags"]
        self.brought |= {tag for _, values in rows for tag in values}.difference(unknown)

    def _post_readings(self, readings: list[Reading]) -> None:
        """Post single readings, and remember that this connection brings their tags."""
        unknown = self.service.post_readings(readings)["unknown_tags"]
        self.brought |= {one.tag for one in readings}.difference(unknown)

    def _refuse(self, message: Delivery, error: InputError | ValidationError) -> None:
        """Count a message that cannot be used, and note why."""
        self._count("mqtt refused")
        self.trouble = f"refused a message on {message.topic}. {why_refused(error)}"

    def _count(self, name: str) -> None:
        """Add one to a counter of the service's."""
        with self.service.lock:
            self.service.counts[name] += 1
