"""The engine itself. The backtest, `predict` and a live feed all run this one object."""

from collections.abc import Sequence
from dataclasses import dataclass

from lablag.arrays import Floats, Times
from lablag.engine.estimates import Estimates, Status
from lablag.engine.inputs import Inputs
from lablag.engine.tracker import Tracker
from lablag.stored import Stored
from lablag.timeline.conditions import Gate
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Gatherer
from lablag.timeline.windows import History

HORIZON_STEPS = 20_000
_BLOCK_CELLS = 50_000  # steps x channels at a time, which bounds the memory that windows take
_FORGET_EVERY = 64  # steps


@dataclass
class Engine(Stored):
    inputs: Inputs
    history: History
    trackers: list[Tracker]
    clock: int  # everything up to here has been seen
    gatherer: Gatherer | None = None
    gate: Gate | None = None

    def advance(
        self, times: Times, readings: Floats, results: Sequence[LabResults], until: int | None = None
    ) -> list[Estimates]:
        """Take a block of events of any size, and give each tracker's estimates for the steps that it completes.

        `times` rise from after `clock`, and `readings` is (times, inputs.measured). `results` has one entry a tracker;
        each event waits until its report time. `until` is a clock tick: nothing else has arrived by then.
        """
        if len(times) and times[0] <= self.clock:
            raise ValueError("Readings must be stamped after the engine's clock.")
        now = max(self.clock, int(times[-1]) if len(times) else self.clock, self.clock if until is None else until)
        if self.gatherer:
            times, readings = self.gatherer.push(times, readings, now)
        barred: tuple[Times, list[str]] | None = None
        if self.gate and not (kept := (holds := self.gate.push(readings)).all(axis=1)).all():
            barred = times[~kept], [f"condition not met: {self.gate.texts[at]}" for at in holds[~kept].argmin(axis=1)]
            times, readings = times[kept], readings[kept]
        for tracker, events in zip(self.trackers, results, strict=True):
            if len(events):
                tracker.inbox.accept(events, self.clock)
        estimates: list[list[Estimates]] = [[] for _ in self.trackers]
        size = max(256, _BLOCK_CELLS // len(self.inputs.channels))
        for start in range(0, len(times), size):
            block = self.inputs.push(times[start : start + size], readings[start : start + size])
            self.history.append(block.times, block.values, block.status != Status.BAD.value)
            self.clock = int(block.times[-1])
            for tracker, parts in zip(self.trackers, estimates, strict=True):
                parts += tracker.advance(self.history, block, self.clock)
            if (self.history.steps.dropped + len(self.history)) % _FORGET_EVERY < len(block.times):
                self.forget()
        if now > self.clock:
            self.clock = now
            for tracker in self.trackers:
                tracker.advance(self.history, None, now)
        runs = [
            Estimates.joined(parts or [Estimates.none(len(tracker.target.grades))])
            for tracker, parts in zip(self.trackers, estimates, strict=True)
        ]
        return [run.with_blanks(*barred) for run in runs] if barred else runs

    def forget(self) -> None:
        if len(self.history) > self.trackers[0].horizon_steps:
            self.history.forget_before(
                min(tracker.oldest_needed(self.history, self.clock) for tracker in self.trackers)
            )
