"""Keep the sessions with the broker.

Readings and lab results each have a lasting one, so that readings cannot fill the results' queue. Sparkplug needs clean
ones, and its host and its edge node each have a will of their own.
"""

import asyncio
from functools import partial

from lablag.live.mqtt.client import BrokerClient, BrokerError, Will
from lablag.live.mqtt.holding import confirming_interval
from lablag.live.mqtt.intake import MessageIntake
from lablag.live.mqtt.publishing import EstimatePublisher
from lablag.live.mqtt.settings import MqttSection
from lablag.live.mqtt.sparkplug.edge import EDGE, EdgeNode
from lablag.live.mqtt.sparkplug.host import HOST, HostApplication
from lablag.live.outgoing import keep_connected, report_troubles
from lablag.live.service import Service
from lablag.live.tasks import race
from lablag.options.connections import revealed

_TROUBLE_SHOWN_S = 60


class MqttConnection:
    """The service's MQTT clients, which take readings and lab results in and publish estimates."""

    def __init__(self, service: Service) -> None:
        self.service, self.settings = service, service.config.section("mqtt", MqttSection)
        settings, config = self.settings, service.config
        self._intake = MessageIntake(service, settings)
        self._publisher = EstimatePublisher(service, settings.prefix)
        self._publishes = settings.own_topics and not config.shadow
        # A broker lets only one client have an id, so a shadow would otherwise throw the real service off.
        self._identifier = (settings.client_id or f"{settings.prefix}-{config.name}") + "-shadow" * config.shadow
        settings.tls_context()
        revealed(settings.password)

    async def run(self) -> None:
        """Keep the sessions connected until it is cancelled."""
        service, settings, sparkplug = self.service, self.settings, self.settings.sparkplug
        keep = partial(keep_connected, service.links, expected=BrokerError)
        works = [self._show_trouble("mqtt messages", self._intake)]
        if topics := settings.reading_topics():
            works.append(keep("mqtt", partial(self._readings, topics), tags=self._intake.brought))
        if settings.own_topics:
            works.append(keep("mqtt results", self._results))
        if sparkplug.tags:
            host = HostApplication(service, settings, f"{self._identifier}-host")
            works += [keep(HOST, host.session, tags=sparkplug.tags), self._show_trouble(f"{HOST} messages", host)]
        if sparkplug.edge and not service.config.shadow:
            works.append(keep(EDGE, EdgeNode(service, settings, sparkplug.edge, f"{self._identifier}-edge").session))
        if self._publishes:
            service.listeners.append(self._publisher.enqueue)
        try:
            await race(*works)
        finally:
            service.listeners = [one for one in service.listeners if one != self._publisher.enqueue]

    async def _readings(self, topics: dict[str, int]) -> None:
        """Run one session that takes readings and publishes estimates, and says whether the service is online."""
        presence = f"{self.settings.prefix}/service"
        will = Will(presence, "offline", retain=True) if self._publishes else None
        async with BrokerClient(self.settings, self._identifier, "lasting").connected(will) as client:
            await client.subscribe(topics)
            held, take = await asyncio.to_thread(self._intake.new_session)
            async with held.standing():
                await asyncio.to_thread(self.service.links.report, "mqtt", None)
                if self._publishes:
                    await client.publish(presence, "online", qos=1, retain=True)
                publishing = [self._publisher.run(client)] if self._publishes else []
                await race(client.receive(take, confirming_interval(self.service.config)), *publishing)

    async def _results(self) -> None:
        """Run one session that takes lab results."""
        async with BrokerClient(self.settings, f"{self._identifier}-lab", "lasting").connected() as client:
            await client.subscribe(self.settings.result_topics(self.service.config.sensors))
            await asyncio.to_thread(self.service.links.report, "mqtt results", None)
            await client.receive(self._intake.take_results, every_s=1)

    async def _show_trouble(self, name: str, intake: MessageIntake | HostApplication) -> None:
        """Report the latest bad message as a fault, at a pace that cannot flood the log."""
        while True:
            trouble, intake.trouble = intake.trouble, None
            await report_troubles(self.service.links, name, [trouble] if trouble else [])
            await asyncio.sleep(_TROUBLE_SHOWN_S if trouble else 0.5)
