"""Post values that are sent only when they change. Each stands while its sender, the `held_by`, is known to be up."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import asynccontextmanager

from lablag.journal.entries import Reading
from lablag.live.config import PlantConfig
from lablag.live.mqtt.gateways import TagValue
from lablag.live.service import Service
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.valid_times import LATEST

_LONGEST_GATHERING_S = 30


def confirming_interval(config: PlantConfig) -> float:
    """Give the seconds between two confirmations, such that one falls between a step and the end of its lateness."""
    return min(config.lateness.total_seconds() / 5, 0.25)


class HeldValues:
    """The values that one connection's senders hold, for as long as it lasts. The service's lock must be held.

    A sender that comes back may follow its present values with those of its outage. Both wait until no more of the
    latter have come for `quiet_s`, since one step made of the present would close the outage for good.
    """

    def __init__(self, service: Service, senders: Mapping[str, Collection[str]], quiet_s: float = 0) -> None:
        self._service, self._senders, self._quiet_s = service, senders, quiet_s
        self.trouble: str | None = None
        self._since: dict[str, int] = {}  # by sender: when its present values began
        self._up: set[str] = set()
        self._first: dict[str, int] = {}  # by tag: the stamp of the first present value since then
        self._newest: dict[str, int] = {}
        self._due: list[Reading] = []
        self._gathered: list[Reading] = []
        self._history: list[Reading] = []
        self._gathering_since = self._gathered_at = 0.0
        self._is_over = False

    @asynccontextmanager
    async def standing(self) -> AsyncIterator[None]:
        """Let values stand until the connection ends."""
        try:
            yield
        finally:
            await asyncio.to_thread(self._end)

    def change(self, sender: str, one: TagValue) -> None:
        """Take a tag's present value. The order of arrival decides which is the newest, whatever the stamps say."""
        service, clock = self._service, self._service.clock
        now = clock.now()
        reading = Reading(now if one.time is None else one.time, one.tag, one.value, sender)
        if not self._is_plausible(reading):
            reading = Reading(now, one.tag, None, sender)
        if sender not in self._since:
            # An old stamp says when a value last changed, and not that it has been watched ever since.
            self._since[sender] = LONG_AGO if clock.follows_data else now
            self._gather()
        if one.tag not in service.sensors.analyzers:  # whose stamp is a sample time, and must stay
            earliest = max(self._since[sender], self._newest.get(one.tag, LONG_AGO) + 1)
            reading = service.links.restamped(reading._replace(time=max(reading.time, earliest)))
        self._first.setdefault(one.tag, reading.time)
        self._newest[one.tag] = reading.time
        (self._due if sender in self._up else self._gathered).append(reading)

    def recall(self, sender: str, one: TagValue) -> None:
        """Take a value from before the sender came back."""
        if one.time is not None and self._is_plausible(reading := Reading(one.time, one.tag, one.value, sender)):
            self._gather()
            self._history.append(reading)

    def lose(self, sender: str, fault: str) -> None:
        """End the standing of a sender's values, for this reason."""
        if self._is_over:
            return
        if sender in self._since:
            self._post(with_gathered=True)
        self._forget(sender, fault)

    def confirm(self, doubted: Collection[str] = ()) -> None:
        """Post what is due, and confirm that the values of the senders that are up still stand."""
        if self._is_over:
            return
        now = time.monotonic()
        is_quiet = now >= min(self._gathered_at + self._quiet_s, self._gathering_since + _LONGEST_GATHERING_S)
        self._post(with_gathered=is_quiet)
        for sender in self._up.difference(doubted):
            self._service.links.confirm(sender)

    def _is_plausible(self, reading: Reading) -> bool:
        """Tell whether a reading's stamp can be true, and note the trouble if not."""
        if is_wrong := reading.time >= LATEST.value or self._service.clock.is_in_the_future(reading.time):
            self.trouble = f"took a value of {reading.tag} as bad, since it lies in the future. Check its clock."
        return not is_wrong

    def _gather(self) -> None:
        """Start or prolong the wait for history."""
        self._gathered_at = time.monotonic()
        if not (self._gathered or self._history):
            self._gathering_since = self._gathered_at

    def _post(self, *, with_gathered: bool) -> None:
        """Post the changes that are due, and perhaps those that have waited for history, along with that."""
        readings, self._due = self._due, []
        if with_gathered:
            readings = [*self._past(), *self._gathered, *readings]
            self._history, self._gathered, self._up = [], [], set(self._since)
        if readings:
            self._service.post_readings(readings)

    def _past(self) -> Iterable[Reading]:
        """Give the history that lies before each tag's present values. It stands only as far as it reaches."""
        sensors, links = self._service.sensors, self._service.links
        history, reach, inputs = sorted(self._history, key=lambda one: one.time), {}, {}
        for reading in history:
            if reading.tag in sensors.analyzers:
                yield reading
            elif (reading := links.restamped(reading)).time < self._first.get(reading.tag, LONG_AGO):
                reach[reading.held_by], inputs[reading.tag] = reading.time, reading.held_by
                yield reading
        for tag, sender in inputs.items():
            last, assemblies = reach[sender], [runner.assembly for runner in sensors.by_tag.get(tag, ())]
            end = last + max(((one.phase - last) % one.period for one in assemblies), default=0) + 1
            if end < self._first[tag]:
                yield Reading(end, tag, None, sender)

    def _forget(self, sender: str, fault: str) -> None:
        """Report a sender's fault, and forget its values."""
        self._since.pop(sender, None)
        self._up.discard(sender)
        for tag in self._senders[sender]:
            self._first.pop(tag, None)
        self._service.links.report(sender, fault, self._senders[sender])

    def _end(self) -> None:
        """Forget every sender's values. A thread that is still at work can then post no more."""
        with self._service.lock:
            self._is_over = True
            for sender in self._senders:
                self._forget(sender, "the connection to the broker is down")
