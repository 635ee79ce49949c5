"""The service without its connections: events in, through the journal and each sensor's engine, and estimates out.

Every method may be called from any thread, and blocks. What a call takes is in the journal before it returns, and
before any engine sees it. Bad input raises `InputError` and a full disk `JournalError`, and then nothing was taken.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from threading import RLock
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.auditing.versions import Installation, record_version
from lablag.journal.entries import Estimate, Reading, Value
from lablag.journal.store import Journal, JournalError
from lablag.live.assembly import Row
from lablag.live.clock import PlantClock
from lablag.live.config import PlantConfig
from lablag.live.lab.desk import LabDesk
from lablag.live.lab.instruments import InstrumentDesk
from lablag.live.lab.results import check_text
from lablag.live.links import ConnectionMonitor
from lablag.live.recorder import Recorder
from lablag.live.registry import SensorRegistry
from lablag.live.runner import Runner
from lablag.timeline.clock import LONG_AGO, format_duration

log = logging.getLogger("lablag")

_MOST_WAITING = 200_000  # readings that a restart looks through for those whose step was never made


class Service:
    """Takes readings for a plant's sensors, makes their steps, and publishes their estimates.

    Its `sensors` say which are running, its `recorder` writes to the journal, its `lab` takes results and operators'
    acts, its `instruments` take acts on tags, and its `links` track the connections. One lock guards them all.
    """

    def __init__(self, config: PlantConfig, journal: Journal) -> None:
        self.config, self.journal, self.clock, self.lock = config, journal, PlantClock(config), RLock()
        self.sensors = SensorRegistry(config, self.clock)
        self.recorder = Recorder(journal, self.sensors, self.lock)
        self.lab = LabDesk(self.sensors, self.recorder, self.clock)
        self.instruments = InstrumentDesk(self.sensors, self.recorder, self.clock)
        self.links = ConnectionMonitor(self.sensors.by_tag, self.clock, self.lock)
        self.links.awaits_feeds = bool(config.poll)
        self.runners, self.failures, self.counts = self.sensors.runners, self.sensors.failures, self.recorder.counts
        self.listeners: list[Callable[[list[Estimate]], None]] = []  # called with the lock held, so they must be quick
        self._unwritten: dict[str, list[tuple[Times, Floats]]] = {}

    def install(self, runner: Runner, estimates: list[Estimate]) -> None:
        """Put a runner that has caught up in service. Of its estimates, only those of new steps are published."""
        with self.lock:
            with self.journal.writing():
                self.journal.record_timezone(self.config.timezone)
                runner.layout = self.journal.describe(runner.name, runner.entry, runner.engine.tags)
                self._record_version(runner, estimates[0].time - 1 if estimates else runner.clock)
            if earlier := self.runners.get(runner.name):
                runner.assembly.continue_from(earlier.assembly)
            else:
                for reading in self.journal.readings(runner.clock, _MOST_WAITING, runner.assembly.columns):
                    if not reading.held_by:
                        runner.assembly.add(reading)
            runner.trust_holds(self.links.held_tags)
            self.sensors.add(runner)
            self.clock.observe(max((one.time for one in runner.latest.values()), default=LONG_AGO))
            shown = {target: one.time for target, one in runner.latest.items()}
            self._publish([one for one in estimates if one.time > shown.get(one.target, LONG_AGO)])
            self.lab.update_health(runner, runner.targets)
            for why in runner.lapsed_ranges.values():
                self.recorder.notice(runner.name, "refused", f"A range that was set does not fit this version. {why}")

    def _record_version(self, runner: Runner, after: int) -> None:
        """Journal what an audit needs of a runner's sensor, since its file and the settings may be gone by then."""
        file = str(runner.config.file.resolve())
        placed = Installation(runner.name, runner.version, after, file, runner.stale_after, runner.specifications)
        record_version(self.journal, runner.sensor.fitted, placed)

    def post(self, rows: Sequence[Row], readings: Sequence[Reading]) -> dict[str, Any]:
        """Take rows and single readings at once. Bad input in either takes nothing, and no step falls between them."""
        with self.lock:
            self.clock.check_not_future(time for time, _ in rows)
            receipts = self.post_readings(readings), self.post_rows(rows)
        counts = {name: sum(one[name] for one in receipts) for name in ("accepted", "ignored")}
        unknown = sorted({tag for one in receipts for tag in one["unknown_tags"]})
        notes = [note for one in receipts for note in one.get("notes", ())]
        return counts | {"unknown_tags": unknown} | ({"notes": notes} if notes else {})

    def post_rows(self, rows: Sequence[Row]) -> dict[str, Any]:
        """Make each row a step of every sensor that reads one of its tags and has not passed its time."""
        with self.lock:
            self.clock.check_not_future(time for time, _ in rows)
            merged: dict[int, dict[str, Value]] = {}
            for stamp, values in sorted(rows, key=lambda row: row[0]):
                merged[stamp] = {**values, **merged.get(stamp, {})}
            results = self.lab.take_analyzers(Reading(at, *item) for at in merged for item in merged[at].items())
            tags, steps, used = {tag for values in merged.values() for tag in values}, {}, set()
            for name in {runner.name for tag in tags for runner in self.sensors.by_tag.get(tag, ())}:
                assembly, clock = self.runners[name].assembly, self.runners[name].clock
                if own := [at for at in merged if at > clock and not assembly.columns.keys().isdisjoint(merged[at])]:
                    readings = np.array([assembly.row(at, merged[at], self.links.confirmed) for at in own])
                    steps[name] = [(np.array(own), readings)]
                    used.update(own)
            self._step(steps)
            self.clock.observe(max(used, default=LONG_AGO))
            self.counts["rows"] += len(used)
            late = [at for at in merged if at not in used and any(map(self.sensors.by_tag.get, merged[at]))]
            return self._receipt("row", len(rows), len(used | {at for at, _ in results}), late, tags)

    def post_readings(self, readings: Sequence[Reading]) -> dict[str, Any]:
        """Take readings of single tags, which wait for their period to end and `lateness` more."""
        with self.lock:
            self.clock.check_not_future(reading.time for reading in readings)
            check_text(*(reading.value for reading in readings if isinstance(reading.value, str)))
            accepted, late = len(self.lab.take_analyzers(readings)), []
            known = [self.links.restamped(one) for one in readings if one.tag in self.sensors.by_tag]
            with self.recorder.writing() if known else nullcontext():
                are_new = list(map(self.journal.add_reading, known))
            for reading, is_new in zip(known, are_new, strict=True):
                runners = self.sensors.by_tag[reading.tag]
                if runners and all(runner.assembly.is_late(reading, runner.clock) for runner in runners):
                    late += [reading.time] * is_new
                else:
                    accepted += is_new
                for runner in runners:
                    runner.assembly.add(reading)
                self.links.hold(reading)
                self.clock.observe(reading.time)
            self.counts["readings"] += len(known)
            self.counts["late readings"] += len(late)
            tags = {one.tag for one in readings}
            return self._receipt("reading", len(readings), min(accepted, len(readings)), late, tags)

    def _receipt(self, kind: str, sent: int, accepted: int, late: list[int], tags: set[str]) -> dict[str, Any]:
        """Make the reply to a sender: how much was accepted, which tags are unknown, and what came too late."""
        unknown = sorted(tags.difference(self.sensors.by_tag, self.sensors.analyzers))
        receipt = {"accepted": accepted, "ignored": sent - accepted, "unknown_tags": unknown}
        if late:
            newest = self.clock.format(max(late))
            receipt["notes"] = [f"{len(late):,} {kind}(s), up to {newest}, came after their step and are not used."]
        return receipt

    def needed_since(self, tags: Iterable[str]) -> int:
        """Give the time from which a server's history would still help the sensors that read these tags."""
        with self.lock:
            runners = [runner for tag in tags for runner in self.sensors.by_tag.get(tag, ())]
            now = self.clock.now() if self.config.clock == "wall" else LONG_AGO
            return min((max(one.clock, now - one.reach) for one in runners), default=self.clock.now())

    def tick(self) -> None:
        """Make the steps that have fallen due. Those that a full disk holds up wait for a later tick."""
        with self.lock:
            settled = self.clock.settled()
            for name, runner in self.runners.items():
                if runner.assembly.is_empty:
                    continue
                until = min(settled, self.links.complete_until(runner))
                times, readings = runner.assembly.close(runner.clock, until, self.links.confirmed)
                if len(times):
                    self._unwritten[name] = [*self._unwritten.get(name, [])[-1000:], (times, readings)]
            with suppress(JournalError):
                self._step(self._unwritten)
                self._unwritten = {}

    def _step(self, steps: dict[str, list[tuple[Times, Floats]]]) -> None:
        """Journal each sensor's new rows, run its engine on them, and publish the estimates."""
        if not steps:
            return
        blocks = []
        for name, parts in steps.items():
            times, readings = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
            if min(times.tolist()) <= (runner := self.runners[name]).clock:
                times, readings = times[new := times > runner.clock], readings[new]
            if len(times):
                blocks.append((runner, times, readings))
        with self.recorder.writing():
            for runner, times, readings in blocks:
                self.journal.add_steps(runner.name, runner.layout, times, readings)
        estimates = []
        for runner, times, readings in blocks:
            if runner.name not in self.failures:
                try:
                    estimates += runner.advance(times, readings)
                except Exception as error:  # one failing sensor must not stop the others
                    log.exception("The sensor %s failed", runner.name)
                    self.recorder.fail(runner.name, f"{type(error).__name__}: {error}"[:300])
        self._publish(estimates)
        for runner, *_ in blocks:
            if runner.name not in self.failures:
                self.instruments.watch(runner)

    def _publish(self, estimates: list[Estimate]) -> None:
        """Journal estimates and pass them to the listeners. One that cannot be journalled is never shown."""
        if estimates:
            with suppress(JournalError):
                with self.recorder.writing():
                    self.journal.add(estimates)
                for one in estimates:
                    self.runners[one.sensor].latest[one.target] = one
                self.counts["estimates"] += len(estimates)
                for listener in self.listeners:
                    listener(estimates)

    def shelf_life(self, runner: Runner) -> int:
        """Give the age at which a sensor's newest estimate turns stale, which allows for how late its steps are."""
        return runner.stale_after + max(self.config.lateness.value, self.links.polling_lag(runner))

    def current(self) -> list[Estimate]:
        """Give each running sensor's estimates as they must be shown now. An old one is bad, and keeps its time."""
        with self.lock:
            now, shown = self.clock.now(), []
            for name, runner in self.runners.items():
                limit = self.shelf_life(runner)
                for target in runner.targets:
                    one = runner.latest.get(target)
                    if name in self.failures:
                        reason = f"the sensor has failed: {self.failures[name]}"
                    elif one is None:
                        reason = "warming up: no readings yet"
                    elif self.recorder.error:
                        reason = self.recorder.error
                    elif now - one.time > limit:
                        reason = f"stale: no readings for over {format_duration(runner.stale_after)}"
                    elif lost := self.links.lost_connection(runner):
                        reason = f"stale: the connection {lost} is down"
                    else:
                        shown.append(one)
                        continue
                    one = one or Estimate(name, target, runner.clock, None, None, None, "", "", runner.version, 0)
                    shown.append(one.made_bad(reason))
            return shown
