"""One connection to the broker by MQTT 3.1.1: paho's client, run by the event loop and kept within brokers' limits."""

import asyncio
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import batched
from typing import Any, Literal, NamedTuple, NoReturn

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from lablag._utils.errors import InputError
from lablag.live.mqtt.settings import MOST_SUBSCRIPTIONS, MqttSection
from lablag.options.connections import revealed

MOST_BYTES = 2**20
_TOPICS_A_REQUEST = 8  # AWS allows no more
_MOST_WAITING = 50_000
_ANSWER_S, _FAREWELL_S = 10, 1


class BrokerError(ConnectionError):
    """The broker has refused a request, or the connection to it is lost."""


@dataclass(frozen=True, eq=False)
class Delivery:
    """One message, as the broker delivered it."""

    topic: str
    payload: bytes
    is_retained: bool = False  # the broker had stored it before the subscription, so it may be of any age
    qos: int = 0
    number: int = 0

    def content(self) -> bytes:
        """Give its bytes, and refuse it if it is too large."""
        if len(self.payload) > MOST_BYTES:
            raise InputError(f"It is larger than {MOST_BYTES:,} bytes.")
        return self.payload


class Will(NamedTuple):
    """The message that tells others that a client has gone. It is sent at QoS 1."""

    topic: str
    payload: bytes | str
    retain: bool


class BrokerClient:
    """A client for one connection. Its messages are acknowledged only once they have been taken."""

    def __init__(self, settings: MqttSection, identifier: str, session: Literal["lasting", "clean"]) -> None:
        self._settings, self._loop = settings, asyncio.get_running_loop()
        self._paho = Client(CallbackAPIVersion.VERSION2, identifier, session == "clean", manual_ack=True)
        self._socket: Any = None
        self._arrived: list[Delivery] = []
        self._news = asyncio.Event()
        self._answers: dict[int, asyncio.Future[Any]] = {}  # by the request's number, which is 0 for connecting
        self._fault: str | None = None
        self._published: deque[float] = deque(maxlen=settings.publish_rate)
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def connected(self, will: Will | None = None) -> AsyncIterator[BrokerClient]:
        """Connect, and see that any will is published however the connection ends."""
        connecting = self._loop.run_in_executor(None, self._dial, will)
        try:
            await asyncio.shield(connecting)
        except asyncio.CancelledError:
            connecting.add_done_callback(self._abandon)
            raise
        keeping_alive = asyncio.create_task(self._keep_alive())
        try:
            self._listen()
            if (verdict := await self._answer(0)).is_failure:
                raise BrokerError(f"the broker refuses the connection: {verdict}")
            try:
                yield self
            finally:
                with suppress(OSError):  # without a goodbye, the broker publishes the will itself
                    if will:
                        async with asyncio.timeout(_FAREWELL_S):
                            await self.publish(will.topic, will.payload, qos=1, retain=will.retain)
                    self._paho.disconnect()
        finally:
            keeping_alive.cancel()
            self._close()

    async def subscribe(self, topics: Mapping[str, int]) -> None:
        """Subscribe to topics, each at its QoS or better."""
        is_many = len(topics) > MOST_SUBSCRIPTIONS
        advice = f". If it limits subscriptions, cover these {len(topics)} topics with a few filters" * is_many
        for request in batched(topics.items(), _TOPICS_A_REQUEST, strict=False):
            try:
                granted: list[ReasonCode] = await self._answer(self._paho.subscribe(list(request))[1])
            except BrokerError as error:
                raise BrokerError(f"{error} on subscribing to {request[0][0]}{advice}") from None
            for (topic, qos), code in zip(request, granted, strict=True):
                if code.value not in range(qos, 3):
                    raise BrokerError(f"the broker refuses {topic} at QoS {qos}{advice}")

    async def publish(self, topic: str, payload: bytes | str, *, qos: int, retain: bool = False) -> None:
        """Publish a message in its turn, within `publish_rate`. At QoS 1, wait until the broker has it."""
        async with self._turn:
            if len(self._published) == self._published.maxlen:
                await asyncio.sleep(self._published[0] + 1 - time.monotonic())
            self._published.append(time.monotonic())
            self._check()
            number = self._paho.publish(topic, payload, qos, retain).mid
        if qos:
            await self._answer(number)
        self._watch_writes()

    async def deliveries(self, wait_s: float | None) -> list[Delivery]:
        """Give the messages that have arrived, waiting up to `wait_s` for the first."""
        if not self._arrived:
            self._check()
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await self._news.wait()
        if not self._arrived:
            self._check()
        batch, self._arrived = self._arrived, []
        return batch

    def acknowledge(self, message: Delivery) -> None:
        """Let the broker forget a message."""
        self._paho.ack(message.number, message.qos)
        self._watch_writes()

    async def receive(self, take: Callable[[list[Delivery]], list[Delivery]], every_s: float) -> NoReturn:
        """Pass batches to `take` in a thread, at least every `every_s`, and acknowledge what it does not give back.

        MQTT requires acknowledgements in the order of arrival, and a broker may take one for all before it. So none
        passes a message that `take` has given back.
        """
        kept: list[Delivery] = []
        unacknowledged: deque[Delivery] = deque()
        while True:
            batch = await self.deliveries(every_s)
            unacknowledged.extend(one for one in batch if one.qos)
            kept = await asyncio.to_thread(take, kept + batch)
            while unacknowledged and unacknowledged[0] not in kept:
                self.acknowledge(unacknowledged.popleft())

    def _dial(self, will: Will | None) -> None:
        """Open the socket and ask to connect. This blocks."""
        settings, paho = self._settings, self._paho
        if context := settings.tls_context():
            paho.tls_set_context(context)
        paho.username_pw_set(settings.username, revealed(settings.password))
        if will:
            paho.will_set(will.topic, will.payload, 1, will.retain)
        port = settings.port or (8883 if settings.tls else 1883)
        paho.connect(settings.host, port, round(settings.keepalive.total_seconds()))

    def _listen(self) -> None:
        """Hand the socket to the event loop."""
        paho, self._socket = self._paho, self._paho.socket()
        if self._socket is None:
            raise BrokerError("the broker closed the connection")
        paho.on_connect = lambda _, __, ___, verdict, ____: self._answered(0, verdict)
        paho.on_subscribe = paho.on_publish = lambda _, __, number, codes, ___: self._answered(number, codes)
        paho.on_message = lambda _, __, message: self._queue(message)
        paho.on_socket_close = lambda *_: self._lose("the connection to the broker was lost")
        self._loop.add_reader(self._socket, self._work, self._read)

    def _read(self) -> None:
        """Read from the socket, and on through what TLS has already decrypted, of which the loop cannot know."""
        self._paho.loop_read()
        while isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
            self._paho.loop_read()

    def _work(self, step: Callable[[], object]) -> None:
        """Let paho take a step. If that fails, the connection is lost."""
        try:
            step()
        except Exception as error:  # in a callback, it would only be logged
            self._lose(f"the broker's answer could not be read ({type(error).__name__})")
        self._watch_writes()

    def _watch_writes(self) -> None:
        """Have the loop finish any write that the socket could not take at once."""
        if self._socket and self._paho.want_write():
            self._loop.add_writer(self._socket, self._work, self._paho.loop_write)
        elif self._socket:
            self._loop.remove_writer(self._socket)

    async def _keep_alive(self) -> None:
        """Let paho ping the broker, and notice its silence."""
        while True:
            await asyncio.sleep(0.5)
            self._work(self._paho.loop_misc)

    def _queue(self, message: MQTTMessage) -> None:
        """Queue a message. If too many wait, the connection ends, since a change must not go missing unnoticed."""
        payload, is_retained = bytes(message.payload), bool(message.retain)
        self._arrived.append(Delivery(message.topic, payload, is_retained, message.qos, message.mid))
        self._news.set()
        if len(self._arrived) > _MOST_WAITING:
            self._lose("messages come faster than they can be taken")

    async def _answer(self, number: int | None) -> Any:
        """Wait for the broker's answer to the request of this number."""
        self._check()
        assert number is not None
        self._watch_writes()
        self._answers[number] = answer = self._loop.create_future()
        try:
            async with asyncio.timeout(_ANSWER_S):
                found = await answer
        finally:
            del self._answers[number]
        if found is None:
            self._check()
        return found

    def _answered(self, number: int, found: Any) -> None:
        """Pass an answer on to the request that waits for it."""
        if (answer := self._answers.get(number)) and not answer.done():
            answer.set_result(found)

    def _check(self) -> None:
        """Raise an error if the connection is lost."""
        if self._fault:
            raise BrokerError(self._fault)

    def _lose(self, fault: str) -> None:
        """Stop watching the socket, and wake all who wait."""
        self._fault = self._fault or fault
        if self._socket:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket = None
        for number in self._answers:
            self._answered(number, None)
        self._news.set()

    def _abandon(self, connecting: asyncio.Future[None]) -> None:
        """Close a connection that nobody waited for, whether or not it was made."""
        connecting.exception()
        self._close()

    def _close(self) -> None:
        """Close the socket, if paho has not."""
        self._lose("the connection is closed")
        if socket := self._paho.socket():
            socket.close()
