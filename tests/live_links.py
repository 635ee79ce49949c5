"""For tests of the connections that call out: loops in threads, certificates, and a real case to stream."""

import asyncio
import ipaddress
import json
import socket
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from threading import Thread

import pandas as pd
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from helpers import HOUR, SHARED, needs_shared
from lablag import SoftSensor
from lablag.live.upkeep import running
from lablag.storage.archive import pack
from plant_site import NEW, NEW_LAB, saved_sensor, wait_until

CASES = ["simulated", pytest.param("debutanizer-lab", marks=[needs_shared, pytest.mark.slow])]


@cache
def case(name):
    """A saved sensor, the later readings and lab results, and the lab's delay."""
    if name == "simulated":
        return saved_sensor(), NEW, NEW_LAB, HOUR
    folder = SHARED / "suite" / name
    about = json.loads((folder / "case.json").read_text())
    process, lab = (pd.read_csv(folder / f"{one}.csv", index_col=0, parse_dates=True) for one in ("process", "lab"))
    until, delay = pd.Timestamp(about["until"]), pd.Timedelta(about["lab_delay"])
    known = lab.index + delay <= until
    sensor = SoftSensor(about["target"], about["lab_delay"], "lasso", folds=1).fit(process[:until], lab[known])
    return pack(sensor.fitted), process[process.index > until], lab[~known], delay


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def event_loop():
    """Gives a function that runs a coroutine in another thread's loop. What is left running is cancelled."""
    runner, stop = asyncio.Runner(loop_factory=asyncio.SelectorEventLoop), asyncio.Event()
    loop = runner.get_loop()

    def spin():
        with runner:
            runner.run(stop.wait())

    (thread := Thread(target=spin, daemon=True)).start()
    try:
        yield lambda work: asyncio.run_coroutine_threadsafe(work, loop).result(60)
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(60)
        assert not thread.is_alive()


@contextmanager
def connected(kind, config):
    """A running service with one connection."""

    async def start(connection):
        return asyncio.create_task(connection.run())

    async def stop(task):
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    with running(config) as service, event_loop() as call:
        task = call(start(kind(service)))
        try:
            yield service
        finally:
            call(stop(task))


def is_up(service, *names):
    wait_until(lambda: all(service.links.faults.get(name, "") is None for name in names))


def reaches(service, stamp):
    wait_until(lambda: service.current()[0].time >= stamp.value and service.current()[0].published)


def write_certificate(folder, name, password=None):
    """Writes NAME.pem, signed by itself for loopback, and NAME-key.pem."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    names = [x509.UniformResourceIdentifier(f"urn:{name}"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )
    lock = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    pem = serialization.Encoding.PEM
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
    (folder / f"{name}-key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
