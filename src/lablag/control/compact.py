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
    """One input of a compact sensor: its tag, dead time, filter, gain and checks. Times are in steps."""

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
        """Give the coefficient of this term's first-order filter."""
        return smoothing(self.time_constant)

    @property
    def label(self) -> str:
        """Name the input by its tag and, for a category, its level."""
        return self.tag if self.level is None else f"{self.tag} is {self.level}"


def smoothing(time_constant: float) -> float:
    """Give a first-order filter's coefficient: the share of the way to a new value that it goes in one step."""
    return -math.expm1(-1 / time_constant) if time_constant else 1.0


class Samples(NamedTuple):
    """Lab results in report order, with the steps at which each was sampled (`taken`) and reported (`known`)."""

    taken: Ints
    known: Ints
    values: Floats


@dataclass(frozen=True)
class Compact:
    """A sensor small enough for a control system: a sum of delayed and filtered tags, with a bias update.

    `lablag.export` fits one. Its estimate is ``clamp(intercept + bias + sum(gain * (filtered tag - centre)))``.

    Attributes
    ----------
    target : str
        The name of the quality that it estimates.
    period_s : float
        The time from one step to the next, in seconds.
    terms : tuple of Term
        Each input's tag, dead time, filter, gain and checks.
    intercept : float
        The model's value when every input is at its centre.
    bias_share : float
        The share of each result's error that is added to the bias, from 0 to 1.
    most_error : float
        The size at which a result's error is clipped before it updates the bias.
    low, high : float
        The limits at which the estimate is clamped, in the target's unit.
    longest_hold : int
        The number of steps for which a failed input may be held before the status is bad.
    memory : int
        The age of a sample, in steps, from which its result is ignored.
    logged : bool
        Whether the model, its bias and its errors are of the target's logarithm, as suits an impurity.
    bias : float, default 0.0
        The bias at the first step.

    Examples
    --------
    >>> from lablag.control.compact import Compact, Term
    >>> term = Term("steam", None, 1, 0.0, gain=2.0, centre=10.0, low=0.0, high=20.0, jump=5.0, frozen_after=0)
    >>> compact = Compact(
    ...     "C4", 60.0, (term,), intercept=50.0, bias_share=0.5, most_error=8.0,
    ...     low=0.0, high=100.0, longest_hold=12, memory=100, logged=False,
    ... )
    >>> [term.label for term in compact.terms]
    ['steam']
    """

    target: str
    period_s: float
    terms: tuple[Term, ...]
    intercept: float
    bias_share: float
    most_error: float
    low: float
    high: float
    longest_hold: int
    memory: int
    logged: bool
    bias: float = 0.0

    def estimate(self, model: float) -> float:
        """Convert the model's value to an estimate, by undoing any logarithm and clamping it.

        Parameters
        ----------
        model : float
            The sum of the intercept, the bias and the terms.

        Returns
        -------
        float
            The estimate, in the target's unit.

        Examples
        --------
        >>> from lablag.control.compact import Compact, Term
        >>> term = Term("steam", None, 1, 0.0, gain=2.0, centre=10.0, low=0.0, high=20.0, jump=5.0, frozen_after=0)
        >>> compact = Compact(
        ...     "C4", 60.0, (term,), intercept=50.0, bias_share=0.5, most_error=8.0,
        ...     low=0.0, high=100.0, longest_hold=12, memory=100, logged=False,
        ... )
        >>> compact.estimate(120.0)
        100.0
        """
        if self.logged:
            return math.exp(min(max(model, math.log(self.low)), math.log(self.high)))
        return min(max(model, self.low), self.high)

    def run(self, inputs: Floats, samples: Samples) -> tuple[Floats, Ints, float]:
        """Run the sensor over a record, step by step, as the exported Structured Text does.

        Parameters
        ----------
        inputs : ndarray of shape (steps, terms)
            Each term's readings in its tag's unit, or 1 and 0 for a level of a category. NaN is a bad reading.
        samples : Samples
            The lab's results: the step at which each was sampled, the step at which it was reported, and its value.

        Returns
        -------
        estimates : ndarray of shape (steps,)
            The estimates, in the target's unit.
        statuses : ndarray of shape (steps,)
            The status of each estimate: 0 for good, 1 for uncertain and 2 for bad.
        bias : float
            The bias after the last step.

        Examples
        --------
        >>> import numpy as np
        >>> from lablag.control.compact import Compact, Samples, Term
        >>> term = Term("steam", None, 1, 0.0, gain=2.0, centre=10.0, low=0.0, high=20.0, jump=5.0, frozen_after=0)
        >>> compact = Compact(
        ...     "C4", 60.0, (term,), intercept=50.0, bias_share=0.5, most_error=8.0,
        ...     low=0.0, high=100.0, longest_hold=12, memory=100, logged=False,
        ... )
        >>> steam = np.array([[10.0], [11.0], [11.0], [np.nan]])
        >>> result = Samples(taken=np.array([0]), known=np.array([3]), values=np.array([54.0]))
        >>> compact.run(steam, result)
        (array([50., 50., 52., 54.]), array([0, 0, 0, 1]), 2.0)
        """
        channels = [_TermState(term) for term in self.terms]
        bias, estimate = self.bias, self.estimate(self.intercept + self.bias)
        arrivals: dict[int, list[tuple[int, float]]] = {}
        for taken, known, value in zip(*(column.tolist() for column in samples), strict=True):
            arrivals.setdefault(known, []).append((taken, math.log(max(value, self.low)) if self.logged else value))
        models, estimates, statuses = [], [], []
        for step, readings in enumerate(inputs.tolist()):
            models.append(self.intercept + sum(map(_TermState.advance, channels, readings, strict=True)))
            failed_for = max((one.failed_for for one in channels), default=0)
            statuses.append(BAD if failed_for > self.longest_hold else UNCERTAIN if failed_for else GOOD)
            for taken, value in arrivals.get(step, ()):
                if taken >= 0 and 0 <= step - taken < self.memory and statuses[taken] == GOOD:
                    bias += self.bias_share * min(max(value - models[taken] - bias, -self.most_error), self.most_error)
            if statuses[-1] != BAD:
                estimate = self.estimate(models[-1] + bias)
            estimates.append(estimate)
        return np.array(estimates), np.array(statuses), bias


class _TermState:
    """The running state of one term: its input checks, its delay line and its filter."""

    def __init__(self, term: Term) -> None:
        self.term, self.smoothing = term, term.smoothing
        self.last, self.held, self.filtered = math.nan, term.centre, term.centre
        self.repeats, self.failed_for, self.jumped, self.started = 0, 0, False, False
        self.delay_line = deque([term.centre] * (term.dead_time + 1), term.dead_time + 1)

    def advance(self, reading: float) -> float:
        """Check, delay and filter the next reading, and give the term's contribution to the model."""
        term = self.term
        if good := term.low <= reading <= term.high:
            self.repeats = min(self.repeats + 1, term.frozen_after) if reading == self.last else 0
            # The reading after a jump is believed, whether it comes back or confirms a step.
            self.jumped = abs(reading - self.last) > term.jump and not self.jumped
            self.last, good = reading, not (self.jumped or 0 < term.frozen_after <= self.repeats)
        if good and not self.started:
            self.started, self.filtered = True, reading
            self.delay_line.extend([reading] * (term.dead_time + 1))
        self.held, self.failed_for = (reading, 0) if good else (self.held, self.failed_for + 1)
        self.delay_line.append(self.held)
        self.filtered += self.smoothing * (self.delay_line[0] - self.filtered)
        return term.gain * (self.filtered - term.centre)
