"""Poll one source for readings, and let the sensors' steps follow as far as those are complete."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from lablag._utils.errors import InputError
from lablag.historians.source import SourceUnavailableError
from lablag.journal.entries import Reading
from lablag.live.links import PolledFeed
from lablag.live.polling.holds import StandingValues
from lablag.live.polling.settings import PollSection
from lablag.live.polling.tag_source import TagSource
from lablag.live.runner import Runner
from lablag.live.service import Service
from lablag.timeline.clock import HOUR, LONG_AGO, MINUTE, SECOND, format_duration

_PERIODS_AT_ONCE = 200  # in one request, while an outage is filled
_LEAST_AT_ONCE = 10 * MINUTE
_LEAST_OVERLAP = MINUTE
_LEAST_SILENCE = 5 * MINUTE
_RECHECK_S = 60


@dataclass(frozen=True)
class _Needs:
    """What the running sensors need of a source."""

    inputs: frozenset[str]
    analyzers: frozenset[str]  # whose values are lab results, and keep their stamps
    runners: list[Runner]

    @classmethod
    def of(cls, service: Service, tags: Iterable[str] | None) -> Self:
        """Find which of these tags the sensors read, or all that they do."""
        with service.lock:
            sensors = service.sensors
            read = {tag for tag, runners in sensors.by_tag.items() if runners}
            wanted = frozenset(read | sensors.analyzers.keys() if tags is None else tags)
            runners = [
                one
                for one in service.runners.values()
                if not wanted.isdisjoint([*one.assembly.columns, *one.sensor.fitted.held])
            ]
            return cls(wanted & read, wanted.intersection(sensors.analyzers) - read, runners)

    @property
    def periods(self) -> list[int]:
        """The sensors' periods."""
        return [one.assembly.period for one in self.runners]


class ReadingFeed:
    """Brings one source's readings to the service. Each poll goes on from where the last good one ended."""

    def __init__(self, service: Service, name: str, settings: PollSection, source: TagSource) -> None:
        self.service, self.name, self.settings, self.source = service, name, settings, source
        self._needs = _Needs.of(service, settings.tags)
        self._found: set[str] = set()  # the tags that the source is known to have
        self._lacking: dict[str, str | None] = {}  # by tag: why the source does not give it
        self._start: int | None = None  # only later readings are asked for
        self._standing = StandingValues()
        self._posted: set[tuple[int, str]] = set()  # of those that will be read again
        self._checked = self._late_at = -float("inf")
        for runner in self._needs.runners:
            source.conventions.quality_codes |= runner.sensor.fitted.conventions.get("quality_codes", {})
        self._declare()

    @property
    def tags(self) -> frozenset[str]:
        """The sensors' inputs that it brings."""
        return self._needs.inputs.difference(self._lacking)

    @property
    def _asked(self) -> list[str]:
        """The tags that the source is asked for."""
        return sorted((self._needs.inputs | self._needs.analyzers).difference(self._lacking))

    @property
    def _complete(self) -> int:
        """The time up to which every reading has been posted."""
        return self.service.links.confirmed.get(self.name, LONG_AGO)

    @property
    def _silence(self) -> int:
        """The longest time without a value of any tag that does not mean that the source's feed has stopped."""
        given = self.settings.silence
        return given.value if given else max([_LEAST_SILENCE, *(one.stale_after for one in self._needs.runners)])

    def _declare(self) -> None:
        """Tell the service which sensors' steps must wait for this feed, and for about how long."""
        with self.service.lock:
            lag = self.settings.delay.value + 2 * self.settings.every.value
            self.service.links.feeds[self.name] = PolledFeed(self.tags, lag)

    def poll(self) -> list[str]:
        """Post all that is new, and give the troubles that do not stop that."""
        service, asked, source = self.service, self._asked, self.source
        source.faults.clear()
        self._needs = _Needs.of(service, self.settings.tags)
        self._found &= (wanted := self._needs.inputs | self._needs.analyzers)
        is_recheck = time.monotonic() - self._checked > _RECHECK_S
        if sought := wanted - self._found - (set() if is_recheck or not self._found else self._lacking.keys()):
            present = source.present(sorted(sought))
            self._found |= {tag for tag, one in present.items() if one.time is not None}
            faults = self._lacking | {tag: one.fault for tag, one in present.items()}
            self._lacking = {tag: faults[tag] for tag in wanted - self._found}
        self._start = self._start if self._asked == asked else None
        self._declare()
        try:
            fault = self._catch_up(is_recheck=is_recheck) if self._asked else "it has none of the sensors' tags"
        except InputError as error:
            if not isinstance(error, SourceUnavailableError):  # a tag may have gone, and must not hold up the others
                self._found = set()
            raise
        self._checked = time.monotonic() if is_recheck else self._checked
        service.links.report(self.name, fault, self.tags)
        troubles = [f"{tag}: {why}" for tag, why in self._lacking.items() if tag in wanted] + source.faults
        if time.monotonic() - self._late_at < HOUR / SECOND:
            delay = format_duration(self.settings.delay.value)
            troubles.append(f"some values reached the source after their step, so set delay to more than {delay}")
        return troubles

    def close(self) -> None:
        """Disconnect."""
        self.source.close()

    def _catch_up(self, *, is_recheck: bool) -> str | None:
        """Read from a little before the last complete time up to now. Give a fault if the source has fallen silent."""
        settings, periods = self.settings, self._needs.periods
        if self.service.clock.follows_data:
            end = max((one.time for one in self.source.standing(self._asked, time.time_ns())), default=LONG_AGO) + 1
            earliest = LONG_AGO
        else:
            end = time.time_ns() - settings.delay.value
            earliest = min(end - settings.fill.value, self.service.needed_since(self._asked))
        if self._start is None or self._complete < earliest:
            self._start, is_recheck = self._restart(earliest), False
        # A transaction may commit late, with stamps that an earlier poll has passed.
        overlap = max(_LEAST_OVERLAP, 2 * settings.delay.value)
        since = min(self._complete - max(periods), self._standing.newest if self.tags else end) - overlap
        since = max(self._start + 1, since)
        if is_recheck:
            self._mend_standing(since)
        self._forget(max(min(since, self._sensors_clock()), earliest))
        while since < end:
            until = min(end, since + max(_PERIODS_AT_ONCE * min(periods), _LEAST_AT_ONCE))
            self._post(self.source.read(self._asked, since, until), until)
            since = until
        if not self.tags or end - self._standing.newest <= self._silence:
            return None
        return (
            f"the source answers, but has no value of any tag from the last {format_duration(self._silence)}. Check "
            "what feeds it and its time zone, or set a longer silence"
        )

    def _sensors_clock(self) -> int:
        """Give the time up to which all of the sensors have run."""
        with self.service.lock:
            runners = self._needs.runners
            return min(
                one.clock for one in [one for one in runners if one.name not in self.service.failures] or runners
            )

    def _restart(self, earliest: int) -> int:
        """Post the values that stood where the sensors stopped, or at `earliest` if that is later. Give that time."""
        start = max(self._sensors_clock(), earliest)
        found = self.source.standing(sorted(self.tags), start + 1)
        standing = StandingValues({one.tag: one for one in found})
        is_recent = start - standing.newest <= self._silence
        due = self._standing.ended(self._complete + 1) if start > self._complete else []
        later = {tag: one for tag, one in self._standing.latest.items() if one.time > start}  # they are not sent again
        with self.service.lock:
            self.service.post_readings(due + (standing.stamped(start) if is_recent else []))
            self._standing = StandingValues(standing.latest | later, is_recent or bool(later))
            self.service.links.confirmed[self.name] = start
        return start

    def _mend_standing(self, at: int) -> None:
        """Look for changes that were committed too late for any poll, since the old value would stand for ever."""
        state = self._standing
        if state.are_posted and state.stamped(at):
            found = self.source.standing(sorted(self.tags), at)
            missed = {
                one.tag: one for one in found if one.tag not in state.latest or one.time > state.latest[one.tag].time
            }
            self.service.post_readings([one._replace(time=self._complete) for one in missed.values()])
            self._standing = StandingValues(state.latest | missed, are_posted=True)

    def _forget(self, before: int) -> None:
        """Drop the record of readings that will not be read again."""
        self._posted = {one for one in self._posted if one[0] >= before}

    def _post(self, readings: list[Reading], until: int) -> None:
        """Post the new ones among all readings up to a time, and move the complete time on, under one hold."""
        service, new = self.service, [one for one in readings if one[:2] not in self._posted]
        standing, due = self._standing.followed_by((one for one in new if one.tag in self.tags), self._silence)
        with service.lock:
            stepped = max(one.clock for one in self._needs.runners)
            if any(one.time <= min(stepped, self._complete) for one in due):
                self._late_at = time.monotonic()
            service.post_readings(due + [one for one in new if one.tag in self._needs.analyzers])
            self._standing = standing
            self._posted.update(one[:2] for one in new)
            complete = min(until - 1, standing.newest + self._reach() if self.tags else until)
            service.links.confirmed[self.name] = max(complete, self._complete)

    def _reach(self) -> int:
        """Give how far beyond the source's newest value steps may be made.

        A source of whole rows needs only the step of its newest, so steps wait for it however late its rows come.
        """
        runners = self._needs.runners
        is_main = all(2 * len(one.assembly.columns.keys() & self.tags) > len(one.assembly.columns) for one in runners)
        if self.source.holds_values or not is_main:
            return self._silence
        return min(0 if one.assembly.every_reading else one.assembly.period - 1 for one in runners)
