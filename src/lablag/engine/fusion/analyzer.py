"""Turn an analyzer's late readings into a forecast of what it would read now, and notice when it fails."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.engine.blend import Blend
from lablag.engine.estimator import TargetEstimator
from lablag.preprocessing.faults import Fault
from lablag.preprocessing.prepared import PreparedSteps
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.results import LabResults
from lablag.timeline.table import RollingTable
from lablag.timeline.windows import History

_SURPRISE = 4.0  # deviations of a reading about its forecast
_STUCK_READINGS, _STUCK_RATIO = 12, 3.5  # over so many, the models' estimate varied so many times as much
_STUCK_ROOM = 5.0  # times the scatter of those readings
_SETTLES = 3  # readings, after which the forecast has followed a jump


@dataclass
class AnalyzerLog(RollingTable, type_id="analyzer-log"):
    """What was made of an analyzer at each recent step."""

    times: Times
    forecast: Floats  # of a reading sampled at that step, on the target's internal scale
    expected: Floats  # what the target's own models estimated
    moved: Floats  # the running sum of its changes, without the steps at which a lab result came
    fault: Ints
    jumped_at: Times  # when the forecast had followed its latest jump, or will have

    @classmethod
    def start(cls) -> AnalyzerLog:
        """Give a log whose one row stands for all earlier steps."""
        never, unknown = np.array([LONG_AGO]), np.full(1, np.nan)
        return cls(
            0, never, unknown, unknown.copy(), np.zeros(1), np.full(1, Fault.MISSING.value, np.int8), never.copy()
        )

    def at(self, times: Times) -> Ints:
        """Find the row of the last step by each time."""
        return np.maximum(self.times.searchsorted(times, "right") - 1, 0)


@dataclass
class AnalyzerReadings(Stored, type_id="analyzer-readings"):
    """Picks an analyzer's new readings out of its tag, in which each may be held until the next."""

    tag: int
    channel: int
    spacing: int  # at most one reading is taken in each such period
    last_value: float = field(default=np.nan, metadata=STATE)
    last_time: int = field(default=LONG_AGO, metadata=STATE)

    def push(self, times: Times, values: Floats, is_sound: Flags) -> tuple[Times, Floats]:
        """Give the times and scaled values of the new readings among these steps."""
        times, values = times[is_sound], values[is_sound].astype(np.float32).astype(float)
        changed = np.diff(values, prepend=self.last_value) != 0
        times, values = times[changed], values[changed]
        is_first = np.diff(times // self.spacing, prepend=self.last_time // self.spacing) > 0
        if len(times):
            self.last_value, self.last_time = float(values[-1]), int(times[-1])
        return times[is_first], values[is_first]


@dataclass
class Analyzer(Stored, type_id="analyzer"):
    """An analyzer, with an estimator of its own that learns from each reading as from a lab result.

    That estimator bridges the analyzer's delay with the tags, and averages out its noise. It follows the analyzer's
    bias too, which only the lab can tell.
    """

    readings: AnalyzerReadings
    gain: float  # from its scaled channel to the target's units
    intercept: float
    span: float  # how far it moves for one unit of the target
    zero: float  # what it would read at a target of zero
    model: TargetEstimator
    least_jump: float  # on the internal scale; a smaller one does less harm than losing the analyzer would
    lab_variance: float  # a first guess at that of its forecast about the lab's results
    usual_bias: float = 0.0  # at the end of training, on the internal scale
    log: AnalyzerLog = field(default_factory=AnalyzerLog.start, metadata=STATE)
    stuck_within: tuple[float, float] | None = field(default=None, metadata=STATE)  # while its readings stay there

    @property
    def offset(self) -> float:
        """How far it read above the lab at the fit, at the target's usual level."""
        usual = np.zeros(1)
        return float((self.as_read(usual) - self.model.target.inverse_transform(usual))[0])

    def as_read(self, forecasts: Floats) -> Floats:
        """Turn forecasts on the internal scale into what the tag would read."""
        return self.span * self.model.target.inverse_transform(forecasts) + self.zero

    def on_internal_scale(self, read: Floats) -> Floats:
        """Turn what the tag reads into values on the internal scale."""
        return self.model.target.transform((read - self.zero) / self.span)

    def advance(self, history: History, steps: PreparedSteps, expected: Blend, heard: Times) -> None:
        """Take in the newest steps' readings, and log a forecast and a fault for each.

        `expected` is what the target's own models estimated, and `heard` when each step's latest result had come.
        """
        now = int(steps.times[-1])
        model, log, faults = self.model, self.log, steps.faults[:, self.readings.tag]
        feedback, known = model.feedback, len(model.feedback)
        times, values = self.readings.push(steps.times, steps.values[:, self.readings.channel], faults == 0)
        if len(times):
            model.inbox.pending = LabResults(times - model.target.delay, times, self.gain * values + self.intercept)
        blend = model.advance(history, steps, np.arange(len(history) - len(steps.times), len(history)), now)
        states = blend.states - (known - 1)
        is_surprise, jumped_at = self._surprises(slice(known - 1, len(feedback)))
        is_frozen = steps.times - feedback.reported[blend.states] > model.target.overdue_after
        jumped_at = np.maximum(jumped_at[states], log.jumped_at[-1])
        rows = log.grow(len(steps.times))
        log.times[rows], log.forecast[rows], log.jumped_at[rows] = steps.times, blend.estimate, jumped_at
        log.expected[rows], before = expected.estimate, slice(rows.start - 1, rows.stop - 1)
        changes = np.nan_to_num(log.expected[rows] - log.expected[before]) * (heard <= log.times[before])
        log.moved[rows] = np.append(log.moved[before.start], changes).cumsum()[1:]
        deviations = expected.deviation[steps.times.searchsorted(feedback.reported[known:])]
        is_stuck = self._stuck(range(known, len(feedback)), deviations)
        codes: list[Any] = [faults, Fault.FROZEN.value, Fault.STUCK.value, Fault.SPIKING.value]
        log.fault[rows] = np.select([faults > 0, is_frozen, is_stuck[states], is_surprise[states]], codes)
        model.forget(history, now)

    def _surprises(self, rows: slice) -> tuple[Flags, Times]:
        """Tell which of these readings were far from their forecast, and date the latest jump as of each.

        A jump is two such readings in a row, on the same side.
        """
        feedback, both = self.model.feedback, slice(rows.start - 1, rows.stop)
        shifts = feedback.level_shift[feedback.state_before(both)]
        errors = feedback.measured[both] - shifts - feedback.estimate[both]
        sides = np.where(np.abs(errors) > np.maximum(_SURPRISE * feedback.deviations(both), self.least_jump), errors, 0)
        followed = feedback.reported[rows] + _SETTLES * self.model.target.interval
        return sides[1:] != 0, np.maximum.accumulate(np.where(sides[1:] * sides[:-1] > 0, followed, LONG_AGO))

    def _stuck(self, rows: range, deviations: Floats) -> Flags:
        """Tell, as things stood and then after each of these readings, whether it stays put while the models move.

        A blocked sample line leaves an analyzer its noise, so that it never repeats a value.
        """
        feedback, found = self.model.feedback, [self.stuck_within is not None]
        for row, deviation in zip(rows, deviations.tolist(), strict=True):
            latest = slice(max(row + 1 - _STUCK_READINGS, 0), row + 1)
            read = feedback.measured[latest] + feedback.signed_effect[latest]
            expected = self.log.moved[self.log.at(feedback.sampled[latest])]
            if self.stuck_within and not self.stuck_within[0] <= read[-1] <= self.stuck_within[1]:
                self.stuck_within = None
            elif not self.stuck_within and (moved := expected.std()) > max(deviation, _STUCK_RATIO * read.std()):
                room = max(_STUCK_ROOM * read.std(), moved / _STUCK_RATIO)
                self.stuck_within = float(read.mean() - room), float(read.mean() + room)
            found.append(self.stuck_within is not None)
        return np.array(found)

    def forget_before(self, time: int) -> None:
        """Drop the part of the log that is older than any sample that may still get a result."""
        self.log.drop_oldest(int(self.log.at(np.array([time]))[0]))
