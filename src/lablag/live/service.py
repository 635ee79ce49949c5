"""The service without its connections: events in, through the journal and each sensor's engine, and estimates out.

Every method may be called from any thread, and blocks. What a call takes is in the journal before it returns, and
before any engine sees it. Bad input raises `InputError` and a full disk `JournalError`, and then nothing was taken.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from threading import RLock
from typing import Any, Literal

import numpy as np

from lablag.arrays import Floats, Times
from lablag.errors import InputError, suggest
from lablag.journal.entries import Estimate, Notice, Reading, Result, Value
from lablag.journal.store import ALWAYS, Journal, JournalError
from lablag.live.clock import PlantClock
from lablag.live.config import PlantConfig
from lablag.live.health import judge
from lablag.live.results import NewResult, as_number, check_text, find_target, is_repeat
from lablag.live.runner import Runner
from lablag.settings import nanoseconds
from lablag.timeline.clock import LONG_AGO, format_duration

log = logging.getLogger("lablag")

_ANALYSER = "analyzer"

Act = Literal["freeze", "unfreeze", "reset"]
Row = tuple[int, Mapping[str, Value]]


class UnknownSensorError(InputError):
    pass


class Service:
    def __init__(self, config: PlantConfig, journal: Journal) -> None:
        self.config, self.journal, self.clock, self.lock = config, journal, PlantClock(config), RLock()
        self.runners: dict[str, Runner] = {}
        self.failures: dict[str, str] = {}  # sensor: why it is not running
        self.health: dict[tuple[str, str], dict[str, Any]] = {}  # by sensor and target, as `judge` gives it
        self.journal_error: str | None = None
        self.counts: Counter[str] = Counter()
        self.connections: dict[str, str | None] = {}  # each one's fault, or None while it is healthy
        self.listeners: list[Callable[[list[Estimate]], None]] = []  # called with the lock held, so they must be quick
        self.readers: dict[str, list[Runner]] = {}  # by tag
        self._analysers: dict[str, set[str]] = {}  # tag: the sensors whose target it was in the process table
        self._confirmed: dict[str, int] = {}  # connection: the time up to which its unchanged values stand
        self._held: dict[str, dict[str, int]] = {}  # connection: tag: the time of its last reading
        self._lost_at: dict[str, int] = {}
        self._cut_off: dict[str, set[str]] = {}  # connection: the tags that it cannot bring now
        self._unwritten: dict[str, list[tuple[Times, Floats]]] = {}

    @property
    def tags(self) -> set[str]:
        """Those that a sensor reads, as an input or as an analyzer's results."""
        return {*self.readers, *self._analysers}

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
                runner.layout = self.journal.describe(runner.name, runner.entry, runner.engine.inputs.measured)
            if earlier := self.runners.get(runner.name):
                runner.assembly.continue_from(earlier.assembly)
            else:
                for reading in self.journal.readings(max(runner.clock, self._oldest_open(runner))):
                    if reading.tag in runner.assembly.columns and not reading.held_by:
                        runner.assembly.add(reading)
            runner.trust_holds(tag for tags in self._held.values() for tag in tags)
            self.runners[runner.name] = runner
            self.failures.pop(runner.name, None)
            for readers in self.readers.values():
                readers[:] = [one for one in readers if one is not earlier]
            for tag in runner.assembly.columns:
                self.readers.setdefault(tag, []).append(runner)
            for target in runner.sensor.fitted.held:
                self._analysers.setdefault(target, set()).add(runner.name)
            self.clock.hear(max((one.time for one in runner.latest.values()), default=LONG_AGO))
            shown = {target: one.time for target, one in runner.latest.items()}
            self._publish([one for one in estimates if one.time > shown.get(one.target, LONG_AGO)])
            self._judge(runner, runner.targets)

    def _oldest_open(self, runner: Runner) -> int:
        """Readings from before this had their step made, or were too late for it, when the service last ran."""
        return (self.journal.newest_reading() or ALWAYS) - 1000 * runner.assembly.period - self.config.lateness.value

    def post_rows(self, rows: Sequence[Row]) -> dict[str, Any]:
        """Each row is a step, as in a table, of every sensor that reads one of its tags and has not passed its time."""
        with self.lock:
            self._refuse_the_future(time for time, _ in rows)
            merged: dict[int, dict[str, Value]] = {}
            for stamp, values in sorted(rows, key=lambda row: row[0]):
                merged[stamp] = {**values, **merged.get(stamp, {})}
            self._take_analysers(Reading(at, *item) for at in merged for item in merged[at].items())
            tags, steps, used = {tag for values in merged.values() for tag in values}, {}, set()
            for name in {runner.name for tag in tags for runner in self.readers.get(tag, ())}:
                assembly, clock = self.runners[name].assembly, self.runners[name].clock
                if own := [at for at in merged if at > clock and not assembly.columns.keys().isdisjoint(merged[at])]:
                    steps[name] = [
                        (np.array(own), np.array([assembly.row(at, merged[at], self._confirmed) for at in own]))
                    ]
                    used.update(own)
            self._step(steps)
            self.clock.hear(max(used, default=LONG_AGO))
            self.counts["rows"] += len(used)
            return {"accepted": len(used), "ignored": len(rows) - len(used), "unknown_tags": sorted(tags - self.tags)}

    def post_readings(self, readings: Sequence[Reading]) -> dict[str, Any]:
        """Readings of single tags. They wait for their period to end, and `lateness` more."""
        with self.lock:
            self._refuse_the_future(reading.time for reading in readings)
            check_text(*(reading.value for reading in readings if isinstance(reading.value, str)))
            self._take_analysers(readings)
            # After a loss, a value's old stamp says that it has stood all along.
            known = [
                one._replace(time=max(one.time, self._lost_at.get(one.held_by or "", LONG_AGO) + 1))
                for one in readings
                if one.tag in self.readers
            ]
            self._write(lambda: self.journal.add(known))
            for reading in known:
                self._hand_out(reading)
                self.clock.hear(reading.time)
            self.counts["readings"] += len(known)
            unknown = sorted({one.tag for one in readings} - self.tags)
            return {"accepted": len(known), "ignored": len(readings) - len(known), "unknown_tags": unknown}

    def _take_analysers(self, readings: Iterable[Reading]) -> None:
        """As in a table: each value of a sparse target is a result, and each change of a held one."""
        for reading in (one for one in readings if one.tag in self._analysers) if self._analysers else ():
            for name in self._analysers[reading.tag]:
                sensor, target = self.runners[name].sensor, reading.tag
                held, delay = sensor.fitted.held.get(target), nanoseconds(sensor.settings.lab_delay)
                newest = self.journal.samples(name, target, -ALWAYS, ALWAYS, 1)
                if reading.value is None or (
                    held is not None and reading.value == (newest[0][0].value if newest else held)
                ):
                    continue
                sampled = reading.time - delay * (sensor.settings.stamped_at == "report")
                with suppress(InputError):  # a status word in place of a value
                    self.post_results(name, [NewResult(sampled, reading.value, target, sampled + delay)], _ANALYSER)

    def _hand_out(self, reading: Reading) -> None:
        held = self._held.setdefault(reading.held_by, {}) if reading.held_by else None
        for runner in self.readers[reading.tag]:
            runner.assembly.add(reading)
            if held is not None and reading.tag not in held:
                runner.trust_holds([reading.tag])
        if held is not None:
            held[reading.tag] = max(reading.time, held.get(reading.tag, LONG_AGO))

    def confirm(self, connection: str) -> None:
        """The connection has just proved healthy, so the values that it has not resent still stand."""
        with self.lock:
            self._confirmed[connection] = self.clock.now()
            self.report(connection, None)

    def report(self, connection: str, fault: str | None, tags: Iterable[str] = ()) -> None:
        """Say how a connection is, and name no secret in it. With a fault, the values that it held stand no longer,
        and a sensor that gets most of its tags from it, as those held or among `tags`, is bad at once."""
        with self.lock:
            if self.connections.get(connection, "") != fault:
                log.log(logging.WARNING if fault else logging.INFO, "%s: %s", connection, fault or "connected")
            self.connections[connection] = fault
            lost_tags = self._cut_off.pop(connection, set()).union(tags, self._held.get(connection, ()))
            self._cut_off |= {connection: lost_tags} if fault else {}
            if fault and (held := self._held.get(connection)):
                self._lost_at[connection] = lost = max(self._confirmed.get(connection, LONG_AGO), *held.values()) + 1
                for tag in self._held.pop(connection):
                    for runner in self.readers.get(tag, ()):
                        runner.assembly.add(Reading(lost, tag, None, connection))

    def needed_since(self, tags: Iterable[str]) -> int:
        """From when a server's history would still help the sensors that read these tags."""
        with self.lock:
            runners = [runner for tag in tags for runner in self.readers.get(tag, ())]
            reaches = [max(view.reach for one in runner.engine.trackers for view in one.views) for runner in runners]
            now = self.clock.now() if self.config.clock == "wall" else LONG_AGO
            starts = (
                max(one.clock, now - reach * one.assembly.period) for one, reach in zip(runners, reaches, strict=True)
            )
            return min(starts, default=self.clock.now())

    def tick(self) -> None:
        """Make the steps that have fallen due. Those that a full disk holds up wait for a later tick."""
        with self.lock:
            until = self.clock.settled()
            for name, runner in self.runners.items():
                times, readings = runner.assembly.close(runner.clock, until, self._confirmed)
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

        def write() -> None:
            for runner, times, readings in blocks:
                self.journal.add_steps(runner.name, runner.layout, times, readings)

        self._write(write)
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
                self._write(lambda: self.journal.add(estimates))
                for one in estimates:
                    self.runners[one.sensor].latest[one.target] = one
                self.counts["estimates"] += len(estimates)
                for listener in self.listeners:
                    listener(estimates)

    def post_results(self, sensor: str, results: Sequence[NewResult], source: str) -> dict[str, Any]:
        """Repeats are ignored. A result with a report time still to come waits for it."""
        with self.lock:
            runner, now, entries = self.runner(sensor), time.time_ns(), []
            self._refuse_the_future(one.sampled for one in results)
            self._refuse_the_future(one.reported for one in results if one.reported and source != _ANALYSER)

            def write() -> None:
                for new in results:
                    target = find_target(new.target, runner.targets)
                    check_text(new.who, new.comment)
                    if new.reported is not None and new.reported < new.sampled:
                        raise InputError(
                            "A result's report time is before its sample time. Check that they are not swapped."
                        )
                    value, [earlier] = (
                        as_number(new.value, target),
                        self.journal.samples(sensor, target.name, new.sampled, new.sampled, 1) or [[]],
                    )
                    if is_repeat(value, new.reported, earlier):
                        continue
                    after = max([new.sampled, *(one.reported + 1 for one in earlier)])
                    reported = max(self.clock.now(), after) if new.reported is None else new.reported
                    taken = [one.effective + 1 for one in earlier if one.effective is not None]
                    outdated = bool(earlier) and reported < earlier[-1].reported
                    waits = outdated or (runner.state.frozen_after is not None and value is not None)
                    effective = None if waits else max(runner.clock + 1, new.reported or new.sampled, *taken)
                    entries.append(
                        Result(
                            sensor,
                            target.name,
                            new.sampled,
                            value,
                            reported,
                            effective,
                            now,
                            source,
                            new.who,
                            new.comment,
                        )
                    )
                    self.journal.add(entries[-1:])

            self._write(write)
            runner.accept(entries)
            runner.last_result = self.journal.last_result()
            self.counts["results"] += len(entries)
            self._judge(runner, {one.target for one in entries})
            return {"accepted": len(entries), "ignored": len(results) - len(entries)}

    def reject(self, sensor: str, sampled: int, target: str | None, who: str, comment: str = "") -> None:
        """An operator withdraws a sample's result. Sending the same value again does not bring it back."""
        with self.lock:
            runner = self.runner(sensor)
            name, when = find_target(target, runner.targets).name, self.clock.format(sampled)
            self._check_operator(who, comment)
            words = next(iter(self.journal.samples(sensor, name, sampled, sampled, 1)), [])
            if not words or words[-1].value is None:
                raise InputError(f"There is no result of {name!r} sampled at {when} to reject. Check the time.")
            reported = max(self.clock.now(), words[-1].reported + 1)
            self.post_results(sensor, [NewResult(sampled, None, name, reported, who, comment)], "operator")
            self.notice(sensor, "reject", f"Rejected the result of {name} sampled at {when}. {comment}".strip(), who)

    def act(self, sensor: str, act: Act, who: str, comment: str = "") -> None:
        """Freeze keeps new results from the sensor, unfreeze hands them over, and reset forgets all since the fit."""
        with self.lock:
            runner = self.runner(sensor)
            self._check_operator(who, comment)
            if sensor in self.failures:
                raise InputError(f"The sensor {sensor!r} has failed, and takes no acts until it runs again.")
            state, released = runner.state, {}
            if act == "reset":
                runner.reset()
            elif act == "freeze" and state.frozen_after is None:
                state.frozen_after = runner.last_result
            elif act == "unfreeze" and state.frozen_after is not None:
                waited, state.frozen_after = self.journal.results(sensor, state.frozen_after), None
                for number, one in waited.items():
                    [words] = self.journal.samples(sensor, one.target, one.sampled, one.sampled, 1)
                    if one.effective is None and one == words[-1]:
                        taken = [word.effective + 1 for word in words if word.effective is not None]
                        released[number] = one._replace(effective=max(runner.clock + 1, one.sampled, *taken))
                runner.accept(released.values())

            def write() -> None:
                self.journal.take_effect((one.effective or 0, number) for number, one in released.items())
                self.journal.add([Notice(sensor, time.time_ns(), act, comment, who)])
                self.journal.add([runner.checkpoint()])

            try:
                self._write(write)
            except JournalError as error:  # its state is ahead of the journal, so it must start again from there
                self.fail(sensor, str(error))
                raise

    def current(self) -> list[Estimate]:
        """Each running sensor's estimates as they must be shown now. An old one is bad, and keeps its time."""
        with self.lock:
            now, shown = self.clock.now(), []
            for name, runner in self.runners.items():
                limit = runner.stale_after + self.config.lateness.value
                columns = runner.assembly.columns.keys()
                lost = [one for one, tags in self._cut_off.items() if 2 * len(columns & tags) > len(columns)]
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
                    elif lost:
                        reason = f"stale: the connection {lost[0]} is down"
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
        with self.lock, suppress(JournalError):
            self._write(lambda: self.journal.add([Notice(sensor, time.time_ns(), kind, text, who)]))

    def _judge(self, runner: Runner, targets: Iterable[str]) -> None:
        for target in targets:
            earlier = self.health.get((runner.name, target))
            found = judge(self.journal, runner.name, runner.targets[target], runner.engine.history.pace.gap)
            self.health[runner.name, target] = found
            for kind in found["warnings"].keys() - earlier["warnings"].keys() if earlier else ():
                self.notice(runner.name, kind, found["warnings"][kind])

    def _write(self, writes: Callable[[], None]) -> None:
        try:
            with self.journal.writing():
                writes()
        except JournalError as error:
            if not self.journal_error:
                log.error("%s", error)
            self.journal_error = str(error)
            raise
        self.journal_error = None

    def _refuse_the_future(self, stamps: Iterable[int]) -> None:
        if self.clock.is_in_the_future(newest := max(stamps, default=LONG_AGO)):
            raise InputError(f"{self.clock.format(newest)} lies in the future. Check the sender's clock and time zone.")

    @staticmethod
    def _check_operator(who: str, comment: str) -> None:
        check_text(who, comment)
        if not who.strip():
            raise InputError("Say who you are: every act is journalled with a name.")
