"""A step's estimate, interval and status, as in `engine/estimates.py` and `engine/trust`."""

from math import sqrt

import numpy as np

from lablag.control.block.learning import Learning
from lablag.control.block.model import TargetScale
from lablag.control.block.parts import MISSING, Part, seconds
from lablag.control.block.process import ProcessSide
from lablag.engine.estimator import TargetEstimator
from lablag.engine.status import Reason
from lablag.engine.target import normal_multiple
from lablag.engine.trust import familiarity, limits
from lablag.engine.trust.earlier_faults import SHARP_STEPS, EarlierFaults

LOWER, MIDDLE, UPPER, UNAIDED, LOWEST = range(5)  # the places of what is converted to the target's units


class EarlierDoubt(Part):
    """The doubts about one channel with a long dead time, kept until they reach the estimate."""

    def __init__(self, faults: EarlierFaults, place: int, process: ProcessSide) -> None:
        self.prefix, self.process, self.ring, self.channel = (
            f"earlier{place + 1}",
            process,
            process.ring,
            faults.channels[place],
        )
        self.dead_time, self.sensitivity = faults.delays[place] * self.ring.period, float(faults.sensitivity[0, place])
        self.column = self.ring.add_column(faults.variances.times, faults.variances.steps.values[:, place])

    def record(self, excess: float) -> None:
        variance = self.process.doubt[self.channel] + excess * excess
        if self.process.ends_gap:
            variance = max(variance, 1.0)
        self.ring.values[self.ring.newest, self.column] = variance

    def variance(self) -> float:
        self.ring.look_back(self.ring.newest, self.column, self.dead_time, float(SHARP_STEPS))
        return self.sensitivity * self.sensitivity * max(self.ring.own, self.ring.mean)


class Estimating(Part):
    """Estimates the newest step, and finds the reasons to doubt that."""

    prefix, scratch = "latest", ("values", "excess", "deviation", "from_inputs", "reasons", "is_bad")

    def __init__(
        self, estimator: TargetEstimator, process: ProcessSide, learning: Learning, scale: TargetScale
    ) -> None:
        self.process, self.ring, self.learning, self.scale = process, process.ring, learning, scale
        self.rows, self.kalman, self.responses = learning.rows, learning.kalman, learning.kalman.responses
        faults, target, self.channels = estimator.earlier_faults, estimator.target, process.count
        self.earlier = tuple(EarlierDoubt(faults, at, process) for at in range(len(faults.channels))) if faults else ()
        self.sensitivity, self.gap_error = estimator.sensitivity[0], min(estimator.gap_error, MISSING)
        self.multiple, self.normal_multiple = float(estimator.feedback.multiple[-1]), normal_multiple(target.coverage)
        self.overdue_after, self.rounding = seconds(target.overdue_after), 1e-9 * target.scale
        self.many = int(np.ceil(max(familiarity.MANY * self.channels, min(2, self.channels))))
        self.values, self.excess = np.zeros(LOWEST + 1), np.zeros(self.channels)
        self.deviation, self.from_inputs, self.reasons, self.is_bad = 0.0, 0.0, 0, False

    def estimate(self) -> None:
        """Estimate the newest step."""
        rows, row, now = self.rows, self.rows.last, self.process.steps.time
        self.responses.find(self.ring.newest, now)
        self.kalman.predict(row, abs(now - rows.newest[row]))
        estimate = self.kalman.mean + self.responses.signed_effect + rows.level_shift[row]
        self.deviation, self.reasons = sqrt(self.kalman.variance) * rows.level[row], 0
        self._doubt_inputs(row)
        own, other = self.deviation * self.multiple, estimate
        half_width = sqrt(own * own + self.from_inputs * self.normal_multiple * self.normal_multiple)
        if rows.distrusted_run[row] > 0:  # that result may yet be right
            other += rows.error[row]
        self.values[LOWER], self.values[MIDDLE] = min(estimate, other) - half_width, estimate
        self.values[UPPER] = max(estimate, other) + half_width
        self.values[UNAIDED] = self.kalman.without_feedback + self.responses.signed_effect + rows.level_shift[0]
        self.values[LOWEST] = rows.lowest[row] + min(rows.level_shift[row], 0.0)
        for place in range(LOWEST + 1):
            self.values[place] = self.scale.convert(self.values[place], self.scale.internal, self.scale.shown)
            if place < LOWEST:
                self.values[place] = self.scale.within_limits(self.values[place])
        self._doubt_estimate(row, now)

    def _doubt_inputs(self, row: int) -> None:
        """A failed or unfamiliar input counts as far as the estimate leans on it."""
        process, far_channels = self.process, 0
        failed, held, unfamiliar, self.from_inputs = 0.0, 0.0, 0.0, 0.0
        for channel in range(self.channels):
            if self._is_far(row, channel):
                far_channels += 1
            weight = self.sensitivity[channel] * self.sensitivity[channel]
            self.from_inputs += weight * process.doubt[channel]
            failed += weight * process.lasting_doubt[channel]
            unfamiliar += weight * self.excess[channel] * self.excess[channel]
            if process.is_held_too_long[channel]:
                held += weight * process.variance[channel]
        is_unfamiliar = far_channels >= self.many or sqrt(unfamiliar) > limits.UNFAMILIAR_LIMIT * self.deviation
        if is_unfamiliar or sqrt(failed) > limits.FAILED_LIMIT * self.deviation:
            self.reasons += Reason.TAG_FAULT
        self.is_bad = sqrt(held) > limits.HELD_LIMIT * self.deviation
        if self.is_bad:
            self.reasons += Reason.HELD_TOO_LONG
        if self.earlier:
            earlier = 0.0
            for doubt in self.earlier:
                doubt.record(self.excess[doubt.channel])
                earlier += doubt.variance()
            self.from_inputs += earlier
            if sqrt(earlier) > limits.FAILED_LIMIT * self.deviation:
                self.reasons += Reason.EARLIER_FAULT

    def _is_far(self, row: int, channel: int) -> bool:
        """Find how far a channel lies outside the region in which results have confirmed the sensor."""
        self.ring.look_back(self.ring.newest, channel, 0.0, float(familiarity.EDGES[-1]))
        self.excess[channel], is_far, value = 0.0, False, self.ring.mean
        for turn in range(2):
            place = channel + turn * self.channels
            low, high = self.rows.familiar_low[row, place], self.rows.familiar_high[row, place]
            beyond = max(max(low - value, value - high) - familiarity.MARGIN * (high - low), 0.0)
            self.excess[channel] += beyond / 2.0
            is_far, value = is_far or beyond > familiarity.FAR * (high - low) + 1e-3, self.ring.own
        return is_far

    def _doubt_estimate(self, row: int, now: float) -> None:
        """Find the other reasons why the estimate is not good."""
        rows, shown = self.rows, self.values[MIDDLE]
        if not self.ring.is_working[self.ring.newest]:
            self.reasons, self.is_bad = self.reasons + Reason.MOST_TAGS_FAILED, True
        if now < self.process.warm_at and self.gap_error > limits.GAP_LIMIT * self.deviation:
            self.reasons += Reason.WARMING_UP
        if now - rows.newest[row] > self.overdue_after:
            self.reasons += Reason.LAB_OVERDUE
        if rows.distrusted_run[row] >= 2:
            self.reasons += Reason.UNCONFIRMED_SHIFT
        elif rows.is_outlier[row]:
            self.reasons += Reason.RESULT_DISTRUSTED
        internal = self.scale.convert(shown, self.scale.shown, self.scale.internal) - rows.level_shift[row]
        is_far = self.learning.beyond_known_range(row, internal) > limits.IMPLAUSIBLE
        if is_far or (shown < 0.0 and self.values[LOWEST] > -self.rounding):
            self.reasons += Reason.IMPLAUSIBLE
        if rows.usual_deviation[row] > 0.0 and self.deviation > limits.WIDE * rows.usual_deviation[row]:
            self.reasons += Reason.WIDE_INTERVAL
