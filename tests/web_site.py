"""The small plant's service behind a real HTTP server on loopback."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import NamedTuple

import httpx

from lablag.live.service import Service
from lablag.live.upkeep import running
from lablag.live.web.connection import HttpConnection
from plant_site import wait_until, write_site

TOKEN = "a-token-only-for-these-tests"


class Site(NamedTuple):
    service: Service
    address: str
    client: httpx.Client


@contextmanager
def listening(service):
    """Gives the address."""
    connection, stopping = HttpConnection(service), Event()

    async def serve():
        task = asyncio.create_task(connection.run())
        while not (stopping.is_set() or task.done()):
            await asyncio.sleep(0.02)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled() or task.result()

    with ThreadPoolExecutor(1) as pool:
        served = pool.submit(asyncio.run, serve())
        try:
            yield wait_until(lambda: connection.address or (served.done() and served.result()))
        finally:
            stopping.set()


@contextmanager
def serving(folder, sensor=None, *, token=False, http=None, **settings):
    (folder / "token").write_text(TOKEN)
    http = {"port": 0} | ({"token": {"file": "token"}} if token else {}) | (http or {})
    headers = {"Authorization": f"Bearer {TOKEN}"} if token else {}
    with (
        running(write_site(folder, sensor, http=http, **settings)) as service,
        listening(service) as address,
        httpx.Client(base_url=address, headers=headers, timeout=60, trust_env=False) as client,
    ):
        yield Site(service, address, client)
