"""Subscribe to tags: changes become readings, and every message confirms the values that did not change."""

import asyncio
import math
import time
from itertools import batched
from typing import Any

from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds

from lablag._utils.errors import InputError
from lablag.historians.opcua.addresses import locate
from lablag.historians.opcua.properties import variable_facts
from lablag.historians.opcua.session import OpcUaSession
from lablag.historians.opcua.values import States, code_of, is_usable, plain, to_stamp
from lablag.journal.entries import Reading, Value
from lablag.live.lab.results import check_text
from lablag.live.opcua.history import join_history, read_history
from lablag.live.opcua.sampling import Decimator, sampling_intervals
from lablag.live.opcua.settings import OpcUaSection
from lablag.live.opcua.states import known_levels, states_to_name
from lablag.live.outgoing import report_troubles
from lablag.live.service import Service
from lablag.live.tasks import race
from lablag.timeline.clock import LONG_AGO, SECOND

NAME = "opcua"

_QUEUE = 10_000  # changes of one node between two messages; a server may allow fewer
_OVERFLOW = 0x480  # a status code's InfoType and Overflow bits (Part 4, StatusCode)
_RETRY_S = 30
_STATE = 0  # the handle of the server's own state


def _storable(value: Value) -> Value:
    """Give None in place of a text that the journal cannot hold."""
    try:
        check_text(value if isinstance(value, str) else "")
    except InputError:
        return None
    return value


def _sampled(handle: int, interval: int) -> ua.MonitoringParameters:
    """Make the parameters for monitoring a node at an interval in nanoseconds."""
    milliseconds = 1000 * interval / SECOND
    return ua.MonitoringParameters(handle, SamplingInterval=milliseconds, QueueSize=_QUEUE, DiscardOldest=True)


class Subscription:
    """One session's subscription to the tags that the sensors read, which posts their changes to the service."""

    def __init__(self, service: Service, settings: OpcUaSection, session: OpcUaSession) -> None:
        self.service, self.settings, self.session, self.client = service, settings, session, session.client
        self._tags = dict(enumerate(settings.tags, _STATE + 1))  # by handle
        self._messages: asyncio.Queue[ua.PublishResult] = asyncio.Queue()
        self._next_number: int | None = None
        self._interval = self._patience = 0.0
        self._handles = {tag: handle for handle, tag in self._tags.items()}
        self._watched: dict[str, int] = {}  # by tag: the server's id of its monitored item
        self._nodes: dict[str, ua.NodeId] = {}
        self._states: dict[str, States] = {}  # by tag that a sensor reads as a category: the server's names
        self._named: dict[str, States] = {}  # those of them by which the sensors know the tag
        self._sampling: dict[str, int] = {}  # by tag: the interval asked for
        self._decimator = Decimator()
        self._joining: dict[str, list[Reading]] = {}  # the changes of tags whose history is still being read
        self._newest: dict[str, int] = {}
        self._troubles: dict[str, str] = {}  # by tag
        self._is_filled = False
        self._turn = asyncio.Lock()  # readings reach the service in order

    async def run(self) -> None:
        """Create the subscription, and pass its changes on until it fails or is cancelled."""
        lateness = self.service.config.lateness.total_seconds()
        asked = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=1000 * min(lateness / 5, 1),
            RequestedLifetimeCount=10_000,
            RequestedMaxKeepAliveCount=1,  # a message each interval, even if nothing changed
            PublishingEnabled=True,
        )
        given = await self.client.uaclient.create_subscription(asked, self._messages.put_nowait)
        self._interval = given.RevisedPublishingInterval / 1000
        silence = self._interval * max(given.RevisedMaxKeepAliveCount, 1)
        self._patience = self.settings.timeout.total_seconds() + silence
        if 2 * silence > lateness:
            self._troubles[""] = f"the server may be silent for {silence:g} s, so set lateness to {3 * silence:g}s"
        await self._monitor(given.SubscriptionId, {_STATE: self.client.nodes.server_state.nodeid}, {_STATE: SECOND})
        await race(self._listen(), self._follow_the_sensors(given.SubscriptionId))

    async def _monitor(
        self, subscription: int, nodes: dict[int, ua.NodeId], intervals: dict[int, int]
    ) -> list[ua.MonitoredItemCreateResult]:
        """Ask the server to monitor nodes, each under its handle and at its interval, and give its answers."""
        items = []
        for handle, node in nodes.items():
            value, sampling = ua.ReadValueId(node, AttributeIds.Value), _sampled(handle, intervals[handle])
            items.append(ua.MonitoredItemCreateRequest(value, ua.MonitoringMode.Reporting, sampling))
        results = []
        for batch in batched(items, self.session.limits.monitor, strict=False):
            request = ua.CreateMonitoredItemsParameters(subscription, ua.TimestampsToReturn.Both, list(batch))
            results += await self.client.uaclient.create_monitored_items(request)
        return results

    async def _follow_the_sensors(self, subscription: int) -> None:
        """Keep the monitored tags in step with the sensors, since one may start later and a missing node may come."""
        tried: dict[str, float] = {}
        while True:
            wanted = await asyncio.to_thread(sampling_intervals, self.service, self.settings.tags)
            for tag in [tag for tag in wanted if tag in self._watched and wanted[tag] != self._sampling[tag]]:
                await self._resample(subscription, tag, wanted[tag])
            self._sampling = self._sampling | wanted  # a new one, since another thread may be reading it
            unwatched = wanted.keys() - self._watched.keys()
            new = {tag for tag in unwatched if time.monotonic() - tried.get(tag, -math.inf) > _RETRY_S}
            if new or not self._is_filled:
                tried |= dict.fromkeys(new, time.monotonic())
                await self._join(subscription, new)
            await self._name_states()
            await report_troubles(self.service.links, f"{NAME} tags", self._troubles.values())
            await asyncio.sleep(0.25)

    async def _name_states(self) -> None:
        """Learn which discrete tags the sensors know by their states' names, as a pull gives them."""
        levels = await asyncio.to_thread(known_levels, self.service, list(self._nodes))
        new = [tag for tag in levels if tag not in self._states]
        for tag, facts in zip(new, await variable_facts(self.session, [self._nodes[tag] for tag in new]), strict=True):
            self._states[tag] = facts.states
        self._named = {tag: states_to_name(self._states[tag], levels[tag]) for tag in levels}

    async def _resample(self, subscription: int, tag: str, interval: int) -> None:
        """Change the interval at which the server samples a tag."""
        item = ua.MonitoredItemModifyRequest(self._watched[tag], _sampled(self._handles[tag], interval))
        request = ua.ModifyMonitoredItemsParameters(subscription, ua.TimestampsToReturn.Both, [item])
        [result] = await self.client.uaclient.modify_monitored_items(request)
        result.StatusCode.check()  # a new session asks afresh

    async def _join(self, subscription: int, tags: set[str]) -> None:
        """Start monitoring tags, and post the history that the sensors missed followed by the live values."""
        nodes, faults = await locate(self.session, [self.settings.tags[tag] for tag in tags])
        found = {tag: nodes[address] for tag in tags if (address := self.settings.tags[tag]) in nodes}
        self._nodes |= found
        self._states = {tag: states for tag, states in self._states.items() if tag not in found}
        await self._name_states()
        handles = {handle: found[tag] for handle, tag in self._tags.items() if tag in found}
        self._joining = {tag: [] for tag in found}
        intervals = {handle: self._sampling[self._tags[handle]] for handle in handles}
        monitored = await self._monitor(subscription, handles, intervals)
        items = dict(zip(map(self._tags.get, handles), monitored, strict=True))
        for tag in tags:
            if tag not in items or items[tag].StatusCode.is_bad():
                self._note(tag, items[tag].StatusCode.name if tag in items else faults[self.settings.tags[tag]])
                self._joining.pop(tag, None)
            else:
                self._troubles.pop(tag, None)
                self._watched[tag] = items[tag].MonitoredItemId

        # A server starts each item with its current value.
        deadline = time.monotonic() + self._patience
        while not all(self._joining.values()) and time.monotonic() < deadline:
            await asyncio.sleep(self._interval / 4)
        since, past = await asyncio.to_thread(self.service.needed_since, list(self._joining)), {}
        for tag, changes in self._joining.items():
            if self.settings.history and changes and changes[0].time > since:
                values, fault = await read_history(self.session, found[tag], since, changes[0].time)
                if fault:
                    self._note(tag, f"its history could not be read ({fault})")
                past[tag] = [self._reading(tag, value) for value in values]
        async with self._turn:
            readings, self._joining = join_history(past, self._joining, since, self.service.sensors.by_tag), {}
            self._newest |= {one.tag: one.time for one in readings}
            await asyncio.to_thread(self._hand_over, readings, is_alive=True)
            self._is_filled = True

    async def _listen(self) -> None:
        """Post the changes in each message, and raise an error if the server stays silent for too long."""
        while True:
            async with asyncio.timeout(self._patience):
                messages = [await self._messages.get()]
            async with self._turn:
                messages += [self._messages.get_nowait() for _ in range(self._messages.qsize())]
                readings: list[Reading] = []
                for reading in (one for message in messages for one in self._changes(message.NotificationMessage)):
                    # The order of arrival decides: a status may change under the same stamp, or a clock step back.
                    self._newest[reading.tag] = stamp = max(reading.time, self._newest.get(reading.tag, LONG_AGO) + 1)
                    self._joining.get(reading.tag, readings).append(reading._replace(time=stamp))
                if self._is_filled:
                    await asyncio.to_thread(self._hand_over, readings, is_alive=not messages[-1].MoreNotifications)

    def _changes(self, message: ua.NotificationMessage) -> list[Reading]:
        """Give the readings in a message, and raise an error if one was lost or the server has stopped."""
        notices: list[Any] = message.NotificationData or []
        for notice in notices:
            if isinstance(notice, ua.StatusChangeNotification):
                raise ConnectionError(f"the subscription has ended ({notice.Status.name})")
        # A keep-alive carries the number that the next message of changes will have.
        if self._next_number is not None and message.SequenceNumber > self._next_number:
            raise ConnectionError("a message of changes was lost")
        if notices:
            self._next_number = message.SequenceNumber + 1
        readings = []
        for item in (item for notice in notices for item in getattr(notice, "MonitoredItems", None) or ()):
            if item.ClientHandle in self._tags:
                readings.append(self._reading(self._tags[item.ClientHandle], item.Value))
            elif item.ClientHandle == _STATE and item.Value.Value and item.Value.Value.Value:
                raise ConnectionError(f"the server is not running (its state is {item.Value.Value.Value})")
        return readings

    def _reading(self, tag: str, data: ua.DataValue) -> Reading:
        """Convert a node's data value to a reading, which is bad if its quality is or its stamp lies in the future."""
        clock, code = self.service.clock, code_of(data)
        if code & _OVERFLOW == _OVERFLOW:
            self._note(tag, "it changes faster than the server can queue, so some changes were lost")
        is_good = is_usable(data, accept_uncertain=self.settings.accept_uncertain)
        value = _storable(plain(data, self._named.get(tag, {}))) if is_good else None
        moment = data.SourceTimestamp or (data.ServerTimestamp if self.service.config.clock == "wall" else None)
        stamp = to_stamp(moment) if moment and moment.year >= 1900 else clock.now()
        if clock.is_in_the_future(stamp) or (moment and moment.year >= 2150):
            self._note(tag, "a time stamp lay in the future, so check the server's clock")
            return Reading(clock.now(), tag, None, NAME)
        return Reading(stamp, tag, value, NAME)

    def _note(self, tag: str, trouble: str) -> None:
        """Record what is wrong with a tag, to be shown among the connections' faults."""
        self._troubles[tag] = f"{tag} ({self.settings.tags[tag]}): {trouble}"

    def _hand_over(self, readings: list[Reading], *, is_alive: bool) -> None:
        """Post readings and confirm the connection under one hold of the lock, so that no step falls between."""
        with self.service.lock:
            # Each of an analyzer's values is a lab result.
            intervals = {tag: one for tag, one in self._sampling.items() if tag not in self.service.sensors.analyzers}
            if readings := self._decimator.push(readings, intervals, self.service.clock.now()):
                self.service.post_readings(readings)
            if is_alive:
                self.service.links.confirm(NAME)
