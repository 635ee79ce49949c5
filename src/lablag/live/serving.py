"""`lablag serve`: the service with its connections, until it is stopped."""

import asyncio
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Protocol

from lablag.live.config import PlantConfig
from lablag.live.service import Service
from lablag.live.tasks import race
from lablag.live.upkeep import running

_CONNECTIONS = {"http": "lablag.live.web", "opcua": "lablag.live.opcua", "mqtt": "lablag.live.mqtt"}
_GRACE_S = 10  # longer than HTTP waits for the requests under way


class Connection(Protocol):
    """Each connection's package has a `Connection(service)`, which checks its settings and raises `InputError`."""

    async def run(self) -> None:
        """Until it is cancelled. It reconnects by itself, and returns only to stop the whole service."""


async def serve_until_stopped(service: Service) -> None:
    wanted = (home for name, home in _CONNECTIONS.items() if getattr(service.config, name) is not None)
    connections: list[Connection] = [import_module(home).Connection(service) for home in wanted]
    await race(*(connection.run() for connection in connections), grace_s=_GRACE_S)


def serve(config: PlantConfig) -> None:
    # The MQTT client needs a loop that can watch sockets, which Windows' default one cannot.
    loop: Callable[[], asyncio.AbstractEventLoop] | None = (
        asyncio.SelectorEventLoop if sys.platform == "win32" else None
    )
    with running(config) as service, asyncio.Runner(loop_factory=loop) as runner:
        runner.run(serve_until_stopped(service))
