"""Run the service with its connections until it is stopped, as `lablag serve` does."""

from pkgutil import resolve_name

from lablag.live.config import PlantConfig
from lablag.live.service import Service
from lablag.live.tasks import race, run_on_new_loop
from lablag.live.upkeep import running

# By section of the settings. Each is imported only if it is wanted, and checks its section when it is made. Its `run`
# reconnects by itself, and returns only to stop the whole service.
_CONNECTIONS = {
    "http": "lablag.live.web.connection:HttpConnection",
    "opcua": "lablag.live.opcua.connection:OpcUaConnection",
    "mqtt": "lablag.live.mqtt.connection:MqttConnection",
    "webhook": "lablag.live.automation.webhook:WebhookConnection",
    "lims": "lablag.live.polling.connections:LimsConnection",
    "poll": "lablag.live.polling.connections:PollConnection",
    "write": "lablag.live.polling.connections:WriteConnection",
}
GRACE_S = 10  # longer than HTTP waits for the requests under way


async def serve_until_stopped(service: Service) -> None:
    """Run the connections that the settings name, until one of them ends."""
    wanted = (home for name, home in _CONNECTIONS.items() if getattr(service.config, name) is not None)
    connections = [resolve_name(home)(service) for home in wanted]
    await race(*(connection.run() for connection in connections), grace_s=GRACE_S)


def serve(config: PlantConfig) -> None:
    """Start a service from its settings, and run it with its connections until it is stopped."""
    with running(config) as service:
        run_on_new_loop(serve_until_stopped(service))
