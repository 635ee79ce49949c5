"""Run conditions and input checks, as in `timeline/conditions.py` and `preprocessing/checks.py`."""

from typing import Any

import numpy as np

from lablag.control.block.parts import LARGEST, Part, as_read, finite, seconds
from lablag.control.block.steps import Steps
from lablag.preprocessing.checks import InputChecks
from lablag.preprocessing.faults import TOGETHER, Fault
from lablag.preprocessing.inputs import InputPipeline
from lablag.timeline.conditions import RunConditions, parse_condition

SINGLE_ROUNDING = 1.2e-7


class Condition(Part):
    """One run condition. Where its tag has no reading, its last one decides."""

    def __init__(self, conditions: RunConditions, place: int, steps: Steps) -> None:
        self.prefix, self.steps, self.tag = f"condition{place + 1}", steps, conditions.columns[place]
        self.test, self.threshold = (
            parse_condition(conditions.texts[place])[1],
            float(as_read(conditions.values[place])),
        )
        self.holds = bool(conditions.holds[place])

    def judge(self) -> bool:
        """Judge a run condition."""
        reading = self.steps.readings[self.tag]
        if reading < LARGEST:
            if self.test == "<":
                self.holds = reading < self.threshold
            elif self.test == "<=":
                self.holds = reading <= self.threshold
            elif self.test == ">":
                self.holds = reading > self.threshold
            elif self.test == ">=":
                self.holds = reading >= self.threshold
            elif self.test == "==":
                self.holds = reading == self.threshold
            else:
                self.holds = reading != self.threshold
        return self.holds


class TagChecks(Part):
    """The limits and the record of every tag: the measured ones, and then the derived ones."""

    prefix, scratch = "tag", ("fault", "is_jump")

    def __init__(self, inputs: InputPipeline, steps: Steps) -> None:
        def joined(name: str) -> Any:
            found = (getattr(one if hasattr(one, name) else one.limits, name) for one in inputs.checks)
            return np.concatenate(list(found), axis=-1)

        self.steps, self.gap = steps, seconds(inputs.sampling.gap)
        self.floor, self.ceiling = finite(joined("valid_range"))
        self.remote_low, self.remote_high = finite(np.hstack([_remote(one) for one in inputs.checks]))
        self.largest_jump, self.stale_after = finite(joined("jump")), seconds(joined("stale_after"))
        self.frozen_after = finite(np.where(joined("may_repeat"), np.inf, joined("frozen_after")))
        self.rests_on = finite(joined("rests_on").T)
        self.last, self.last_at = finite(joined("reading")), seconds(joined("read_at"))
        self.last[: steps.tags] = as_read(self.last[: steps.tags])
        self.good, self.good_at = finite(joined("good")), seconds(joined("good_at"))
        self.repeats, self.has_jumped = finite(joined("repeats")), joined("jumped")
        self.has_strayed, self.has_leapt = joined("strayed"), joined("leapt")
        self.fault, self.is_jump = np.zeros(len(inputs.tags), int), np.zeros(len(inputs.tags), bool)

    def check(self, first: int, stop: int) -> None:
        """Check each tag's reading. Several that jump at once are the process, and no spike."""
        jumps = 0
        for tag in range(first, stop):
            reading = self.steps.readings[tag]
            self.is_jump[tag] = (
                reading < LARGEST
                and self.last[tag] < LARGEST
                and abs(reading - self.last[tag]) > self.largest_jump[tag]
                and self.steps.time - self.last_at[tag] <= self.gap
            )
            if self.is_jump[tag]:
                jumps += 1
        for tag in range(first, stop):
            reading = self.steps.readings[tag]
            if reading < LARGEST:
                self.repeats[tag] += 1.0
                if reading != self.last[tag]:
                    self.repeats[tag] = 0.0
                self.last[tag], self.last_at[tag] = reading, self.steps.time
            self._check_frozen(tag)
            if reading < LARGEST:
                self._check_range(tag, reading, self.is_jump[tag] and jumps < TOGETHER)
            elif self.steps.time - self.good_at[tag] > self.stale_after[tag]:
                self.fault[tag] = Fault.STALE

    def _check_frozen(self, tag: int) -> None:
        self.fault[tag] = Fault.NONE
        if self.repeats[tag] >= self.frozen_after[tag]:
            self.fault[tag] = Fault.FROZEN
            for rest in range(self.rests_on.shape[1]):
                if abs(self.last[tag] - self.rests_on[tag, rest]) <= SINGLE_ROUNDING * abs(self.last[tag]):
                    self.fault[tag] = Fault.NONE

    def _check_range(self, tag: int, reading: float, is_lone_jump: bool) -> None:
        is_outside = reading < self.remote_low[tag] or reading > self.remote_high[tag]
        if is_outside and not self.has_strayed[tag]:
            self.has_leapt[tag] = is_lone_jump
        if is_outside and self.has_leapt[tag]:
            self.fault[tag] = Fault.OUT_OF_RANGE
        if is_lone_jump and not self.has_jumped[tag]:
            self.fault[tag] = Fault.SPIKING
        if reading < self.floor[tag] or reading > self.ceiling[tag]:
            self.fault[tag] = Fault.OUT_OF_RANGE
        self.has_jumped[tag], self.has_strayed[tag] = self.is_jump[tag], is_outside
        if self.fault[tag] == Fault.NONE:
            self.good[tag], self.good_at[tag] = reading, self.steps.time


def _remote(checks: InputChecks) -> Any:
    """Give the bounds (2, tags) beyond which a tag that got there by a jump has failed."""
    return np.where(np.isfinite(checks.valid), checks.valid, checks.limits.remote)
