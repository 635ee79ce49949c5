"""The process's side of the engine: readings in, and scaled channels with their faults out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times, varies
from lablag._utils.errors import InputError
from lablag.options.settings import Settings
from lablag.preprocessing.channels import Channels
from lablag.preprocessing.checks import CheckedReadings, Fault, FaultCounts, InputChecks, count_faults
from lablag.preprocessing.shutdowns import running
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import format_time
from lablag.timeline.formulas import Formula
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.steps import Sampling
from lablag.timeline.windows import History

_WARM_UP_STEPS = 8
_RANGE_MARGIN = 0.25  # of a tag's range in training
_FILLED_AT_ONCE = 4096  # steps


@dataclass(frozen=True)
class PreparedSteps:
    """A block of steps as the models will see them, with what the checks found."""

    times: Times
    values: Floats  # (steps, channels)
    imputation_variance: Floats  # (steps, channels): of each value that had to be imputed
    faults: Ints  # (steps, tags)
    working: Flags  # most tags were
    warming_up: Flags  # after a gap


@dataclass
class InputPipeline(Stored, type_id="input-pipeline"):
    """Validates readings, adds the derived tags, scales them, and imputes those that have failed."""

    measured: tuple[Tag, ...]
    formulas: tuple[Formula, ...]
    sampling: Sampling
    checks: list[InputChecks]  # of the measured tags, and then of the derived ones if there are any
    channels: Channels
    last_step: int = field(metadata=STATE)  # at which most tags worked
    warm_at: int = field(metadata=STATE)  # when the steps after the latest gap stop being uncertain

    @cached_property
    def tags(self) -> tuple[Tag, ...]:
        """The measured tags, and then the derived ones."""
        return (*self.measured, *(Tag(formula.name, description=formula.text) for formula in self.formulas))

    @classmethod
    def learn(
        cls, steps: Readings, sampling: Sampling, settings: Settings, sampled: Times, *, stepped: bool = False
    ) -> tuple[Self, History, Ints]:
        """Learn a pipeline from `steps`, and give it with their history and their faults (steps, tags).

        Limits and scales are learned outside shutdowns, which the lab's sample times tell from a low rate of work.
        `stepped` is as for `InputChecks.learn`.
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

        checks = [InputChecks.learn(steps.rows(normal), sampling, settings, stepped=stepped)]
        checked = checks[0].push(steps.times, steps.values)
        formulas = [formula for formula in formulas if varies(_derive([formula], steps.tags, checked)[normal, 0])]
        tags = (*steps.tags, *(Tag(formula.name) for formula in formulas))
        if formulas:
            derived = replace(steps, values=_derive(formulas, steps.tags, checked), tags=tags[len(steps.tags) :])
            checks.append(InputChecks.learn(derived.rows(normal), sampling, settings, stepped=stepped))
            checked = checked.beside(checks[1].push(steps.times, derived.values))
        channels, start = Channels.learn(tags, checked, normal, sampling.period), int(steps.times[0])
        inputs = cls(steps.tags, tuple(formulas), sampling, checks, channels, start, start)
        inputs._warming_up(steps.times, checked.working)
        blocks = (checked[start : start + _FILLED_AT_ONCE] for start in range(0, len(steps), _FILLED_AT_ONCE))
        values = np.concatenate([channels.impute(block)[0].astype(np.float32) for block in blocks])
        working, faults = checked.working, checked.faults
        del checked, blocks  # they are several times the size of the history
        return inputs, History.of(sampling, steps.times, values, working), faults

    def push(self, times: Times, readings: Floats) -> PreparedSteps:
        """Check, derive, scale and impute the next `readings` (times, measured)."""
        checked = self.checks[0].push(times, readings)
        if self.formulas:
            checked = checked.beside(self.checks[1].push(times, _derive(self.formulas, self.measured, checked)))
        (values, variances), working = self.channels.impute(checked), checked.working
        return PreparedSteps(
            times, values, variances, self._with_remarks(checked, values), working, self._warming_up(times, working)
        )

    def count_faults(self, faults: Ints) -> FaultCounts:
        """Count each tag's steps with each kind of fault."""
        return count_faults(faults, [tag.name for tag in self.tags])

    @cached_property
    def _training_region(self) -> tuple[Floats, Floats]:
        """Each tag's lowest and highest familiar value."""
        low, high = np.concatenate([(checks.limits.low, checks.limits.high) for checks in self.checks], axis=1)
        margin = _RANGE_MARGIN * (high - low)
        return low - margin, high + margin

    def _with_remarks(self, checked: CheckedReadings, values: Floats) -> Ints:
        """Give the faults, with a remark on each working tag that lies outside the training region."""
        (low, high), (rows, most_at_odds) = self._training_region, self.channels.far_from_training(values)
        outside = (checked.last_good < low) | (checked.last_good > high)
        if len(rows):
            outside[rows, most_at_odds] |= ~outside[rows].any(axis=1)
        return np.where(checked.faults > 0, checked.faults, outside * np.int8(Fault.OUTSIDE_THE_TRAINING_REGION.value))

    def _warming_up(self, times: Times, working: Flags) -> Flags:
        """Flag the first steps after a gap, whose windows are not yet whole."""
        last_step = np.maximum.accumulate(np.concatenate([[self.last_step], np.where(working, times, self.last_step)]))
        resumed = working & (times - last_step[:-1] > self.sampling.gap)
        warm_at = np.maximum.accumulate(np.where(resumed, times + _WARM_UP_STEPS * self.sampling.period, self.warm_at))
        self.last_step, self.warm_at = int(last_step[-1]), int(warm_at[-1])
        return times < warm_at


def _derive(formulas: Sequence[Formula], measured: Sequence[Tag], checked: CheckedReadings) -> Floats:
    """Compute the derived tags. Each is missing while a tag that it reads has failed."""
    working = np.where(checked.faults > 0, np.nan, checked.last_good)
    columns = {tag.name: column for tag, column in zip(measured, working.T, strict=True)}
    return np.column_stack([formula.evaluate(columns) for formula in formulas])
