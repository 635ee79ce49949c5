"""The service without its connections: events in, through the journal and each sensor's engine, and estimates out.

Every method may be called from any thread, and blocks. What a call takes is in the journal before it returns, and
before any engine sees it. Bad input raises `InputError` and a full disk `JournalError`, and then nothing was taken.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from threading import RLock
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag._utils.errors import InputError, suggest
from lablag.journal.entries import Estimate, Notice, Reading, Value
from lablag.journal.store import Journal, JournalError
from lablag.live.clock import PlantClock
from lablag.live.config import PlantConfig
from lablag.live.lab.desk import LabDesk
from lablag.live.lab.results import check_text
from lablag.live.links import Links
from lablag.live.runner import Runner
from lablag.timeline.clock import LONG_AGO, format_duration

log = logging.getLogger("lablag")

_MOST_WAITING = 200_000  # readings that a restart looks through for those whose step was never made

Row = tuple[int, Mapping[str, Value]]


class UnknownSensorError(InputError):
    pass


class Service:
    def __init__(self, config: PlantConfig, journal: Journal) -> None:
        self.config, self.journal, self.clock, self.lock = config, journal, PlantClock(config), RLock()
        self.runners: dict[str, Runner] = {}
        self.failures: dict[str, str] = {}  # sensor: why it is not running
        self.journal_error: str | None = None
        self.counts: Counter[str] = Counter()
        self.listeners: list[Callable[[list[Estimate]], None]] = []  # called with the lock held, so they must be quick
        self.readers: dict[str, list[Runner]] = {}  # by tag
        self.lab, self.links = LabDesk(self), Links(self)
        self._unwritten: dict[str, list[tuple[Times, Floats]]] = {}

    @property
    def tags(self) -> set[str]:
        """Those that a sensor reads, as an input or as an analyzer's results."""
        return {*self.readers, *self.lab.analyzers}

    def now(self) -> int:
        """The plant's time. A replay that has had no reading yet stands where its sensors do."""
        if self.config.clock == "wall" or not self.runners:
            return time.time_ns()
        return max(self.clock.now(), *(runner.clock for runner in self.runners.values()))

    def runner(self, sensor: str) -> Runner:
        if sensor not in self.config.sensors:
            raise UnknownSensorError(f"There is no sensor {sensor[:64]!r}. {suggest(sensor[:64], self.config.sensors)}")
        if sensor not in self.runners:
            raise InputError(f"The sensor {sensor!r} is not running: {self.failures.get(sensor, 'it is starting')}")
        return self.runners[sensor]

    def install(self, runner: Runner, estimates: list[Estimate]) -> None:
        """Put a runner that has caught up in service. Of its estimates, only those of new steps are published."""
        with self.lock:
            with self.journal.writing():
                self.journal.record_timezone(self.config.timezone)
                runner.layout = self.journal.describe(runner.name, runner.entry, runner.tags)
            if earlier := self.runners.get(runner.name):
                runner.assembly.continue_from(earlier.assembly)
            else:
                for reading in self.journal.readings(runner.clock, _MOST_WAITING):
                    if reading.tag in runner.assembly.columns and not reading.held_by:
                        runner.assembly.add(reading)
            runner.trust_holds(self.links.held_tags)
            self.runners[runner.name] = runner
            self.failures.pop(runner.name, None)
            for readers in self.readers.values():
                readers[:] = [one for one in readers if one is not earlier]
            for tag in runner.assembly.columns:
                self.readers.setdefault(tag, []).append(runner)
            for target in runner.sensor.fitted.held:
                self.lab.analyzers.setdefault(target, set()).add(runner.name)
            self.clock.hear(max((one.time for one in runner.latest.values()), default=LONG_AGO))
            shown = {target: one.time for target, one in runner.latest.items()}
            self._publish([one for one in estimates if one.time > shown.get(one.target, LONG_AGO)])
            self.lab.judge(runner, runner.targets)

    def post(self, rows: Sequence[Row], readings: Sequence[Reading]) -> dict[str, Any]:
        """Both kinds at once. Bad input in either takes nothing, and no step is made between them."""
        with self.lock:
            self.clock.refuse_the_future(time for time, _ in rows)
            receipts = self.post_readings(readings), self.post_rows(rows)
        counts = {name: sum(one[name] for one in receipts) for name in ("accepted", "ignored")}
        unknown = sorted({tag for one in receipts for tag in one["unknown_tags"]})
        notes = [note for one in receipts for note in one.get("notes", ())]
        return counts | {"unknown_tags": unknown} | ({"notes": notes} if notes else {})

    def post_rows(self, rows: Sequence[Row]) -> dict[str, Any]:
        """Each row is a step, as in a table, of every sensor that reads one of its tags and has not passed its time."""
        with self.lock:
            self.clock.refuse_the_future(time for time, _ in rows)
            merged: dict[int, dict[str, Value]] = {}
            for stamp, values in sorted(rows, key=lambda row: row[0]):
                merged[stamp] = {**values, **merged.get(stamp, {})}
            results = self.lab.take_analyzers(Reading(at, *item) for at in merged for item in merged[at].items())
            tags, steps, used = {tag for values in merged.values() for tag in values}, {}, set()
            for name in {runner.name for tag in tags for runner in self.readers.get(tag, ())}:
                assembly, clock = self.runners[name].assembly, self.runners[name].clock
                if own := [at for at in merged if at > clock and not assembly.columns.keys().isdisjoint(merged[at])]:
                    steps[name] = [
                        (np.array(own), np.array([assembly.row(at, merged[at], self.links.confirmed) for at in own]))
                    ]
                    used.update(own)
            self._step(steps)
            self.clock.hear(max(used, default=LONG_AGO))
            self.counts["rows"] += len(used)
            late = [at for at in merged if at not in used and not self.readers.keys().isdisjoint(merged[at])]
            return self._receipt("row", len(rows), len(used | {at for at, _ in results}), late, tags)

    def post_readings(self, readings: Sequence[Reading]) -> dict[str, Any]:
        """Readings of single tags. They wait for their period to end, and `lateness` more."""
        with self.lock:
            self.clock.refuse_the_future(reading.time for reading in readings)
            check_text(*(reading.value for reading in readings if isinstance(reading.value, str)))
            accepted, late = len(self.lab.take_analyzers(readings)), []
            known = [self.links.restamped(one) for one in readings if one.tag in self.readers]
            with self.writing() if known else nullcontext():
                are_new = list(map(self.journal.add_reading, known))
            for reading, is_new in zip(known, are_new, strict=True):
                runners = self.readers[reading.tag]
                if all(runner.assembly.is_late(reading, runner.clock) for runner in runners):
                    late += [reading.time] * is_new
                else:
                    accepted += is_new
                for runner in runners:
                    runner.assembly.add(reading)
                self.links.hold(reading)
                self.clock.hear(reading.time)
            self.counts["readings"] += len(known)
            self.counts["late readings"] += len(late)
            tags = {one.tag for one in readings}
            return self._receipt("reading", len(readings), min(accepted, len(readings)), late, tags)

    def _receipt(self, kind: str, sent: int, accepted: int, late: list[int], tags: set[str]) -> dict[str, Any]:
        receipt = {"accepted": accepted, "ignored": sent - accepted, "unknown_tags": sorted(tags - self.tags)}
        if late:
            newest = self.clock.format(max(late))
            receipt["notes"] = [f"{len(late):,} {kind}(s), up to {newest}, came after their step and are not used."]
        return receipt

    def needed_since(self, tags: Iterable[str]) -> int:
        """From when a server's history would still help the sensors that read these tags."""
        with self.lock:
            runners = [runner for tag in tags for runner in self.readers.get(tag, ())]
            now = self.clock.now() if self.config.clock == "wall" else LONG_AGO
            return min((max(one.clock, now - one.reach) for one in runners), default=self.clock.now())

    def tick(self) -> None:
        """Make the steps that have fallen due. Those that a full disk holds up wait for a later tick."""
        with self.lock:
            until = self.clock.settled()
            for name, runner in self.runners.items():
                times, readings = runner.assembly.close(runner.clock, until, self.links.confirmed)
                if len(times):
                    self._unwritten[name] = [*self._unwritten.get(name, [])[-1000:], (times, readings)]
            with suppress(JournalError):
                self._step(self._unwritten)
                self._unwritten = {}

    def _step(self, steps: dict[str, list[tuple[Times, Floats]]]) -> None:
        if not steps:
            return
        blocks = []
        for name, parts in steps.items():
            times, readings = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
            if (new := times > self.runners[name].clock).any():
                blocks.append((self.runners[name], times[new], readings[new]))
        with self.writing():
            for runner, times, readings in blocks:
                self.journal.add_steps(runner.name, runner.layout, times, readings)
        estimates = []
        for runner, times, readings in blocks:
            if runner.name not in self.failures:
                try:
                    estimates += runner.advance(times, readings)
                except Exception as error:  # one failing sensor must not stop the others
                    log.exception("The sensor %s failed", runner.name)
                    self.fail(runner.name, f"{type(error).__name__}: {error}"[:300])
        self._publish(estimates)

    def _publish(self, estimates: list[Estimate]) -> None:
        """An estimate that cannot be journalled is never shown."""
        if estimates:
            with suppress(JournalError):
                with self.writing():
                    self.journal.add(estimates)
                for one in estimates:
                    self.runners[one.sensor].latest[one.target] = one
                self.counts["estimates"] += len(estimates)
                for listener in self.listeners:
                    listener(estimates)

    def current(self) -> list[Estimate]:
        """Each running sensor's estimates as they must be shown now. An old one is bad, and keeps its time."""
        with self.lock:
            now, shown = self.clock.now(), []
            for name, runner in self.runners.items():
                limit = runner.stale_after + self.config.lateness.value
                for target in runner.targets:
                    one = runner.latest.get(target)
                    if name in self.failures:
                        reason = f"the sensor has failed: {self.failures[name]}"
                    elif one is None:
                        reason = "warming up: no readings yet"
                    elif self.journal_error:
                        reason = self.journal_error
                    elif now - one.time > limit:
                        reason = f"stale: no readings for over {format_duration(runner.stale_after)}"
                    elif lost := self.links.cutting_off(runner):
                        reason = f"stale: the connection {lost} is down"
                    else:
                        shown.append(one)
                        continue
                    one = one or Estimate(name, target, runner.clock, None, None, None, "", "", runner.version, 0)
                    shown.append(one._replace(status="bad", reason=reason))
            return shown

    def fail(self, sensor: str, why: str) -> None:
        with self.lock:
            if self.failures.get(sensor) != why:
                self.notice(sensor, "failure", why)
            self.failures[sensor] = why

    def notice(self, sensor: str, kind: str, text: str, who: str = "") -> None:
        log.log(logging.INFO if who else logging.WARNING, "%s, %s: %r", sensor, kind, text)
        with self.lock, suppress(JournalError), self.writing():
            self.journal.add([Notice(sensor, self.now(), kind, text, who)])

    @contextmanager
    def writing(self) -> Iterator[None]:
        """As the journal's, and while that fails every status is bad."""
        try:
            with self.journal.writing():
                yield
        except JournalError as error:
            if not self.journal_error:
                log.error("%s", error)
            self.journal_error = str(error)
            raise
        self.journal_error = None
