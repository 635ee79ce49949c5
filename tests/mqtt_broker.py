"""For tests of MQTT: a real Mosquitto on loopback, a relay that cuts connections, and Eclipse Tahu's codec."""

import asyncio
import getpass
import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from live_links import event_loop, free_port
from paho.mqtt.client import CallbackAPIVersion, Client

from plant_site import wait_until, write_site

MOSQUITTO = shutil.which("mosquitto", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
TAHU = Path(__file__).parent / "sparkplug_node"


class Broker:
    """A real Mosquitto on loopback, with its log, and a client that hears what the service publishes."""

    def __init__(self, folder):
        self.folder, self.port, self.heard, self._stack = folder, free_port(), [], ExitStack()

    def start(self, *more):
        lines = [f"user {getpass.getuser()}", "log_dest file broker.log", "log_type all", "set_tcp_nodelay true"]
        lines += ["per_listener_settings true", f"listener {self.port} 127.0.0.1", "allow_anonymous true"]
        (self.folder / "broker.conf").write_text("\n".join([*lines, *more, ""]))
        command = [MOSQUITTO, "-c", "broker.conf"]
        process = self._stack.enter_context(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL))
        self._stack.callback(process.kill)
        wait_until(self._listens)
        self.client, subscribed = Client(CallbackAPIVersion.VERSION2, "tester"), []
        self.client.on_message = lambda _, __, message: self.heard.append(message)
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.connect("127.0.0.1", self.port)
        own = [f"lablag/{topic}" for topic in ("service", "estimates/#", "status/#")]
        self.client.subscribe([(topic, 1) for topic in (*own, "spBv1.0/#")])
        self.client.loop_start()
        self._stack.callback(self.client.loop_stop)
        self._stack.callback(self.client.disconnect)
        wait_until(lambda: subscribed)

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def stop(self):
        self._stack.close()

    def log(self):
        return (self.folder / "broker.log").read_text()

    def send(self, topic, content, retain=False):
        payload = content if isinstance(content, bytes) else json.dumps(content)
        self.client.publish(topic, payload, 1, retain).wait_for_publish(30)

    def payloads(self, topic):
        return [one.payload.decode() for one in list(self.heard) if one.topic == f"lablag/{topic}"]

    def site(self, sensor=None, site=None, **own):
        usual = {"host": "127.0.0.1", "port": self.port, "publish_rate": 10_000}
        return write_site(self.folder, sensor, **site or {}, mqtt=usual | own)


@contextmanager
def started_broker(folder):
    if not MOSQUITTO:
        pytest.skip("Mosquitto is not installed")
    broker = Broker(folder)
    try:
        broker.start()
        yield broker
    finally:
        broker.stop()


@contextmanager
def relay(broker):
    """Gives a port that leads to the broker, and a function that cuts every connection through it."""
    transports = []

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def join(reader, writer):
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", broker.port)
            transports.extend([writer.transport, far_writer.transport])
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        finally:
            writer.close()

    async def cut():
        while transports:
            transports.pop().abort()

    async def close(server):
        server.close()
        await cut()
        await server.wait_closed()

    with event_loop() as call:
        server = call(asyncio.start_server(join, "127.0.0.1", 0))
        try:
            yield server.sockets[0].getsockname()[1], lambda: call(cut())
        finally:
            call(close(server))


@contextmanager
def tahu_codec():
    """Gives a function that has Tahu encode a payload, or decode bytes."""
    if not (shutil.which("node") and (TAHU / "node_modules").exists()):
        pytest.skip("Run npm ci in tests/sparkplug_node")

    def convert(given):
        is_encoded = isinstance(given, bytes)
        print(json.dumps(given.hex() if is_encoded else given), file=node.stdin, flush=True)
        answer = json.loads(node.stdout.readline())
        return answer if is_encoded else bytes.fromhex(answer)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", TAHU / "codec.js"], **pipes, encoding="utf-8") as node:
        yield convert
