"""Run the HTTP server until a signal or the rest of the service stops it."""

import asyncio
import logging
import os
import re
import socket
from types import FrameType

import uvicorn

from lablag._utils.errors import InputError
from lablag.live.config import is_loopback, revealed
from lablag.live.service import Service
from lablag.live.web.app import make_app
from lablag.live.web.settings import HttpSection

log = logging.getLogger("lablag")

_SHORTEST_TOKEN = 16


class _Server(uvicorn.Server):
    """A uvicorn server that prints the dashboard's address, and leaves the service time to stop on a signal."""

    address: str | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start serving, and print the dashboard's address."""
        await super().startup(sockets)
        host, port = self.config.host, self.servers[0].sockets[0].getsockname()[1]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.address = f"{'https' if self.config.is_ssl else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"
        print(f"Dashboard: {self.address}", flush=True)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop on a signal without raising it again, as uvicorn would, ending the process before its checkpoint."""
        self.force_exit, self.should_exit = self.should_exit, True


class HttpConnection:
    """The service's HTTP server, for the API and the dashboard."""

    def __init__(self, service: Service) -> None:
        self._settings = settings = service.config.section("http", HttpSection)
        self._place = f"{service.config.source}, http"
        config = uvicorn.Config(
            make_app(service, settings, self._token()),
            host=settings.host,
            ssl_certfile=settings.certificate,
            ssl_keyfile=settings.key,
            # With no password at all, OpenSSL would wait for one at the terminal.
            ssl_keyfile_password=revealed(settings.key_password) or "none",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        try:
            config.load()
        except OSError as error:
            raise InputError(
                f"{self._place}: the certificate and key cannot be used ({error.strerror}). Check that they are PEM "
                "files that belong together, and give key_password if the key has one."
            ) from None
        if not is_loopback(settings.host) and not settings.certificate:
            log.warning("http: without a certificate, the token and the data cross the network unencrypted")
        self._server = _Server(config)

    @property
    def address(self) -> str | None:
        """The dashboard's URL, once the server listens."""
        return self._server.address

    def _token(self) -> str | None:
        """Read and check the bearer token, if the settings name one."""
        if (token := revealed(self._settings.token)) is None:
            return None
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError(f"{self._place}.token: a header cannot carry it. Use ASCII, with no spaces.")
        if len(token) < _SHORTEST_TOKEN:
            log.warning("http: the token could be guessed. Use %d or more random characters", _SHORTEST_TOKEN)
        return token

    def _listen(self) -> socket.socket:
        """Open the listening socket, or raise an error that says why it cannot be opened."""
        host, port = self._settings.host, self._settings.port
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            raise InputError(
                f"{self._place}: cannot listen on {host}, port {port} ({cause}). Choose another port or host."
            ) from None
        # asyncio leaves Nagle's algorithm on for such a socket, which holds each reply up for 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    async def run(self) -> None:
        """Serve requests until a signal comes or it is cancelled."""
        with self._listen() as listener:
            serving = asyncio.create_task(self._server.serve([listener]))
            try:
                await asyncio.shield(serving)
            finally:  # when it is cancelled, requests under way still get their replies
                self._server.should_exit = True
                await serving
