"""The engine itself. The backtest, `predict` and a live feed all run this one object."""

from collections.abc import Sequence
from dataclasses import dataclass

from lablag._utils.arrays import Floats, Times
from lablag.engine.estimates import Estimates, Status
from lablag.engine.estimator import TargetEstimator
from lablag.preprocessing.inputs import InputPipeline
from lablag.storage.stored import Stored
from lablag.timeline.conditions import RunConditions
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Resampler
from lablag.timeline.windows import History

HORIZON_STEPS = 20_000
_BLOCK_CELLS = 50_000  # steps x channels at a time, which bounds the memory that windows take
_FORGET_EVERY = 64  # steps


@dataclass
class Engine(Stored, type_id="engine"):
    inputs: InputPipeline
    history: History
    estimators: list[TargetEstimator]
    clock: int  # everything up to here has been seen
    resampler: Resampler | None = None
    conditions: RunConditions | None = None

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
        if self.resampler:
            times, readings = self.resampler.push(times, readings, now)
        barred: tuple[Times, list[str]] | None = None
        if self.conditions and not (kept := (holds := self.conditions.push(readings)).all(axis=1)).all():
            barred = (
                times[~kept],
                [f"condition not met: {self.conditions.texts[at]}" for at in holds[~kept].argmin(axis=1)],
            )
            times, readings = times[kept], readings[kept]
        for estimator, events in zip(self.estimators, results, strict=True):
            if len(events):
                estimator.inbox.accept(events, self.clock)
        estimates: list[list[Estimates]] = [[] for _ in self.estimators]
        size = max(256, _BLOCK_CELLS // len(self.inputs.channels))
        for start in range(0, len(times), size):
            block = self.inputs.push(times[start : start + size], readings[start : start + size])
            self.history.append(block.times, block.values, block.status != Status.BAD.value)
            self.clock = int(block.times[-1])
            for estimator, parts in zip(self.estimators, estimates, strict=True):
                parts += estimator.advance(self.history, block, self.clock)
            if (self.history.steps.dropped + len(self.history)) % _FORGET_EVERY < len(block.times):
                self.forget()
        if now > self.clock:
            self.clock = now
            for estimator in self.estimators:
                estimator.advance(self.history, None, now)
        runs = [
            Estimates.joined(parts or [Estimates.none(len(estimator.target.grades))])
            for estimator, parts in zip(self.estimators, estimates, strict=True)
        ]
        return [run.with_blanks(*barred) for run in runs] if barred else runs

    def forget(self) -> None:
        if len(self.history) > self.estimators[0].horizon_steps:
            self.history.forget_before(
                min(estimator.oldest_needed(self.history, self.clock) for estimator in self.estimators)
            )
