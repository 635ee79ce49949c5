"""Publish the estimates as an edge node: its birth, each change, and its death."""

import asyncio
import math
import time
from contextlib import suppress
from itertools import count
from typing import Any

from lablag._utils.errors import InputError
from lablag.live.mqtt.client import BrokerClient, BrokerError, Delivery, Will
from lablag.live.mqtt.settings import MqttSection
from lablag.live.mqtt.sparkplug.host import says_state
from lablag.live.mqtt.sparkplug.outputs import OutputMetric, output_metrics
from lablag.live.mqtt.sparkplug.payloads import (
    BD_SEQ,
    REBIRTH,
    SEQUENCE_LENGTH,
    DataType,
    Payload,
    add_metric,
    decode,
    find_metric,
    milliseconds_now,
    node_topic,
    state_topic,
)
from lablag.live.mqtt.sparkplug_settings import EdgeSection
from lablag.live.service import Service

EDGE = "sparkplug edge"

_LOOK_S = 0.2
_BETWEEN_BIRTHS_S = 1  # requests from several hosts get one answer


class EdgeNode:
    """The service's Sparkplug edge node."""

    def __init__(self, service: Service, settings: MqttSection, edge: EdgeSection, identifier: str) -> None:
        self.service, self.settings, self.edge, self._identifier = service, settings, edge, identifier
        self._connections = count()
        self._host_topic = state_topic(edge.primary_host) if edge.primary_host else None
        self._host_since = self._bd_seq = self._seq = 0
        self._shown: dict[str, OutputMetric] = {}
        self._stamps: dict[str, int] = {}

    async def session(self) -> None:
        """Run one clean session, which ends with the node's death."""
        self._bd_seq, self._host_since = next(self._connections) % SEQUENCE_LENGTH, 0
        death = Payload(timestamp=milliseconds_now())
        add_metric(death, DataType.INT64, self._bd_seq, name=BD_SEQ, timestamp=death.timestamp)
        will = Will(self._topic("NDEATH"), death.SerializeToString(), retain=False)
        async with BrokerClient(self.settings, self._identifier, "clean").connected(will) as client:
            await client.subscribe(dict.fromkeys(filter(None, (self._topic("NCMD"), self._host_topic)), 1))
            await self._await_host(client)
            await asyncio.to_thread(self.service.links.report, EDGE, None)
            is_birth_due, born = True, -math.inf
            while True:
                metrics = await asyncio.to_thread(output_metrics, self.service, self.edge)
                # A sensor that starts late, or a new version of one, may bring other metrics.
                is_same = list(metrics) == list(self._shown)
                if not is_same or (is_birth_due and time.monotonic() - born >= _BETWEEN_BIRTHS_S):
                    await self._publish(client, "NBIRTH", self._birth(metrics))
                    is_birth_due, born = False, time.monotonic()
                elif not is_birth_due and metrics != self._shown:
                    await self._publish(client, "NDATA", self._changes(metrics))
                for message in await client.deliveries(_LOOK_S):
                    client.acknowledge(message)
                    is_birth_due |= self._asks_for_birth(message)
                    if self._is_host_online(message) is False:
                        raise BrokerError(f"the primary host {self.edge.primary_host} has gone offline")

    async def _await_host(self, client: BrokerClient) -> None:
        """Wait until the primary host is online, if there is one."""
        if is_waiting := bool(self._host_topic):
            fault = f"it waits for the primary host {self.edge.primary_host} to come online"
            await asyncio.to_thread(self.service.links.report, EDGE, fault)
        while is_waiting:
            for message in await client.deliveries(None):
                client.acknowledge(message)
                if (is_online := self._is_host_online(message)) is not None:
                    is_waiting = not is_online

    def _is_host_online(self, message: Delivery) -> bool | None:
        """Give what a message says of the primary host, if anything. An earlier connection's will says nothing."""
        if message.topic != self._host_topic or (state := says_state(message)) is None or state[1] < self._host_since:
            return None
        is_online, self._host_since = state
        return is_online

    def _asks_for_birth(self, message: Delivery) -> bool:
        """Tell whether a message is a request for a rebirth. No other command is obeyed."""
        with suppress(InputError):
            return message.topic == self._topic("NCMD") and find_metric(decode(message).metrics, REBIRTH) is True
        return False

    def _birth(self, metrics: dict[str, OutputMetric]) -> Any:
        """Make a birth, with every metric by name and alias."""
        self._seq, self._shown = 0, {}
        payload = self._changes(metrics)
        for metric, name in zip(payload.metrics, metrics, strict=True):
            metric.name = name
        add_metric(payload, DataType.INT64, self._bd_seq, name=BD_SEQ, timestamp=payload.timestamp)
        add_metric(payload, DataType.BOOLEAN, False, name=REBIRTH, timestamp=payload.timestamp)
        return payload

    def _changes(self, metrics: dict[str, OutputMetric]) -> Any:
        """Make a payload of the metrics that have changed, by alias."""
        payload = Payload(timestamp=milliseconds_now())
        for alias, (name, one) in enumerate(metrics.items(), 1):
            if one != self._shown.get(name):
                # A host may drop a value that is stamped before the one that it has.
                self._stamps[name] = stamp = max(one.time or payload.timestamp, self._stamps.get(name, 0) + 1)
                add_metric(payload, one.datatype, one.value, one.quality, alias=alias, timestamp=stamp)
        self._shown = metrics
        return payload

    async def _publish(self, client: BrokerClient, kind: str, payload: Any) -> None:
        """Publish a payload as the next of the sequence."""
        payload.seq, self._seq = self._seq, (self._seq + 1) % SEQUENCE_LENGTH
        await client.publish(self._topic(kind), payload.SerializeToString(), qos=0)

    def _topic(self, kind: str) -> str:
        """Give the topic of one kind of this node's messages."""
        return node_topic(self.edge.group, kind, self.edge.node)
