"""Open a session with the OPC UA server, and another whenever it is lost."""

from asyncua.ua.uaerrors import UaError

from lablag.historians.opcua.credentials import SessionCredentials
from lablag.historians.opcua.session import open_session
from lablag.live.opcua.settings import OpcUaSection
from lablag.live.opcua.subscription import NAME, Subscription
from lablag.live.opcua.writing import NodeWriter
from lablag.live.outgoing import keep_connected
from lablag.live.service import Service
from lablag.live.tasks import race


class OpcUaConnection:
    """The service's OPC UA client, which subscribes to tags and writes estimates back."""

    def __init__(self, service: Service) -> None:
        self.service, self.settings = service, OpcUaSection.of(service.config)
        SessionCredentials.read(self.settings)  # so that a wrong path stops the service from starting

    async def run(self) -> None:
        """Keep a session connected until it is cancelled."""
        await keep_connected(self.service.links, NAME, self._session, UaError, self.settings.tags)

    async def _session(self) -> None:
        """Subscribe and write until the session fails or is cancelled, and then mark the outputs bad and disconnect."""
        async with open_session(self.settings) as session:
            subscription = Subscription(self.service, self.settings, session)
            writer = NodeWriter(self.service, [] if self.service.config.shadow else self.settings.write, session)
            try:
                await race(subscription.run(), writer.run())
            finally:
                await writer.sign_off()
