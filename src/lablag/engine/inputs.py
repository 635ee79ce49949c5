"""The process side of the engine: readings in; channels, status and reasons out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lablag.arrays import Floats, Ints, Times
from lablag.engine.channels import Channels, rows_by_pattern
from lablag.engine.checks import Checked, Checks, Fault, FaultCounts
from lablag.engine.estimates import Status
from lablag.engine.limits import Limits
from lablag.settings import Settings
from lablag.stored import Stored
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.steps import Pace

_WARM_UP_STEPS = 8
_RANGE_MARGIN = 0.25  # of a tag's range in training
_MOST_NAMED = 4
_OUTSIDE = len(Fault)  # a remark on a tag that is still used


@dataclass(frozen=True)
class Block:
    """Steps as the models will see them."""

    times: Times
    values: Floats  # (steps, channels)
    doubt: Floats  # (steps, channels): the variance of each value that had to be guessed
    status: Ints
    reasons: NDArray[Any]


@dataclass
class Inputs(Stored):
    tags: tuple[Tag, ...]
    pace: Pace
    checks: Checks
    channels: Channels
    last_step: int
    warm_at: int  # when the steps after the latest gap stop being uncertain

    @classmethod
    def learn(cls, steps: Readings, pace: Pace, settings: Settings) -> tuple[Self, Floats, FaultCounts]:
        """Inputs that have seen `steps`; those steps' channels; and how often each tag had each fault."""
        checks = Checks.start(Limits.learn(steps, pace, settings.stale_after, settings.frozen_after), pace.gap)
        checked = checks.push(steps.times, steps.values)
        channels = Channels.learn(steps.tags, checked, pace.period)
        inputs = cls(steps.tags, pace, checks, channels, int(steps.times[0]), int(steps.times[0]))
        inputs._warming_up(steps.times)
        return inputs, channels.fill(checked)[0], checked.counts(steps.names)

    def push(self, times: Times, readings: Floats) -> Block:
        checked = self.checks.push(times, readings)
        values, doubt = self.channels.fill(checked)
        remarks = np.column_stack([self._remarks(checked, values), self._warming_up(times)])
        reasons = np.full(len(times), "", object)
        for rows in rows_by_pattern(remarks):
            reasons[rows] = self._in_words(remarks[rows[0]])
        most_failed = (checked.faults > 0).sum(axis=1) > len(self.tags) / 2
        status = np.where(most_failed, Status.BAD, remarks.any(axis=1) * Status.UNCERTAIN)
        return Block(times, values, doubt, status, reasons)

    def _remarks(self, checked: Checked, values: Floats) -> Ints:
        limits = self.checks.limits
        margin = _RANGE_MARGIN * (limits.high - limits.low)
        outside = (checked.last_good < limits.low - margin) | (checked.last_good > limits.high + margin)
        oddest = self.channels.oddest(values)
        outside |= (oddest[:, None] == np.arange(len(self.tags))) & ~outside.any(axis=1, keepdims=True)
        return np.where(checked.faults > 0, checked.faults, outside * np.int8(_OUTSIDE))

    def _warming_up(self, times: Times) -> np.ndarray:
        pauses = times - np.concatenate([[self.last_step], times[:-1]])
        warm_after = np.where(pauses > self.pace.gap, times + _WARM_UP_STEPS * self.pace.period, self.warm_at)
        warm_at = np.maximum.accumulate(warm_after)
        self.last_step, self.warm_at = int(times[-1]), int(warm_at[-1])
        return times < warm_at

    def _in_words(self, remarks: Ints) -> str:
        parts = []
        for remark in np.unique(remarks[:-1][remarks[:-1] > 0]):
            tags = [self.tags[place] for place in np.flatnonzero(remarks[:-1] == remark)]
            more = f" and {len(tags) - _MOST_NAMED} more" if len(tags) > _MOST_NAMED else ""
            words = "outside the training region" if remark == _OUTSIDE else Fault(remark).words
            # The fault comes first, so that a tag's name can never start a spreadsheet formula.
            parts.append(f"{words}: {', '.join(tag.name for tag in tags[:_MOST_NAMED])}{more}")
        return "; ".join(parts + ["warming up after a gap"] * int(remarks[-1]))
