"""The compact sensor: a few tags, each with a dead time, a filter and a gain; input checks, clamps and a bias update.

`run` is the reference for the Structured Text, and does the same things in the same order.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Floats, Ints

GOOD, UNCERTAIN, BAD = range(3)


class Term(NamedTuple):
    """Times are in steps."""

    tag: str
    level: str | None  # for a category: the input is 1 at this level, and else 0
    dead_time: int
    time_constant: float
    gain: float
    centre: float
    low: float  # a reading outside these has failed
    high: float
    jump: float  # a larger change from one reading to the next is a spike
    frozen_after: int  # repeats of one value; 0 for never
    unit: str = ""

    @property
    def smoothing(self) -> float:
        return smoothing(self.time_constant)

    @property
    def label(self) -> str:
        return self.tag if self.level is None else f"{self.tag} is {self.level}"


def smoothing(time_constant: float) -> float:
    """The share of the way to a new value that a first-order filter goes in one step."""
    return -math.expm1(-1 / time_constant) if time_constant else 1.0


class Samples(NamedTuple):
    """Results in the order that they arrive. Times are steps."""

    taken: Ints
    known: Ints
    values: Floats


@dataclass(frozen=True)
class Compact:
    target: str
    period_s: float
    terms: tuple[Term, ...]
    intercept: float
    bias_share: float  # of each result's error, that goes into the bias
    most_error: float  # a result's error counts for no more than this
    low: float  # clamps on the estimate
    high: float
    longest_hold: int  # steps for which a failed input may be held before the status is bad
    memory: int  # steps; a result for an older sample is ignored
    logged: bool  # the model and its bias are of the target's logarithm, as suits an impurity
    bias: float = 0.0  # at the start

    def estimate(self, model: float) -> float:
        """From the model with its bias."""
        if self.logged:
            return math.exp(min(max(model, math.log(self.low)), math.log(self.high)))
        return min(max(model, self.low), self.high)

    def run(self, inputs: Floats, samples: Samples) -> tuple[Floats, Ints, float]:
        """Each step's estimate and status, and the last bias. `inputs` is (steps, terms); NaN is a bad reading."""
        channels, bias, estimate = (
            [_Channel(term) for term in self.terms],
            self.bias,
            self.estimate(self.intercept + self.bias),
        )
        arrivals: dict[int, list[tuple[int, float]]] = {}
        for taken, known, value in zip(*(column.tolist() for column in samples), strict=True):
            arrivals.setdefault(known, []).append((taken, math.log(max(value, self.low)) if self.logged else value))
        models, estimates, statuses = [], [], []
        for step, readings in enumerate(inputs.tolist()):
            models.append(self.intercept + sum(map(_Channel.effect, channels, readings)))
            failed_for = max((one.failed_for for one in channels), default=0)
            statuses.append(BAD if failed_for > self.longest_hold else UNCERTAIN if failed_for else GOOD)
            for taken, value in arrivals.get(step, ()):
                if taken >= 0 and 0 <= step - taken < self.memory and statuses[taken] == GOOD:
                    bias += self.bias_share * min(max(value - models[taken] - bias, -self.most_error), self.most_error)
            if statuses[-1] != BAD:
                estimate = self.estimate(models[-1] + bias)
            estimates.append(estimate)
        return np.array(estimates), np.array(statuses), bias


class _Channel:
    def __init__(self, term: Term) -> None:
        self.term, self.smoothing = term, term.smoothing
        self.last, self.held, self.filtered = math.nan, term.centre, term.centre
        self.repeats, self.failed_for, self.jumped, self.started = 0, 0, False, False
        self.line = deque([term.centre] * (term.dead_time + 1), term.dead_time + 1)

    def effect(self, reading: float) -> float:
        term = self.term
        if good := term.low <= reading <= term.high:
            self.repeats = min(self.repeats + 1, term.frozen_after) if reading == self.last else 0
            # The reading after a jump is believed, whether it comes back or confirms a step.
            self.jumped = abs(reading - self.last) > term.jump and not self.jumped
            self.last, good = reading, not (self.jumped or 0 < term.frozen_after <= self.repeats)
        if good and not self.started:
            self.started, self.filtered = True, reading
            self.line.extend([reading] * (term.dead_time + 1))
        self.held, self.failed_for = (reading, 0) if good else (self.held, self.failed_for + 1)
        self.line.append(self.held)
        self.filtered += self.smoothing * (self.line[0] - self.filtered)
        return term.gain * (self.filtered - term.centre)
