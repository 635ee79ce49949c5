"""Keep two lasting sessions with the broker. Lab results have their own, so that readings cannot fill their queue."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from aiomqtt import Client, Message, MqttError, Will

from lablag.live.mqtt.intake import MessageIntake
from lablag.live.mqtt.publishing import EstimatePublisher
from lablag.live.mqtt.settings import MqttSection
from lablag.live.outgoing import keep_connected, report_troubles
from lablag.live.service import Service
from lablag.live.tasks import race
from lablag.options.connections import revealed

_MOST_WAITING = 50_000
_TROUBLE_SHOWN_S = 60


class MqttConnection:
    """The service's MQTT client, which takes readings and lab results in and publishes estimates."""

    def __init__(self, service: Service) -> None:
        self.service, self.settings = service, service.config.section("mqtt", MqttSection)
        self._intake = MessageIntake(service, self.settings)
        self._publisher = EstimatePublisher(service, self.settings.prefix)
        self._identifier = self.settings.client_id or f"{self.settings.prefix}-{service.config.name}"
        self.settings.tls_context()
        revealed(self.settings.password)

    async def run(self) -> None:
        """Keep both sessions connected until it is cancelled."""
        self.service.listeners.append(self._publisher.enqueue)
        try:
            await race(
                keep_connected(self.service.links, "mqtt", self._readings, MqttError, self._intake.brought),
                keep_connected(self.service.links, "mqtt results", self._results, MqttError),
                self._show_trouble(),
            )
        finally:
            self.service.listeners = [one for one in self.service.listeners if one != self._publisher.enqueue]

    async def _readings(self) -> None:
        """Run one session that takes readings and publishes estimates, and says whether the service is online."""
        presence = f"{self.settings.prefix}/service"
        async with self._client(self._identifier, Will(presence, "offline", qos=1, retain=True)) as client:
            await self._subscribe(client, "mqtt", self._intake.reading_topics)
            try:
                await client.publish(presence, "online", qos=1, retain=True)
                await race(self._receive(client, self._intake.take_readings), self._publisher.run(client))
            finally:
                with suppress(MqttError):  # a clean goodbye discards the will
                    await client.publish(presence, "offline", qos=1, retain=True, timeout=1)

    async def _results(self) -> None:
        """Run one session that takes lab results."""
        async with self._client(f"{self._identifier}-lab") as client:
            await self._subscribe(client, "mqtt results", self._intake.result_topics)
            await self._receive(client, self._intake.take_results)

    @asynccontextmanager
    async def _client(self, identifier: str, will: Will | None = None) -> AsyncIterator[Client]:
        """Connect a client with a lasting session, whose messages must be acknowledged by hand."""
        settings = self.settings
        client = Client(
            settings.host,
            settings.port or (8883 if settings.tls else 1883),
            username=settings.username,
            password=revealed(settings.password),
            identifier=identifier,
            will=will,
            clean_session=False,
            keepalive=round(settings.keepalive.total_seconds()),
            tls_context=await asyncio.to_thread(settings.tls_context),
        )
        # aiomqtt offers no manual acknowledgement, and leaves the socket open if the broker never answers.
        client._client.manual_ack_set(True)
        try:
            async with client:
                yield client
        finally:
            await asyncio.sleep(0)  # lets it finish handing the socket to the loop
            client._client._sock_close()

    async def _subscribe(self, client: Client, name: str, topics: list[tuple[str, int]]) -> None:
        """Subscribe to topics, each at its QoS or better, and then report the connection as healthy."""
        for (topic, qos), granted in zip(topics, await client.subscribe(topics), strict=True):
            if getattr(granted, "value", granted) not in range(qos, 3):
                raise MqttError(f"the broker refuses {topic} at QoS {qos}")
        await asyncio.to_thread(self.service.links.report, name, None)

    @staticmethod
    async def _receive(client: Client, take: Callable[[list[Message]], list[Message]]) -> None:
        """Pass messages to `take` in batches, and acknowledge each only once it is in the journal, or refused.

        MQTT requires acknowledgements in the order of arrival, and a broker may take one for all before it. So none
        passes a message that `take` has given back.
        """
        arrived, news = list[Message](), asyncio.Event()

        async def collect() -> None:
            """Queue messages as they arrive."""
            async for message in client.messages:
                # The broker itself limits those that await an acknowledgement.
                if message.qos or len(arrived) < _MOST_WAITING:
                    arrived.append(message)
                    news.set()

        async def hand_over() -> None:
            """Pass the queued messages on, and acknowledge those that were taken, in order."""
            kept: list[Message] = []
            unacknowledged: deque[Message] = deque()
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(1 if kept else None):
                        await news.wait()
                news.clear()
                unacknowledged.extend(one for one in arrived if one.qos)
                batch, arrived[:] = kept + arrived, []
                kept = await asyncio.to_thread(take, batch)
                while unacknowledged and unacknowledged[0] not in kept:
                    message = unacknowledged.popleft()
                    client._client.ack(message.mid, message.qos)

        await race(collect(), hand_over())

    async def _show_trouble(self) -> None:
        """Report the latest bad message as a fault, at a pace that cannot flood the log."""
        while True:
            trouble, self._intake.trouble = self._intake.trouble, None
            await report_troubles(self.service.links, "mqtt messages", [trouble] if trouble else [])
            await asyncio.sleep(_TROUBLE_SHOWN_S if trouble else 0.5)
