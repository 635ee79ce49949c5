"""Run one sensor in service: feed its engine, ramp and hold its estimates, and save and resume its state."""

import hashlib
import math
import sqlite3
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats, Times
from lablag._utils.errors import InputError
from lablag.engine.core import HORIZON_STEPS, Engine
from lablag.engine.estimates import Estimates
from lablag.engine.estimator import TargetEstimator
from lablag.engine.risk.sampling import SampleAdvisor
from lablag.engine.risk.specification import Specification, off_specification
from lablag.engine.status import STATUS_WORDS, Status
from lablag.journal.entries import Checkpoint, Estimate, Result, TagAct
from lablag.journal.store import ALWAYS, Journal, SensorEntry
from lablag.live.assembly import StepAssembler
from lablag.live.config import SensorConfig
from lablag.live.fit_results import FitResults
from lablag.preprocessing.health import ShownFaults, set_in_service, set_valid_range
from lablag.preprocessing.inputs import InputPipeline
from lablag.readers.series.missing_codes import missing_values
from lablag.readers.text.values import ValueReader
from lablag.sensor import SoftSensor
from lablag.sensor.fitted import shown_after, shown_faults
from lablag.sensor.loading import open_sensor
from lablag.storage.archive import pack, unpack
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.readings import UNKNOWN_LEVEL, Readings
from lablag.timeline.results import LabResults


@dataclass
class OutputState(Stored, type_id="service-output"):
    """The estimate that one target last published, and the ramp that it is on."""

    held: tuple[float, float, float] = (math.nan,) * 3  # the last estimate that was not bad, and its bounds
    offset: float = 0.0
    ramp_from: int = LONG_AGO
    ramp_pending: bool = False  # the next step follows a change that is to be ramped
    advisor: SampleAdvisor = field(default_factory=SampleAdvisor)


@dataclass
class RunnerState(Stored, type_id="service-state"):
    """All that a checkpoint holds of a running sensor: its engine, its outputs, and any freeze or reset."""

    engine: Engine
    outputs: dict[str, OutputState] = field(metadata=STATE)
    frozen_after: int | None = field(default=None, metadata=STATE)  # the last result before a freeze, by number
    reset_after: int = field(default=0, metadata=STATE)  # and of the last that a reset forgot
    last_tag_act: int = field(default=0, metadata=STATE)  # the number of the last that the engine has been given
    shown: ShownFaults | None = field(default=None, metadata=STATE)


class SavedState(NamedTuple):
    """A sensor's checkpoint and what it holds, if the journal has one that can be read."""

    checkpoint: Checkpoint | None
    state: RunnerState | None
    is_damaged: bool = False


def carry_out(act: TagAct, inputs: InputPipeline, *, keep_findings: bool = False) -> None:
    """Carry out an engineer's act on a tag. Unless it is to `keep_findings`, a change of service clears its record."""
    if act.kind == "valid range":
        set_valid_range(inputs, act.tag, act.low, act.high)
    else:
        set_in_service(inputs, act.tag, in_service=act.kind == "in service", keep_findings=keep_findings)


@dataclass
class Runner:
    """One sensor in service, which turns steps and results into the estimates that are published.

    Its methods take and give UTC. The engine's own clock is `shift` ahead of that.
    """

    name: str
    config: SensorConfig
    sensor: SoftSensor
    version: str
    shift: int
    state: RunnerState
    fit_results: dict[str, FitResults]  # by target
    layout: int = 0
    last_result: int = 0
    saves_memory: bool = False  # at the cost of time for each result
    unsaved: int = 0  # rows since the last checkpoint
    latest: dict[str, Estimate] = field(default_factory=dict)
    lapsed_ranges: dict[str, str] = field(default_factory=dict)  # by tag: why this version cannot take the one set

    def __post_init__(self) -> None:
        self.sensor.fitted.engine = engine = self.engine
        self.targets, resamples = engine.targets, engine.resampler is not None
        tags = {tag.name: self._value_reader(tag.name, tag.levels) for tag in engine.tags}
        self.target_readers = {name: self._value_reader(name) for name in self.targets}
        phase = (0 if resamples else engine.last_step) - self.shift
        self.assembly = StepAssembler(tags, engine.period, phase, resamples)

    def _value_reader(self, name: str, levels: tuple[str, ...] = ()) -> ValueReader:
        """Make the reader of a tag's or a target's values, with the missing codes and options of the fit."""
        settings, known = self.sensor.settings, self.sensor.fitted.conventions.get("missing_codes", {})
        return ValueReader(levels, missing_values(name, settings, known), settings.below_limit, name in self.targets)

    @classmethod
    def opened(
        cls, name: str, config: SensorConfig, zone: str, known: SensorEntry | None, first_step: int | None
    ) -> Self:
        """Load a sensor from its file. `known` and `first_step` are what the journal holds of it."""
        try:
            content = config.file.read_bytes()
        except OSError as error:
            raise InputError(f"{config.file}: cannot be opened ({error.strerror}). Check the path.") from error
        sensor, shift = open_sensor(config.file, config.trust, BytesIO(content)), 0
        for target in (name for name, (low, high) in config.specification.items() if not low < high):
            raise InputError(f"{config.file}: the specification of {target!r} must have its lower limit first.")
        for target in config.specification.keys() - set(sensor.settings.target):
            raise InputError(f"{config.file}: the specification names {target!r}, which is none of its targets.")
        if not sensor.fitted.zone:
            # The offset is fixed once, so that summer time neither repeats nor skips an hour of the engine's clock.
            offset = pd.Timestamp(sensor.fitted.engine.clock, tz="UTC").tz_convert(zone).utcoffset()
            shift = known.shift if known and not known.zone else pd.Timedelta(offset or 0).value
        state = RunnerState(sensor.fitted.engine, {target: OutputState() for target in sensor.settings.target})
        state.shown = sensor.fitted.shown
        fit_results = {
            target: FitResults.of(sensor.fitted, target, zone, shift, first_step) for target in sensor.settings.target
        }
        return cls(name, config, sensor, hashlib.sha256(content).hexdigest()[:12], shift, state, fit_results)

    @property
    def engine(self) -> Engine:
        return self.state.engine

    @property
    def clock(self) -> int:
        """The time up to which the engine has run."""
        return self.engine.clock - self.shift

    @property
    def reach(self) -> int:
        """The time that the engine's lag windows reach back, in nanoseconds."""
        return self.engine.reach * self.engine.period

    @property
    def last_step(self) -> int:
        """The time of the engine's newest step."""
        return self.engine.last_step - self.shift

    @property
    def shown(self) -> ShownFaults:
        """What the latest step's reason says of each tag, with times on the engine's clock."""
        return shown_faults(self.engine, self.state.shown)

    @property
    def entry(self) -> SensorEntry:
        """The record of the sensor's clock and targets that the journal keeps."""
        grades = {name: list(target.grades) for name, target in self.targets.items()}
        return SensorEntry(self.sensor.fitted.zone, self.shift, grades)

    @property
    def specifications(self) -> dict[str, Specification]:
        """The specification of each target that has one: from the service's settings, or else from the fit."""
        return self.sensor.settings.specification | self.config.specification

    @property
    def stale_after(self) -> int:
        """The time without a step after which the status turns bad, in nanoseconds."""
        return self.engine.gap if self.config.stale_after is None else self.config.stale_after.value

    def restored(self, read: Callable[[], Checkpoint | None]) -> SavedState:
        """Unpack the checkpoint that `read` gives, and make the engine that will run ready for its first step.

        This is most of the work of a start, and needs no lock.
        """
        try:
            saved = read()
            found = SavedState(saved, saved and unpack(saved.state, "checkpoint", self.config.trust))
        except InputError, sqlite3.DatabaseError, TypeError:
            found = SavedState(None, None, is_damaged=True)
        is_own = found.checkpoint and found.checkpoint.version == self.version
        (engine := (found.state if is_own and found.state else self.state).engine).warm_up()
        if self.saves_memory:
            engine.release_memory()
        return found

    def resumed(self, journal: Journal, saved: SavedState) -> tuple[Self, list[Estimate]]:
        """Give the runner as the journal left it, and the estimates of the steps since its checkpoint.

        A new version of the sensor keeps what the old one published last.
        """
        runner = self
        if not (saved.checkpoint and saved.state):
            _, frozen_after, reset_after = journal.adaptation(self.name)
            self.follow(RunnerState(self.engine, {}, frozen_after, reset_after), journal)
        elif saved.checkpoint.version == self.version:
            runner = replace(self, state=saved.state, last_result=saved.checkpoint.last_result)
        else:
            self.follow(saved.state, journal)
        if runner is self:
            self.unsaved = 1
        estimates = runner.catch_up(journal)
        for target in runner.targets:
            newest = journal.estimates(self.name, target, -ALWAYS, ALWAYS, 1)
            runner.latest |= {one.target: one for one in newest}
        return runner, estimates

    def follow(self, earlier: RunnerState, journal: Journal) -> None:
        """Take over the freeze, the reset and the published outputs of another version of the sensor."""
        self.state.frozen_after, self.state.reset_after = earlier.frozen_after, earlier.reset_after
        self.last_result = max(self.last_result, earlier.reset_after)
        self._revise_the_fit(journal)
        for target in self.state.outputs.keys() & earlier.outputs.keys():
            self.state.outputs[target] = replace(earlier.outputs[target], ramp_pending=True)

    def backlog(self, journal: Journal) -> tuple[dict[int, Result], list[Readings], dict[int, TagAct]]:
        """Give the results, steps and acts on tags that the engine has not had, as far back as it keeps history."""
        most = HORIZON_STEPS * (20 if self.engine.resampler else 1)
        acts = journal.tag_acts(self.name, self.state.last_tag_act)
        return journal.results(self.name, self.last_result), journal.steps(self.name, self.clock, most), acts

    def catch_up(self, journal: Journal) -> list[Estimate]:
        """Feed the engine what it has missed of the journal, and give the estimates."""
        return self.replay(*self.backlog(journal))

    def replay(self, results: dict[int, Result], tables: list[Readings], acts: dict[int, TagAct]) -> list[Estimate]:
        """Feed the engine results, steps and acts from the journal, even another version's, and give the estimates."""
        self.accept(results.values())
        self.last_result = max(results, default=self.last_result)
        estimates = []
        for number, act in acts.items():
            estimates += self._advance_through(table.between(self.clock, act.after) for table in tables)
            self.take_tag_acts({number: act})
        return estimates + self._advance_through(table.between(self.clock, None) for table in tables)

    def take_tag_acts(self, acts: dict[int, TagAct]) -> None:
        """Carry out journalled acts, by number. Those on a tag that this version does not read are passed over."""
        for number, act in acts.items():
            self.state.last_tag_act = number
            if act.tag in self.assembly.columns:
                if act.kind == "valid range":
                    self.lapsed_ranges.pop(act.tag, None)
                try:
                    # What a fit found in readings later than the act still holds.
                    carry_out(act, self.engine.inputs, keep_findings=act.after < self.clock)
                except InputError as error:
                    self.lapsed_ranges[act.tag] = str(error)

    def _advance_through(self, tables: Iterable[Readings]) -> list[Estimate]:
        """Feed the engine tables of the journal's steps."""
        estimates, tags = [], self.engine.tags
        for table in filter(len, tables):
            if table.tags != tags:  # those of another version
                absent = tuple(tag for tag in tags if tag.name not in table.names)
                unknown = (table.values == UNKNOWN_LEVEL) & [bool(tag.levels) for tag in table.tags]
                blank = np.full((len(table), len(absent)), np.nan)
                values = np.hstack([np.where(unknown, np.nan, table.values), blank])
                table = replace(table, values=values, tags=table.tags + absent)
            estimates += self.advance(table.times, table.as_tags(tags))
        return estimates

    def accept(self, results: Iterable[Result]) -> None:
        """Pass results to the engine, which takes each in at its effective time."""
        due = [one for one in results if one.effective is not None]
        for target in self.targets:
            own = [(one.sampled, one.effective, one.value) for one in due if one.target == target]
            if own and not self.sensor.settings.flowsheet:
                sampled, effective, values = zip(*own, strict=True)
                own_times = np.array([self.on_its_clock(target, one) for one in sampled])
                events = LabResults(own_times, np.add(effective, self.shift), np.array(values, float))
                self.engine.accept(target, events.in_report_order())

    def on_its_clock(self, target: str, sampled: int) -> int:
        """Convert a sample time from UTC to the engine's clock, as the fit did if it had that sample."""
        in_the_fit = self.fit_results[target].engine_time(sampled)
        return sampled + self.shift if in_the_fit is None else in_the_fit

    def covers(self, target: str, sampled: int) -> bool:
        """Tell whether the engine holds, or may yet get, readings of a sample's time."""
        return sampled > self.clock or bool(self.engine.covers(np.array([self.on_its_clock(target, sampled)]))[0])

    def is_too_late(self, target: str, sampled: int) -> bool:
        """Tell whether a compact sensor can no longer take or correct the result of a sample."""
        return self.engine.estimator(target).is_too_late(self.on_its_clock(target, sampled), self.engine.clock)

    def advance(self, times: Times, readings: Floats) -> list[Estimate]:
        """Feed the engine new rows, and give each target's estimates as they are to be published."""
        engine, times = self.engine, times + self.shift if self.shift else times
        engine.skip_idle_periods(times.item(0))
        arrivals = [estimator.inbox.pending.reported for estimator in engine.estimators]
        shown = self.shown
        runs, published = engine.advance(times, readings), time.time_ns()
        self.state.shown = shown_after(shown, runs)
        if self.saves_memory and any(map(len, arrivals)):
            engine.release_memory()
        self.unsaved += len(times)
        each = zip(engine.estimators, runs, arrivals, strict=True)
        return [one for own, run, arrived in each for one in self._published(own, run, arrived, published)]

    def _published(
        self, estimator: TargetEstimator, run: Estimates, arrivals: Times, published: int
    ) -> Iterable[Estimate]:
        """Yield one target's estimates, ramped after each result and held at the last value while they are bad."""
        about, target, count = estimator.target, estimator.target.name, len(run.times)
        output, ramp = self.state.outputs[target], self.config.ramp.value * (not about.grades)
        taken, ahead, risks = 0, self.engine.ahead, [None] * count
        if (specification := self.specifications.get(target)) and not about.grades:
            found = off_specification(run.estimate, run.lower, run.upper, specification, about.coverage, about.limits)
            risks = found.tolist()
        newest = estimator.feedback.newest.take(estimator.feedback.state_at(run.times))
        columns = run.times, run.estimate, run.lower, run.upper, run.status, self.engine.reasons_in_words(run)
        rows = zip(*[column.tolist() for column in (*columns, run.forecast, newest)], risks, strict=True)
        is_sampled = not self.sensor.settings.flowsheet  # a metered duty needs no advice on sampling
        for step, estimate, lower, upper, status, reason, forecast, sampled, risk in rows:
            risk, advised = None if status == Status.BAD else risk, None
            if status != Status.BAD and is_sampled:
                width = upper - lower + bool(about.grades)
                advised = output.advisor.advise(step, width, risk, sampled, about.interval)
            if ramp:
                earlier, taken = taken, int(np.searchsorted(arrivals, step, "right"))
                output.ramp_pending |= taken > earlier
            if status != Status.BAD:
                if ramp and output.ramp_pending and math.isfinite(output.held[0]):
                    output.offset, output.ramp_from = output.held[0] - estimate, step - self.assembly.period
                offset = output.offset * max(1 - (step - output.ramp_from) / ramp, 0) if ramp else 0
                # The interval is stretched to the ramped value, and still holds the sensor's real belief.
                ramped = min(max(estimate + offset, about.limits[0]), about.limits[1])
                output.held, output.ramp_pending = (ramped, min(lower, ramped), max(upper, ramped)), False
            value, low, high = (one if math.isfinite(one) else None for one in output.held)
            when, word = step - self.shift, STATUS_WORDS[status]
            # A forecast is never held, since an old one is for another time. A batch's end has no time.
            is_given = status != Status.BAD and all(map(math.isfinite, forecast))
            later = when + ahead if ahead else None, *(forecast if is_given and forecast else [None] * 3)
            given = self.name, target, when, value, low, high, word, reason, self.version, published
            yield Estimate._make((*given, *later, risk, advised))
        output.ramp_pending |= bool(ramp) and int(np.searchsorted(arrivals, self.engine.clock, "right")) > taken

    def trust_holds(self, tags: Iterable[str]) -> None:
        """Tell the engine that a connection holds these tags, so that their repeats do not count as frozen."""
        self.engine.allow_repeats([self.assembly.columns[tag] for tag in tags if tag in self.assembly.columns])

    def reset(self, journal: Journal) -> None:
        """Forget every result since the fit."""
        self.sensor.fitted.reset_feedback()
        for output in self.state.outputs.values():
            output.ramp_pending = True
        self._revise_the_fit(journal)

    def _revise_the_fit(self, journal: Journal) -> None:
        """Apply the corrections and withdrawals of the fit's own results again, since they outlast a reset."""
        if self.state.reset_after:
            entries = (one for one in journal.results(self.name).values() if one.target in self.targets)
            self.accept(one for one in entries if self.fit_results[one.target].value(one.sampled) is not None)

    def checkpoint(self) -> Checkpoint:
        """Pack the present state into a checkpoint for the journal."""
        return Checkpoint(self.name, self.version, self.last_result, pack(self.state))
