"""Try the MQTT settings: listen for each tag's value under an id that nobody else has, and publish nothing."""

import secrets
import time
from collections.abc import Iterable

from pydantic import ValidationError

from lablag._utils.errors import InputError, some
from lablag.historians.source import PresentValue
from lablag.live.clock import PlantClock
from lablag.live.commissioning.probing import ProbeFindings, ProbeRequest
from lablag.live.mqtt.client import BrokerClient, Delivery
from lablag.live.mqtt.gateways import GatewayReader, TagValue, why_refused
from lablag.live.mqtt.intake import READINGS, ROWS, parse_own
from lablag.live.mqtt.presence import GatewayPresence
from lablag.live.mqtt.settings import MqttSection
from lablag.live.mqtt.sparkplug.following import Event, NetworkFollower, SenderLoss
from lablag.live.mqtt.sparkplug.payloads import node_topic, state_topic

_LOOK_S = 0.1


async def probe(request: ProbeRequest) -> ProbeFindings:
    """Connect to the broker, and wait up to `wait_s` for each tag's value. A running service notices nothing."""
    settings = request.config.section("mqtt", MqttSection)
    listener = _ProbeListener(request, settings)
    # The standard promises to take ids of up to 23 letters and digits.
    client = BrokerClient(settings, f"lablagcheck{secrets.token_hex(6)}", "clean")
    try:
        async with client.connected():
            results = settings.result_topics(request.config.sensors)
            for topics in (settings.reading_topics(), listener.network.topics(), results):
                try:
                    await client.subscribe(topics)
                except OSError as error:
                    listener.findings.faults.append(f"A subscription failed: {str(error) or 'there was no answer'}.")
            deadline = time.monotonic() + request.wait_s
            while True:
                for message in await client.deliveries(_LOOK_S):
                    client.acknowledge(message)
                    listener.take(message)
                listener.apply(listener.network.expire(time.monotonic()))
                if listener.has_heard_all() or time.monotonic() >= deadline:
                    break
    except OSError as error:
        why = " ".join([str(error) or "it does not answer", *listener.findings.faults[:1]])
        raise InputError(f"The MQTT broker {settings.host} cannot be used: {why}") from None
    return listener.finish()


class _ProbeListener:
    """Collects what the broker's messages say of each tag, by the same rules as the service."""

    def __init__(self, request: ProbeRequest, settings: MqttSection) -> None:
        self.request, self.settings, self._clock = request, settings, PlantClock(request.config)
        self.findings, self.network = ProbeFindings(), NetworkFollower(settings.sparkplug)
        self._gateways = [GatewayPresence(GatewayReader(one, settings, self._clock)) for one in settings.gateways]
        self._named = [*(tag for one in settings.gateways for tag in one.tags), *settings.sparkplug.tags]
        self._needed = {tag for tags in request.tags.values() for tag in tags}
        self._heard: set[str] = set()

    def has_heard_all(self) -> bool:
        """Tell whether each tag in the settings has come or, if they name none, each that a sensor reads."""
        return self._heard.issuperset(self._named or (self._needed if self.settings.own_topics else ()))

    def take(self, message: Delivery) -> None:
        """Take a message on any topic."""
        try:
            self._note(one for one in self._own_values(message) if one.tag in self._needed)
            self.apply(self.network.take(message, time.monotonic()))
            for gateway in self._gateways:
                if message.topic == gateway.settings.presence:
                    self._note(gateway.hear(message))
                elif gateway.takes(message):
                    self._note(gateway.admit(gateway.reader.read(message), is_retained=message.is_retained))
                else:
                    for one in gateway.reader.read(message):
                        fault = "only a retained value came, which the service would not use"
                        self.findings.values.setdefault(one.tag, PresentValue(one.value, one.time, fault))
        except (InputError, ValidationError) as error:
            start = f"A message on {message.topic} would be refused."
            if not any(fault.startswith(start) for fault in self.findings.faults):
                self.findings.faults.append(f"{start} {why_refused(error)}")

    def apply(self, events: Iterable[Event]) -> None:
        """Take what edge nodes have said."""
        for event in events:
            if isinstance(event, SenderLoss):
                self.findings.values |= dict.fromkeys(
                    self.network.senders[event.sender], PresentValue(fault=event.fault)
                )
                self._heard.difference_update(self.network.senders[event.sender])
            elif not event.is_historical:
                self._note([event.value])

    def finish(self) -> ProbeFindings:
        """Say why each missing value is missing, and list the topics that would be published."""
        findings, settings, sparkplug = self.findings, self.settings, self.settings.sparkplug
        for gateway in (one for one in self._gateways if one.fault):
            findings.values |= dict.fromkeys(gateway.settings.tags, PresentValue(fault=gateway.fault))
        for tag in self._named:
            findings.values.setdefault(tag, PresentValue(fault=f"nothing came within {self.request.wait_s:g} s"))
        unheard = (address for tag, address in sparkplug.tags.items() if tag not in self._heard)
        if nodes := sorted({f"{address.group}/{address.node}" for address in unheard}):
            findings.notes.append(
                f"Some values of {some(nodes, 10, ', ')} cannot be known without a birth. A check publishes nothing, "
                "so it does not ask for one. Request a rebirth from another host while the check waits."
            )
        if settings.own_topics:
            own = [f"{kind}/{name}" for name in self.request.config.sensors for kind in ("estimates", "status")]
            findings.unverified += [f"{settings.prefix}/{topic}" for topic in ("service", *own)]
        if sparkplug.rebirth:
            findings.unverified += [node_topic(group, "NCMD", node) for group, node in self.network.nodes]
        if sparkplug.host_id:
            findings.unverified.append(state_topic(sparkplug.host_id))
        if edge := sparkplug.edge:
            findings.unverified += [node_topic(edge.group, kind, edge.node) for kind in ("NBIRTH", "NDATA", "NDEATH")]
        return findings

    def _own_values(self, message: Delivery) -> list[TagValue]:
        """Give the values in a message on the topic of rows or that of readings."""
        if message.topic == f"{self.settings.prefix}/rows" and not message.is_retained:
            rows = parse_own(ROWS, self._clock, message)
            return [TagValue(tag, value, stamp) for stamp, values in rows for tag, value in values.items()]
        if message.topic == f"{self.settings.prefix}/readings" and not message.is_retained:
            return [TagValue(one.tag, one.value, one.time) for one in parse_own(READINGS, self._clock, message)]
        return []

    def _note(self, values: Iterable[TagValue]) -> None:
        """Record present values."""
        for one in values:
            present = PresentValue(
                one.value, one.time, one.trouble or ("it is bad or null" * (one.value is None) or None)
            )
            if one.time is not None and self._clock.is_in_the_future(one.time):
                present = PresentValue(fault="its time lies in the future, so check the sender's clock")
            self.findings.values[one.tag] = present
            self._heard.add(one.tag)
