"""The process side of the engine: readings in; channels, status and reasons out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lablag._utils.arrays import Flags, Floats, Ints, Times, varies
from lablag._utils.errors import InputError, some
from lablag.engine.estimates import Status
from lablag.options.settings import Settings
from lablag.preprocessing.channels import Channels, rows_by_pattern
from lablag.preprocessing.checks import CheckedReadings, Fault, InputChecks
from lablag.preprocessing.shutdowns import running
from lablag.storage.stored import Stored
from lablag.timeline.clock import format_time
from lablag.timeline.formulas import Formula
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.steps import Sampling

_WARM_UP_STEPS = 8
_RANGE_MARGIN = 0.25  # of a tag's range in training
_FILLED_AT_ONCE = 4096  # steps
_MOST_NAMED = 4
_OUTSIDE = len(Fault)  # a remark on a tag that is still used


@dataclass(frozen=True)
class PreparedSteps:
    """Steps as the models will see them."""

    times: Times
    values: Floats  # (steps, channels)
    doubt: Floats  # (steps, channels): the variance of each value that had to be guessed
    status: Ints
    reasons: NDArray[Any]


@dataclass
class InputPipeline(Stored, type_id="input-pipeline"):
    measured: tuple[Tag, ...]
    formulas: tuple[Formula, ...]
    sampling: Sampling
    checks: list[InputChecks]  # of the measured tags, and then of the derived ones if there are any
    channels: Channels
    last_step: int  # at which most tags worked
    warm_at: int  # when the steps after the latest gap stop being uncertain

    @cached_property
    def tags(self) -> tuple[Tag, ...]:
        return (*self.measured, *(Tag(formula.name, description=formula.text) for formula in self.formulas))

    @classmethod
    def learn(
        cls, steps: Readings, sampling: Sampling, settings: Settings, sampled: Times
    ) -> tuple[Self, Floats, CheckedReadings]:
        """Inputs that have seen `steps`; those steps' channels; and what the checks made of them.

        Limits and scales are learned outside shutdowns. The lab's sample times tell those from a low rate of work.
        """
        normal = running(steps, sampled)
        columns = dict(zip(steps.names, steps.rows(normal).values.T, strict=True))
        formulas = [
            formula for formula in settings.formulas if not any(np.isnan(columns[name]).all() for name in formula.tags)
        ]
        needed = {name for formula in formulas for name in formula.tags} | set(settings.condition_tags)
        steps = steps.only([name for name, column in columns.items() if varies(column) or name in needed])
        if not steps.tags:
            raise InputError(
                f"{steps.source}: no tag varies before {format_time(steps.times[-1], steps.zone)}, so there is nothing "
                "to learn from. Export tags that move, or start the files later."
            )

        checks = [InputChecks.learn(steps.rows(normal), sampling, settings)]
        checked = checks[0].push(steps.times, steps.values)
        formulas = [formula for formula in formulas if varies(_derive([formula], steps.tags, checked)[normal, 0])]
        tags = (*steps.tags, *(Tag(formula.name) for formula in formulas))
        if formulas:
            derived = replace(steps, values=_derive(formulas, steps.tags, checked), tags=tags[len(steps.tags) :])
            checks.append(InputChecks.learn(derived.rows(normal), sampling, settings))
            checked = checked.beside(checks[1].push(steps.times, derived.values))
        channels, start = Channels.learn(tags, checked, normal, sampling.period), int(steps.times[0])
        inputs = cls(steps.tags, tuple(formulas), sampling, checks, channels, start, start)
        inputs._warming_up(steps.times, checked.working)
        blocks = (checked[start : start + _FILLED_AT_ONCE] for start in range(0, len(steps), _FILLED_AT_ONCE))
        return inputs, np.concatenate([channels.fill(block)[0].astype(np.float32) for block in blocks]), checked

    def push(self, times: Times, readings: Floats) -> PreparedSteps:
        """`readings` is (times, measured)."""
        checked = self.checks[0].push(times, readings)
        if self.formulas:
            checked = checked.beside(self.checks[1].push(times, _derive(self.formulas, self.measured, checked)))
        values, doubt = self.channels.fill(checked)
        working = checked.working
        warming_up = self._warming_up(times, working)
        remarks: Ints = np.concatenate([self._remarks(checked, values), warming_up[:, None]], axis=1)
        reasons, status = np.array([""], object).repeat(len(times)), np.zeros(len(times), int)
        for rows in rows_by_pattern(remarks):
            reasons[rows], status[rows] = self._in_words(remarks[rows[0]]), Status.UNCERTAIN.value
        status[~working] = Status.BAD.value
        return PreparedSteps(times, values, doubt, status, reasons)

    @cached_property
    def _training_region(self) -> tuple[Floats, Floats]:
        low, high = np.concatenate([(checks.limits.low, checks.limits.high) for checks in self.checks], axis=1)
        margin = _RANGE_MARGIN * (high - low)
        return low - margin, high + margin

    def _remarks(self, checked: CheckedReadings, values: Floats) -> Ints:
        (low, high), (rows, oddest) = self._training_region, self.channels.oddest(values)
        outside = (checked.last_good < low) | (checked.last_good > high)
        if len(rows):
            outside[rows, oddest] |= ~outside[rows].any(axis=1)
        return np.where(checked.faults > 0, checked.faults, outside * np.int8(_OUTSIDE))

    def _warming_up(self, times: Times, working: Flags) -> Flags:
        last_step = np.maximum.accumulate(np.concatenate([[self.last_step], np.where(working, times, self.last_step)]))
        resumed = working & (times - last_step[:-1] > self.sampling.gap)
        warm_at = np.maximum.accumulate(np.where(resumed, times + _WARM_UP_STEPS * self.sampling.period, self.warm_at))
        self.last_step, self.warm_at = int(last_step[-1]), int(warm_at[-1])
        return times < warm_at

    def _in_words(self, remarks: Ints) -> str:
        parts = []
        for remark in np.unique(remarks[:-1][remarks[:-1] > 0]):
            tags = [self.tags[place].name for place in np.flatnonzero(remarks[:-1] == remark)]
            words = "outside the training region" if remark == _OUTSIDE else Fault(remark).words
            # The fault comes first, so that a tag's name can never start a spreadsheet formula.
            parts.append(f"{words}: {some(tags, _MOST_NAMED)}")
        return "; ".join(parts + ["warming up after a gap"] * int(remarks[-1]))


def _derive(formulas: Sequence[Formula], measured: Sequence[Tag], checked: CheckedReadings) -> Floats:
    """A derived tag is missing while a tag that it reads has failed."""
    working = np.where(checked.faults > 0, np.nan, checked.last_good)
    columns = {tag.name: column for tag, column in zip(measured, working.T, strict=True)}
    return np.column_stack([formula.evaluate(columns) for formula in formulas])
