"""Listen on a port, and serve an application there until a signal comes."""

import os
import socket
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from lablag._utils.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket, or raise an error that says why it cannot be opened."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise InputError(f"cannot listen on {host}, port {port} ({cause}).") from None
    # asyncio leaves Nagle's algorithm on for such a socket, which holds each reply up for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class WebServer(uvicorn.Server):
    """A quiet uvicorn server that gives its address to `on_ready`, and leaves its owner time to stop on a signal."""

    def __init__(self, app: ASGIApp, host: str, on_ready: Callable[[str], None], **tls: Any) -> None:
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}
        patience: dict[str, Any] = {"timeout_keep_alive": 75, "timeout_graceful_shutdown": 5}
        super().__init__(
            uvicorn.Config(app, host, ws="none", lifespan="off", proxy_headers=False, **quiet, **patience, **tls)
        )
        self.address: str | None = None
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start serving, and make the address known."""
        await super().startup(sockets)
        host, port = self.config.host, self.servers[0].sockets[0].getsockname()[1]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.address = f"{'https' if self.config.is_ssl else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"
        self._on_ready(self.address)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop on a signal without raising it again, as uvicorn would, ending the process before it has tidied up."""
        self.force_exit, self.should_exit = self.should_exit, True
