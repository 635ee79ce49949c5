"""Track the health of each connection, and for how long the values that it has not resent still stand."""

import logging
from collections.abc import Collection, Iterable, Mapping
from threading import RLock
from typing import NamedTuple

from lablag.journal.entries import Reading
from lablag.journal.store import ALWAYS
from lablag.live.clock import PlantClock
from lablag.live.runner import Runner
from lablag.timeline.clock import LONG_AGO

log = logging.getLogger("lablag")


class PolledFeed(NamedTuple):
    """A connection that asks its source for readings, in order of time, and can ask again for any that it missed."""

    tags: Collection[str]
    lag: int  # how long after its stamp a reading may be brought


class ConnectionMonitor:
    """Tracks each connection's fault, and the tags whose values it holds by sending only their changes."""

    def __init__(self, by_tag: Mapping[str, list[Runner]], clock: PlantClock, lock: RLock) -> None:
        self._by_tag, self._clock, self._lock = by_tag, clock, lock
        self.faults: dict[str, str | None] = {}  # None while it is healthy
        self.confirmed: dict[str, int] = {}  # the time up to which its unchanged values stand
        self._held: dict[str, dict[str, int]] = {}  # each of its tags, and the time of its last reading
        self._lost_at: dict[str, int] = {}
        self._cut_off: dict[str, set[str]] = {}  # the tags that it cannot bring now
        self.feeds: dict[str, PolledFeed] = {}  # by connection; it has brought all readings up to its `confirmed`
        self.awaits_feeds = False  # the settings name some, which have yet to say what tags they bring

    @property
    def held_tags(self) -> list[str]:
        """The tags whose values some connection holds now."""
        return [tag for tags in self._held.values() for tag in tags]

    def restamped(self, reading: Reading) -> Reading:
        """Move a held reading's stamp to after its connection's last loss, so that it does not seem to span that."""
        return reading._replace(time=max(reading.time, self._lost_at.get(reading.held_by or "", LONG_AGO) + 1))

    def hold(self, reading: Reading) -> None:
        """Record that a tag is sent only when it changes, so that its value stands while its connection is up."""
        if reading.held_by:
            held = self._held.setdefault(reading.held_by, {})
            for runner in self._by_tag[reading.tag] if reading.tag not in held else ():
                runner.trust_holds([reading.tag])
            held[reading.tag] = max(reading.time, held.get(reading.tag, LONG_AGO))

    def lost_connection(self, runner: Runner) -> str | None:
        """Name a connection that is down and brings most of a sensor's tags, if there is one."""
        tags = runner.assembly.columns.keys()
        return next((name for name, lost in self._cut_off.items() if 2 * len(tags & lost) > len(tags)), None)

    def complete_until(self, runner: Runner) -> int:
        """Give the time up to which polls have brought all of a sensor's readings. Its later steps must wait.

        They do not wait for a feed that is down, unless that brings most of the sensor's tags.
        """
        tags, limits = runner.assembly.columns.keys(), [LONG_AGO if self.awaits_feeds else ALWAYS]
        for name, feed in self.feeds.items():
            if (brought := len(tags & feed.tags)) and (2 * brought > len(tags) or not self.faults.get(name)):
                limits.append(self.confirmed.get(name, LONG_AGO))
        return min(limits)

    def polling_lag(self, runner: Runner) -> int:
        """Give the longest time for which a sensor's steps wait for healthy polls."""
        tags = runner.assembly.columns.keys()
        return max((feed.lag for feed in self.feeds.values() if not tags.isdisjoint(feed.tags)), default=0)

    def confirm(self, connection: str) -> None:
        """Record that a connection has just proved healthy, so that the values that it has not resent still stand."""
        with self._lock:
            self.confirmed[connection] = self._clock.now()
            self.report(connection, None)

    def report(self, connection: str, fault: str | None, tags: Iterable[str] = ()) -> None:
        """Record a connection's fault, which must name no secret, or None if it is healthy.

        With a fault, the values that it held stand no longer, and a sensor that gets most of its tags from it, as those
        held or among `tags`, is bad at once.
        """
        with self._lock:
            if self.faults.get(connection, "") != fault:
                log.log(logging.WARNING if fault else logging.INFO, "%s: %s", connection, fault or "connected")
            self.faults[connection] = fault
            lost_tags = self._cut_off.pop(connection, set()).union(tags, self._held.get(connection, ()))
            self._cut_off |= {connection: lost_tags} if fault else {}
            if fault and connection not in self.feeds and (held := self._held.get(connection)):
                self._lost_at[connection] = lost = max(self.confirmed.get(connection, LONG_AGO), *held.values()) + 1
                for tag in self._held.pop(connection):
                    for runner in self._by_tag.get(tag, ()):
                        runner.assembly.add(Reading(lost, tag, None, connection))
