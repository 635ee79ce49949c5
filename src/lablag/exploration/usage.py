"""Which steps and results a fit would use, worked out from only the few columns that decide it."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag._utils.errors import InputError
from lablag.exploration.choices import NO_TARGET
from lablag.exploration.contents import FileContents
from lablag.exploration.recent import RecentValues
from lablag.exploration.series import derive, held_between_readings
from lablag.exploration.targets import results_of
from lablag.exploration.thinning import present
from lablag.options.settings import Settings
from lablag.preprocessing.batches.columns import with_counted_batches
from lablag.preprocessing.exclusions import known_in_training, without_skipped_readings
from lablag.preprocessing.sources import Sources
from lablag.readers.interpolation import interpolated_stretches
from lablag.timeline.batches import with_coded_batches
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.conditions import RunConditions, outside, period_ends, skipped_periods, split_skip
from lablag.timeline.readings import Readings, why_unusable
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Resampler, Sampling, covered, natural_period
from lablag.timeline.valid_times import LATEST

_OF_RESULTS = {"lab_delay", "stamped_at", "grades", "repeats", "not_interpolated", "train_until", "flowsheet"}
_NEARLY_FULL = 0.9  # of the rows; a table with such a tag has whole rows


class WhyLeftOut(IntEnum):
    """Why a fit does not use a result. Where several reasons hold, the first is given."""

    USED = 0
    FINAL_PERIOD = 1
    REJECTED = 2
    INTERPOLATED = 3
    SKIPPED_PERIOD = 4
    RUN_CONDITION = 5
    NO_READINGS = 6

    @property
    def words(self) -> str:
        """The reason as a user reads it, which is empty for a result that is used."""
        return self.name.lower().replace("_", " ") if self else ""


class JudgedResults(NamedTuple):
    """A target's results in the order of their samples, each with its `WhyLeftOut`."""

    sampled: Times
    values: Floats
    reasons: Ints


@dataclass
class DataUsage:
    """What a fit with these settings makes of the files. It follows `prepare`, without reading every column."""

    contents: FileContents
    settings: Settings
    recent: RecentValues

    def __post_init__(self) -> None:
        if sheet := self.settings.flowsheet:
            readings = self.contents.readings
            sheet.check_tags([tag.name for tag in readings.tags if not tag.levels], readings.source)

    @property
    def targets(self) -> list[str]:
        """The targets, if any have been chosen."""
        return [name for name in self.settings.target if name != NO_TARGET]

    @cached_property
    def until(self) -> int | None:
        """The last moment of training, if there is a final period."""
        text = self.settings.train_until
        return None if text is None else period_ends(text, self.contents.readings.zone)[1]

    @cached_property
    def known(self) -> Readings:
        """The readings before the final period."""
        known_in_training(Sources(self.contents.readings.only([])), self.settings)  # which refuses too early a cut
        return self.contents.readings.between(None, self.until)

    @cached_property
    def inputs(self) -> list[str]:
        """The tags that a fit reads, before it looks for leaks and copies."""
        settings, known = self.settings, self.known
        if settings.flowsheet:
            return list(settings.flowsheet.mentions)
        needed = {*settings.condition_tags, *settings.analyzer.values()}
        needed.update(name for formula in settings.formulas for name in formula.tags)
        return [
            tag.name
            for tag, column in zip(known.tags, known.values.T, strict=True)
            if tag.name not in settings.target
            and (tag.name in needed or not (settings.leaves_out(tag.name) or why_unusable(tag, column)))
        ]

    @cached_property
    def period(self) -> int | None:
        """The period at which the readings are gathered into steps, or None if each row is a step."""
        whole = self.contents.readings
        if self.settings.period or whole.period:
            return self.settings.period.value if self.settings.period else whole.period
        if any(self.contents.counts[name] > _NEARLY_FULL * len(whole) for name in self.inputs):
            return None
        return natural_period(self._unskipped(self.known, self.inputs))

    @cached_property
    def steps(self) -> Times:
        """The times of all steps, those of the final period included."""
        return self._gathered(self.contents.readings.names[0]).times if self.period else self.contents.readings.times

    @cached_property
    def training_steps(self) -> Times:
        """The times of the steps before the final period."""
        steps = self.steps[: self.steps.searchsorted(self.known.times[-1], "right")]
        if len(steps) < 2:
            raise InputError(f"{self.known.source}: that period leaves {len(steps)} step(s). Give a shorter --period.")
        return steps

    @cached_property
    def batch_steps(self) -> Readings | None:
        """The coded column of batches at each of `steps`, if the process runs in batches."""
        if not (column := self.settings.batch):
            return None
        if self.settings.batch_when:
            RunConditions.of(self.settings.batch_when, self.known.tags)  # which refuses a tag that is not there
            own = [self._gathered(name) for name in dict.fromkeys(self.settings.condition_tags)]
            steps = replace(
                own[0], values=np.hstack([one.values for one in own]), tags=tuple(one.tags[0] for one in own)
            )
            return with_counted_batches(steps, self.settings).only([column])
        with_coded_batches(self.known.between(None, LONG_AGO), column)  # which refuses a column that is not there
        return with_coded_batches(self._gathered(column), column)

    @cached_property
    def conditions_hold(self) -> Flags:
        """Flag each of `steps` at which all of `keep_when` holds."""
        settings, sheet = self.settings, self.settings.flowsheet
        if not settings.keep_when:
            return np.ones(len(self.steps), bool)
        names = sheet.inputs if sheet else set(self.known.names) - set(settings.target)
        RunConditions.of(settings.keep_when, [tag for tag in self.known.tags if tag.name in names])
        columns = [self._gathered(name) for name in dict.fromkeys(settings.condition_tags)]
        # A fit knows only the levels that it has seen.
        RunConditions.of(
            settings.keep_when, [one.between(None, self.until).with_levels_seen().tags[0] for one in columns]
        )
        conditions = RunConditions.of(settings.keep_when, [one.tags[0] for one in columns])
        holds: Flags = conditions.push(np.hstack([one.values for one in columns])).all(axis=1)
        return holds

    @cached_property
    def unskipped(self) -> Flags:
        """Flag each of `training_steps` that lies in no skipped period."""
        return outside(skipped_periods(self.settings.skip, None), self.training_steps, self.known.zone)

    @cached_property
    def kept(self) -> Flags:
        """Flag each of `training_steps` that a fit uses."""
        return self.unskipped & self.conditions_hold[: len(self.training_steps)]

    @cached_property
    def sampling(self) -> Sampling:
        """The period and the gap of the steps that a fit uses."""
        return Sampling.of(self.training_steps[self.kept] if self.kept.sum() > 1 else self.training_steps)

    def on_record(self, times: Times) -> Flags:
        """Flag the times at which a fit has the process on record."""
        steps = self.training_steps[self.kept]
        return covered(times, steps, self.sampling) if len(steps) else np.zeros(len(times), bool)

    def judged(self, target: str) -> JudgedResults:
        """Give a target's results, each with the reason that a fit has for leaving it out."""
        settings, zone, now = self.settings, self.known.zone, int(self.known.times[-1])
        key = (
            "results",
            settings.one_target(target, "look at"),
            self.period,
            settings.model_dump_json(include=_OF_RESULTS),
        )
        sampled, values, is_known, is_filled = self.recent.get(key, lambda: self._book(target))
        step = self.training_steps.searchsorted(sampled, "right") - 1
        at_a_step, end = (step >= 0) & (sampled <= now), self.contents.readings.times[-1]
        is_skipped = ~outside(skipped_periods(settings.skip, None), sampled, zone)
        reasons = {
            WhyLeftOut.FINAL_PERIOD: ~is_known & (sampled <= end) & (now < end),
            WhyLeftOut.REJECTED: ~outside(skipped_periods(settings.skip, target), sampled, zone),
            WhyLeftOut.INTERPOLATED: is_filled,
            WhyLeftOut.SKIPPED_PERIOD: is_skipped | (at_a_step & ~self.unskipped[step]),
            WhyLeftOut.RUN_CONDITION: at_a_step & ~self.conditions_hold[step],
            WhyLeftOut.NO_READINGS: ~(is_known & self.on_record(sampled)),
        }
        return JudgedResults(sampled, values, np.select(list(reasons.values()), list(reasons)))

    def values_of(self, tag: str) -> Floats:
        """Give a measured or derived tag at each of `training_steps`, with NaN wherever a fit does not use it."""
        steps, skip = self.training_steps, self.settings.skip

        def measured(name: str) -> Floats:
            used = self.kept & outside(skipped_periods(skip, name), steps, self.known.zone)
            own = np.where(used, self._gathered(name).values[: len(steps), 0], np.nan)
            return np.where(used, held_between_readings(steps, own), np.nan)

        return np.where(self.kept, derive(tag, self.settings.derived, self.known, steps, measured), np.nan)

    def _book(self, target: str) -> tuple[Times, Floats, Flags, Flags]:
        """Give a target's sample times and values, and flag those known in training and those interpolated."""
        settings, (events, known) = self.settings, self._events(target)
        book, standing = events.standing_at(LATEST.value).in_sample_order(), known.standing_at(self.known.times[-1])
        values, is_known = book.values.copy(), np.isin(book.sampled, standing.sampled)
        values[is_known] = standing[np.isin(standing.sampled, book.sampled)].in_sample_order().values
        filled = book.sampled[:0]
        if not settings.flowsheet and target not in (*settings.grades, *settings.not_interpolated):
            seen = known.standing_at(LATEST.value).in_sample_order()
            filled = seen.sampled[interpolated_stretches(seen.sampled, seen.values)]
        return book.sampled, values, is_known, np.isin(book.sampled, filled)

    def _events(self, target: str) -> tuple[LabResults, ...]:
        """Give all of a target's results, and those known in training. A duty's are its readings at the steps."""
        if not self.settings.flowsheet:
            return results_of(self.contents, target, self.settings, self.until)
        own = self._gathered(target, skipping=False)
        times, values = present(own.times, own.values[:, 0])
        return (LabResults(times, times, values.astype(float)),) * 2

    def _unskipped(self, readings: Readings, names: list[str]) -> Readings:
        """Select some tags, without the readings that `skip` names. A category keeps all its levels."""
        chosen = readings.only(names)
        skip = [entry for entry in self.settings.skip if split_skip(entry)[0] in names]
        blanked, _ = without_skipped_readings(chosen, self.settings.model_copy(update={"skip": skip}))
        return replace(chosen, values=blanked.as_tags(chosen.tags))

    def _gathered(self, name: str, *, skipping: bool = True) -> Readings:
        """Give one tag's readings at each step."""
        whole, period = self.contents.readings, self.period

        def gather() -> Readings:
            own = self._unskipped(whole, [name]) if skipping else whole.only([name])
            return Resampler.gathered(period, own) if period else own

        skipped = skipped_periods(self.settings.skip, name) if skipping else []
        return self.recent.get(("steps", name, period, name in self.targets, *skipped), gather)
