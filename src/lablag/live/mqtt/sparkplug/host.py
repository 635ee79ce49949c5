"""Read edge nodes as a host application: post their metrics, ask for births, and say whether it is online."""

import asyncio
import json
import math
import time
from collections.abc import Iterable
from contextlib import suppress

from lablag._utils.errors import InputError
from lablag.live.mqtt.client import BrokerClient, Delivery, Will
from lablag.live.mqtt.holding import HeldValues, confirming_interval
from lablag.live.mqtt.settings import MqttSection
from lablag.live.mqtt.sparkplug.following import Event, NetworkFollower, SenderLoss
from lablag.live.mqtt.sparkplug.payloads import (
    REBIRTH,
    DataType,
    Payload,
    add_metric,
    milliseconds_now,
    node_topic,
    state_topic,
)
from lablag.live.outgoing import report_troubles
from lablag.live.service import Service
from lablag.live.tasks import race

HOST = "sparkplug"

_LOOK_S = 0.1


def says_state(message: Delivery) -> tuple[bool, int] | None:
    """Read a STATE message as whether its host is online and since when, or give None if it is not one."""
    with suppress(ValueError, RecursionError):
        match json.loads(message.content()):
            case {"online": bool(is_online), "timestamp": int(stamp)}:
                return is_online, stamp
    return None


class HostApplication:
    """The service's Sparkplug host, which takes the metrics of edge nodes as readings."""

    def __init__(self, service: Service, settings: MqttSection, identifier: str) -> None:
        self.service, self.settings, self._identifier = service, settings, identifier
        self.trouble: str | None = None  # with the latest message that could not be used
        self._asked: dict[tuple[str, str], float] = {}  # kept over reconnections, which must not flood a node either
        self._troubles: dict[str, str] = {}  # by tag

    async def session(self) -> None:
        """Run one clean session."""
        config, sparkplug = self.service.config, self.settings.sparkplug
        network = NetworkFollower(sparkplug)
        held = HeldValues(self.service, network.senders, quiet_s=min(config.lateness.total_seconds() / 3, 1))
        topics, will, stamp = network.topics(), None, milliseconds_now()
        if sparkplug.host_id and not config.shadow:
            will = Will(state_topic(sparkplug.host_id), json.dumps({"online": False, "timestamp": stamp}), retain=True)
            topics[will.topic] = 1
        seems_offline = [will.topic] if will else []

        def take(batch: list[Delivery]) -> list[Delivery]:
            """Take a batch, and notice if the will of an earlier connection says that this host is offline."""
            states = (says_state(one) for one in batch if will and one.topic == will.topic and not one.is_retained)
            seems_offline.extend(will.topic for state in states if will and state and not state[0])
            self._take(network, held, batch)
            return []

        async def speak() -> None:
            """Say that this host is online whenever that is in doubt, and ask for the births that are needed."""
            while True:
                while seems_offline:
                    online = json.dumps({"online": True, "timestamp": stamp})
                    await client.publish(seems_offline.pop(), online, qos=1, retain=True)
                await self._ask_for_births(client, network)
                await asyncio.sleep(_LOOK_S)

        async with BrokerClient(self.settings, self._identifier, "clean").connected(will) as client, held.standing():
            await client.subscribe(topics)
            await asyncio.to_thread(self._begin, network, held)
            await race(client.receive(take, confirming_interval(config)), speak())

    def _begin(self, network: NetworkFollower, held: HeldValues) -> None:
        """Report the connection as healthy, and each node and device as yet unknown."""
        with self.service.lock:
            for sender in network.senders:
                held.lose(sender, "no birth has come since connecting")
            self.service.links.report(HOST, None)

    def _take(self, network: NetworkFollower, held: HeldValues, batch: list[Delivery]) -> None:
        """Post a batch and confirm what stands under one hold of the lock, so that no step falls between."""
        now = time.monotonic()
        with self.service.lock:
            for message in batch:
                try:
                    self._apply(held, network.take(message, now))
                except InputError as error:
                    self.service.counts["mqtt refused"] += 1
                    self.trouble = f"refused a message on {message.topic}. {error}"
            self._apply(held, network.expire(now))
            waiting = (node for node in network.nodes.values() if node.is_waiting)
            held.confirm(doubted={node.sender(device) for node in waiting for device in node.tags})
            self.trouble, held.trouble = held.trouble or self.trouble, None

    def _apply(self, held: HeldValues, events: Iterable[Event]) -> None:
        """Pass on what the nodes have said."""
        for event in events:
            if isinstance(event, SenderLoss):
                held.lose(*event)
            elif event.is_historical:
                held.recall(event.sender, event.value)
            else:
                held.change(event.sender, event.value)
                self._troubles[event.value.tag] = event.value.trouble or ""

    async def _ask_for_births(self, client: BrokerClient, network: NetworkFollower) -> None:
        """Ask each node that needs it for a rebirth or, where that is not allowed, show it as a trouble."""
        sparkplug = self.settings.sparkplug
        troubles = [f"{tag}: {trouble}" for tag, trouble in self._troubles.copy().items() if trouble]
        for group, node in (name for name, one in network.nodes.items() if one.needs_birth):
            if self.service.config.shadow or not sparkplug.rebirth:
                why = "shadow mode" if self.service.config.shadow else "rebirth = false"
                troubles.append(f"{group}/{node} must send a birth, and with {why} the service cannot ask for one")
            elif (
                time.monotonic() - self._asked.get((group, node), -math.inf) >= sparkplug.rebirth_pause.total_seconds()
            ):
                self._asked[group, node] = time.monotonic()
                request = Payload(timestamp=milliseconds_now())
                add_metric(request, DataType.BOOLEAN, True, name=REBIRTH, timestamp=request.timestamp)
                await client.publish(node_topic(group, "NCMD", node), request.SerializeToString(), qos=0)
        await report_troubles(self.service.links, f"{HOST} tags", troubles)
