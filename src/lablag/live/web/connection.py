"""Run the HTTP server until a signal or the rest of the service stops it."""

import asyncio
import logging
import re
import socket

from lablag._utils.errors import InputError
from lablag.live.service import Service
from lablag.live.web.app import make_app
from lablag.live.web.settings import HttpSection
from lablag.options.connections import is_loopback, revealed
from lablag.web.server import WebServer, listen

log = logging.getLogger("lablag")

_SHORTEST_TOKEN = 16


class HttpConnection:
    """The service's HTTP server, for the API and the dashboard."""

    def __init__(self, service: Service) -> None:
        self._settings = settings = service.config.section("http", HttpSection)
        self._place = f"{service.config.source}, http"
        self._server = WebServer(
            make_app(service, settings, self._token()),
            settings.host,
            lambda address: print(f"Dashboard: {address}", flush=True),
            ssl_certfile=settings.certificate,
            ssl_keyfile=settings.key,
            # With no password at all, OpenSSL would wait for one at the terminal.
            ssl_keyfile_password=revealed(settings.key_password) or "none",
        )
        try:
            self._server.config.load()
        except OSError as error:
            raise InputError(
                f"{self._place}: the certificate and key cannot be used ({error.strerror}). Check that they are PEM "
                "files that belong together, and give key_password if the key has one."
            ) from None
        if not is_loopback(settings.host) and not settings.certificate:
            log.warning("http: without a certificate, the token and the data cross the network unencrypted")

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
        try:
            return listen(self._settings.host, self._settings.port)
        except InputError as error:
            raise InputError(f"{self._place}: {error} Choose another port or host.") from None

    async def run(self) -> None:
        """Serve requests until a signal comes or it is cancelled."""
        with self._listen() as listener:
            serving = asyncio.create_task(self._server.serve([listener]))
            try:
                await asyncio.shield(serving)
            finally:  # when it is cancelled, requests under way still get their replies
                self._server.should_exit = True
                await serving
