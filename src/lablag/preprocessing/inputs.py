"""The process's side of the engine: readings in, and scaled channels with their faults out."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times, has_any, held, varies
from lablag._utils.errors import InputError
from lablag.options.settings import Settings
from lablag.preprocessing.batches.first_readings import UNSEEN_START
from lablag.preprocessing.batches.starts import BatchLayout, BatchStarts, refused_readings
from lablag.preprocessing.channels import Channels
from lablag.preprocessing.checks import CheckedReadings, InputChecks
from lablag.preprocessing.faults import Fault, FaultCounts, count_faults, has_failed
from lablag.preprocessing.monitoring.hindsight import restore_true_moves
from lablag.preprocessing.monitoring.monitor import InstrumentMonitor, Repair
from lablag.preprocessing.prepared import PreparedSteps, SoundSteps
from lablag.preprocessing.shutdowns import running
from lablag.preprocessing.spectrum import preprocessed
from lablag.storage.stored import STATE, Stored
from lablag.timeline.batches import BatchClock, BatchSteps, RunningTotal, constant_in_batches
from lablag.timeline.clock import format_time
from lablag.timeline.formulas import Formula, FormulaMemory
from lablag.timeline.readings import UNKNOWN_LEVEL, Readings, Tag
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling
from lablag.timeline.windows import History
lazy from lablag.preprocessing.compiled.states import follow_states

WARM_UP_STEPS, LONGEST_HOLD_STEPS = 8, 12
_FILLED_AT_ONCE = 4096  # steps
_NO_BATCHES = np.empty(0, bool), np.empty(0, bool)


@dataclass
class InputPipeline(Stored, type_id="input-pipeline", version=3):
    """Validates readings, adds the derived tags, scales them, and imputes those that have failed."""

    measured: tuple[Tag, ...]
    formulas: tuple[Formula, ...]
    sampling: Sampling
    checks: list[InputChecks]  # of the measured tags, and then of the derived ones if there are any
    channels: Channels
    last_step: int = field(metadata=STATE)  # at which most tags worked
    warm_at: int = field(metadata=STATE)  # when the steps after the latest gap stop being uncertain
    faults: Ints = field(metadata=STATE)  # of each tag at the last step
    since: Times = field(metadata=STATE)  # when each came into that state
    monitor: InstrumentMonitor | None = None  # a compact sensor has none, nor has one from before there was one
    analyzers: tuple[int, ...] = ()  # their places among the measured tags
    spectrum: Ints | None = None  # its columns among the measured tags
    spectrum_steps: tuple[str, ...] = ()
    # For each tag, the code of the new level that it is at, or 0. None where no lab could teach a new level's effect.
    new_levels: Ints | None = field(default=None, metadata=STATE)
    formula_memory: FormulaMemory = field(default_factory=dict, metadata=STATE)
    batches: BatchClock | None = None
    batch_starts: BatchStarts | None = None

    @cached_property
    def tags(self) -> tuple[Tag, ...]:
        """The measured tags, and then the derived ones."""
        return (*self.measured, *(Tag(formula.name, description=formula.text) for formula in self.formulas))

    @classmethod
    def learn(
        cls,
        steps: Readings,
        sampling: Sampling,
        settings: Settings,
        sampled: Times,
        results: Sequence[LabResults] = (),
        *,
        stepped: bool = False,
    ) -> tuple[Self, History, Ints]:
        """Learn a pipeline from `steps`, and give it with their history and their faults (steps, tags).

        Limits and scales are learned outside shutdowns, which the lab's sample times tell from a low rate of work.
        The `results` of each target tell true moves from faults. `stepped` is as for `InputChecks.learn`.
        """
        clock, batches, as_sent = None, None, steps
        if settings.batch:  # a batch's own start and end look like a shutdown
            clock = BatchClock.of(steps, settings.batch, sampling.period)
            batches, values = clock.push(steps.times, steps.values)
            steps, stepped = replace(steps, values=values), True
        normal = running(steps, sampled) if batches is None else batches.is_running
        wavelengths, analyzers = (
            _begun(steps, names, normal) for names in (steps.spectrum, settings.analyzer.values())
        )
        if settings.spectrum_preprocessing and wavelengths:
            places = np.flatnonzero(np.isin(steps.names, wavelengths))
            steps = replace(steps, values=preprocessed(steps.values, places, settings.spectrum_preprocessing))
        columns = dict(zip(steps.names, steps.rows(normal).values.T, strict=True))
        formulas = [
            formula for formula in settings.formulas if not any(np.isnan(columns[name]).all() for name in formula.tags)
        ]
        needed = {name for formula in formulas for name in formula.tags} | {*settings.condition_tags, *wavelengths}
        needed.update(analyzers, filter(None, [settings.batch_column]))
        steps = steps.only([name for name, column in columns.items() if varies(column) or name in needed])
        if not steps.tags:
            raise InputError(
                f"{steps.source}: no tag varies before {format_time(steps.times[-1], steps.zone)}, so there is nothing "
                "to learn from. Export tags that move, or start the files later."
            )

        checks = [InputChecks.learn(steps.rows(normal), sampling, settings, stepped=stepped)]
        if batches:  # an initial condition stands still, and then jumps
            initial = constant_in_batches(steps, batches)
            checks[0].limits = checks[0].limits.lifted(initial, in_range=True)
        checked = checks[0].push(steps.times, steps.values, batches.is_first if batches else None)
        # An analyzer's own faults must not spread, so it is neither a witness nor a stand-in for another tag.
        apart, monitor, repairs = np.isin(steps.names, analyzers), None, list[Repair]()
        # A controller cannot hold the monitor, and the tags of a batch do not keep to one relation.
        if not (settings.is_compact or settings.batch):
            monitor, repairs = InstrumentMonitor.watching(
                steps, checked, checks[0].limits, normal, stepped=stepped, apart=apart
            )
        formulas = [
            formula for formula in formulas if varies(_derive([formula], steps.tags, checked, steps.times)[normal, 0])
        ]
        if clock:
            clock.read_from(steps, settings.batch_column, settings.batch_when)
            formulas += _running_totals(steps.only(np.array(steps.names)[~initial].tolist()), settings)
        tags = (*steps.tags, *(Tag(formula.name) for formula in formulas))
        memory: FormulaMemory = {}
        if formulas:
            values = _derive(formulas, steps.tags, checked, steps.times, memory, sampling.gap, batches)
            derived = replace(steps, values=values, tags=tags[len(steps.tags) :])
            checks.append(InputChecks.learn(derived.rows(normal), sampling, settings, stepped=stepped))
            checks[1].limits = checks[1].limits.lifted(np.array([isinstance(one, RunningTotal) for one in formulas]))
            checked = checked.beside(checks[1].push(steps.times, derived.values))
        channels = Channels.learn(
            tags, checked, normal, sampling.period, np.flatnonzero(apart), holds=settings.is_compact
        )
        start = int(steps.times[0])
        health = np.zeros(len(tags), np.int8), np.full(len(tags), start)
        inputs = cls(steps.tags, tuple(formulas), sampling, checks, channels, start, start, *health, monitor)
        inputs.analyzers, inputs.formula_memory, inputs.batches = tuple(np.flatnonzero(apart).tolist()), memory, clock
        if wavelengths:
            inputs.spectrum = np.flatnonzero(np.isin(steps.names, wavelengths))
            inputs.spectrum_steps = tuple(settings.spectrum_preprocessing)
        if results and monitor and any(tag.levels for tag in steps.tags):
            inputs.new_levels = np.zeros(len(steps.tags), np.int64)
        values, working = np.empty((len(steps), len(channels)), np.float32), np.empty(len(steps), bool)
        for rows in (slice(start, start + _FILLED_AT_ONCE) for start in range(0, len(steps), _FILLED_AT_ONCE)):
            own = batches and BatchSteps._make(column[rows] for column in batches)
            working[rows] = inputs._follow_states(steps.times[rows].copy(), checked[rows], own)[1]
            values[rows] = channels.impute(checked[rows])[0]
        faults = checked.faults
        if batches:
            inputs.batch_starts = BatchStarts.learn(inputs.batch_layout, values, batches, working, sampling.gap)
            sent = as_sent.only(steps.names).values
            inputs.batch_starts.push(inputs.batch_layout, steps.times, sent, checked, values, batches, working)
        del checked  # it is several times the size of the history
        inputs.mend_all(values, repairs)
        history = History.of(sampling, steps.times, values, working)
        if batches:
            history.begin_batches(steps.times[batches.is_first])
            refused = (faults == Fault.OUT_OF_RANGE).any(axis=1)
            scaled = refused_readings(inputs.batch_layout, steps.values[refused], faults[refused])
            history.keep_refused(steps.times[refused], scaled)
        if results and monitor and (as_read := inputs._as_read_in_training(steps, faults)):
            monitor.allow_moves(channels.tag[restore_true_moves(history, as_read, results)])
        return inputs, history, faults

    @cached_property
    def batch_layout(self) -> BatchLayout:
        """What the starts of its batches are followed with."""
        assert self.batches is not None
        derived = enumerate(self.formulas, len(self.measured))
        totals = {place: one for place, one in derived if isinstance(one, RunningTotal)}
        return BatchLayout(self.batches, self.measured, totals, self.channels)

    def restarted(self, time: int, settings: Settings, zone: str | None) -> Self:
        """Give a copy that has seen no reading, to go through the training period again from `time`."""
        names, count = [tag.name for tag in self.tags], len(self.measured)
        checks = [
            InputChecks.start(one.limits, one.gap, one.valid).skipping(own, settings, zone)
            for one, own in zip(self.checks, (names[:count], names[count:]), strict=False)
        ]
        if monitor := copy.deepcopy(self.monitor):
            for place in range(count):
                monitor.forget(place)
        return replace(
            self,
            checks=checks,
            monitor=monitor,
            last_step=time,
            warm_at=time,
            faults=np.zeros_like(self.faults),
            since=np.full_like(self.since, time),
            new_levels=None if self.new_levels is None else np.zeros_like(self.new_levels),
            formula_memory={},
            batches=self.batches and self.batches.restarted(),
            batch_starts=self.batch_starts and self.batch_starts.restarted(),
        )

    def _as_read_in_training(self, steps: Readings, faults: Ints) -> dict[int, Floats]:
        """Give the scaled readings of each channel that the monitor may have overridden in a record, by channel."""
        is_overridden = ((faults >= Fault.STUCK) & (faults <= Fault.OUTSIDE_THE_TRAINING_REGION)).any(axis=0)
        if not is_overridden.any():
            return {}
        is_overridden[len(self.measured) :] = True
        read = {tag.name for tag in compress(self.tags, is_overridden)}.union(*(one.tags for one in self.formulas))
        columns = {}
        for place, name in enumerate(steps.names):
            if name in read:
                has_own_fault = (faults[:, place] > 0) & (faults[:, place] < Fault.STUCK)
                columns[name] = np.where(has_own_fault, np.nan, held(steps.values[:, place]))
        columns |= {
            formula.name: formula.evaluate(columns, steps.times, gap=self.sampling.gap) for formula in self.formulas
        }
        return {
            channel: self.channels.scaled_channel(columns[self.tags[tag].name], channel)
            for channel, tag in enumerate(self.channels.tag.tolist())
            if is_overridden[tag]
        }

    def push(self, times: Times, readings: Floats) -> tuple[PreparedSteps, list[Repair]]:
        """Check, derive, scale and impute the next `readings` (times, measured), and list the faults found late."""
        as_sent, times, channels, blank = readings, times.copy(), self.channels, self._blank(len(times))
        batches, readings = self.batches.push(times, readings) if self.batches else (None, readings)
        readings, new_levels = self._without_new_levels(self.preprocessed(readings))
        checked = self.checks[0].push(times, readings, batches.is_first if batches else None)
        departures = np.zeros((len(times), len(self.tags)))
        unchecked = CheckedReadings(checked.last_good.copy(), checked.age, checked.faults.copy())
        repairs = self.monitor.push(readings, checked, departures) if self.monitor else []
        if self.formulas:
            memory = self.formula_memory
            derived = _derive(self.formulas, self.measured, checked, times, memory, self.sampling.gap, batches)
            checked = checked.beside(self.checks[1].push(times, derived))
        doubts: tuple[Floats, Floats, Floats, Floats]
        may_override = (has_faults := has_any(checked.faults)) and self._may_differ(unchecked, checked)
        if not has_faults:
            values, doubts = channels.scaled(checked.last_good), (blank.zeros, blank.zeros, blank.nan, blank.zeros)
        else:
            values, variance, lasting = channels.impute(checked)
            as_read = self._as_read(unchecked, checked) if may_override else blank.nan
            doubts = variance, lasting, as_read, departures.take(channels.tag, 1) / channels.scale
        if new_levels is not None:
            is_new = np.zeros(checked.faults.shape, bool)
            is_new[:, : len(self.measured)] = new_levels != 0
            is_new &= checked.faults == 0
            values = np.where(is_new[:, channels.tag], channels.mean, values)
            checked.faults[is_new], new_levels = Fault.NEW_LEVEL, new_levels * is_new[:, : len(self.measured)]
        since, working, warming_up = self._follow_states(times, checked, batches)
        too_long = self._held_too_long(checked) if channels.holds else blank.unflagged
        in_batch = blank.never, blank.never, blank.never, blank.no_columns
        if batches:
            assert self.batch_starts is not None
            verdicts = self.batch_starts.push(self.batch_layout, times, as_sent, checked, values, batches, working)
            is_unseen = (verdicts == UNSEEN_START) & batches.is_running
            refused = refused_readings(self.batch_layout, readings, checked.faults)
            in_batch = batches.is_first, ~batches.is_running, is_unseen, refused
        codes: Ints = blank.codes if new_levels is None else new_levels
        health = checked.faults, since, working, warming_up, codes, too_long
        parts: tuple[Any, ...] = times, values, *doubts, *health, *in_batch, channels.tag, may_override
        return PreparedSteps(*parts), repairs

    def _blank(self, count: int) -> SoundSteps:
        """Give the arrays of `count` steps at which nothing is amiss. Live steps share theirs."""
        return self._one_blank if count == 1 else SoundSteps.of(count, len(self.measured), len(self.channels))

    @cached_property
    def _one_blank(self) -> SoundSteps:
        return SoundSteps.of(1, len(self.measured), len(self.channels))

    def _follow_states(
        self, times: Times, checked: CheckedReadings, batches: BatchSteps | None
    ) -> tuple[Times, Flags, Flags]:
        """Give since when each tag has had its state, the steps at which most work, and those that follow a gap."""
        found = np.empty(checked.faults.shape, np.int64), np.empty(len(times), bool), np.empty(len(times), bool)
        timing = self.last_step, self.warm_at, self.sampling.gap, WARM_UP_STEPS * self.sampling.period
        self.faults, self.since = self.faults.copy(), self.since.copy()  # others may hold the old ones
        state, in_batch = (self.faults, self.since, *timing), batches[:2] if batches else _NO_BATCHES
        self.last_step, self.warm_at = follow_states(
            times, checked.last_good, checked.faults, self._counted, in_batch, state, found
        )
        return found

    @cached_property
    def _counted(self) -> Flags:
        """The tags that tell whether the inputs work. In a batch, its name and its totals vouch for nothing."""
        places = np.arange(len(self.tags))
        return (places < len(self.measured)) & (places != self.batches.column) if self.batches else places >= 0

    def _held_too_long(self, checked: CheckedReadings) -> Flags:
        """Flag the channels (steps, channels) that have been held at their last good reading for too many steps."""
        stale_after = np.concatenate([one.limits.stale_after for one in self.checks])
        is_old = checked.age > np.where(checked.faults == Fault.STALE, stale_after, 0) + self.longest_hold
        return is_old[:, self.channels.tag]

    @property
    def longest_hold(self) -> int:
        """How long a compact sensor may hold a failed tag that it leans on, before its status is bad."""
        return LONGEST_HOLD_STEPS * self.sampling.period

    def preprocessed(self, readings: Floats) -> Floats:
        """Give readings (times, measured) with any spectrum as the checks and the models see it."""
        return readings if self.spectrum is None else preprocessed(readings, self.spectrum, self.spectrum_steps)

    def _without_new_levels(self, readings: Floats) -> tuple[Floats, Ints | None]:
        """Give readings in which the first level stands for each new one, and any new level that each tag is at."""
        if self.new_levels is None:
            return readings, None
        is_new = readings < self._lowest_code
        if not (has_any(is_new) or has_any(self.new_levels)):
            return readings, None
        codes = np.vstack([self.new_levels, np.where(is_new, -readings, 0).astype(np.int64)])
        latest = np.maximum.accumulate(~np.isnan(readings) * np.arange(1, len(codes))[:, None])
        codes = np.take_along_axis(codes, latest, axis=0)  # a level holds until the next reading
        self.new_levels = codes[-1].copy()
        return np.where(is_new, 0, readings), codes

    @cached_property
    def _lowest_code(self) -> Floats:
        """For each measured tag, the reading below which it is at a new level."""
        return np.array([UNKNOWN_LEVEL if tag.levels else -np.inf for tag in self.measured])

    def mended(self, values: Floats, repair: Repair) -> tuple[slice, Flags, Floats]:
        """For a fault found just after the steps `values`, give its rows, its channels and their stand-ins."""
        rows, own = slice(max(len(values) - repair.steps, 0), None), self.channels.tag == repair.tag
        return rows, own, self.channels.implied(values[rows], own)[0]

    def mend_all(self, values: Floats, repairs: Iterable[Repair]) -> None:
        """Mend a block of steps in place, for the faults that were found late in it."""
        for repair in repairs:
            rows, own, mended = self.mended(values[: repair.row], repair)
            values[: repair.row][rows, own] = mended

    def _may_differ(self, unchecked: CheckedReadings, checked: CheckedReadings) -> bool:
        """Tell whether the monitor may have replaced a reading. Most of its findings are only remarks."""
        if self.formulas:
            return bool(checked.faults.max() >= Fault.STUCK)
        is_corrected = checked.last_good.tobytes() != unchecked.last_good.tobytes()
        return is_corrected or Fault.INCONSISTENT in checked.faults.tobytes()

    def _as_read(self, unchecked: CheckedReadings, checked: CheckedReadings) -> Floats:
        """Give the scaled channels as they would be without the monitor, where that differs, and NaN elsewhere."""
        read, used = (np.where(has_failed(one.faults), np.nan, one.last_good) for one in (unchecked, checked))
        if self.formulas:
            # A lag or a filter remembers only the readings as they were used.
            is_dynamic, derived = [one.is_dynamic for one in self.formulas], used[:, len(self.measured) :]
            read = np.hstack([read, np.where(is_dynamic, derived, _derive(self.formulas, self.measured, unchecked))])
        # A stuck reading fits the first results well, since it was right a moment ago. It is taken back once it moves.
        return self.channels.scaled(np.where((read != used) & (checked.faults != Fault.STUCK), read, np.nan))

    def count_faults(self, faults: Ints) -> FaultCounts:
        """Count each tag's steps with each kind of fault."""
        return count_faults(faults, [tag.name for tag in self.tags])


def _begun(steps: Readings, names: Iterable[str], rows: Flags) -> list[str]:
    """Keep the names of those tags that have a reading in these rows. In an early fold, some may have none."""
    return [name for name in names if not np.isnan(steps.only([name]).values[rows]).all()]


def _derive(
    formulas: Sequence[Formula],
    measured: Sequence[Tag],
    checked: CheckedReadings,
    times: Times | None = None,
    memory: FormulaMemory | None = None,
    gap: int = 2**62,
    batches: BatchSteps | None = None,
) -> Floats:
    """Compute the derived tags. Each is missing while a tag that it reads has failed, but a total counts on."""
    working = np.where(has_failed(checked.faults), np.nan, checked.last_good)
    names, totals = [tag.name for tag in measured], batches and (batches.is_first, batches.elapsed)
    columns, last_good = (dict(zip(names, values.T, strict=False)) for values in (working, checked.last_good))
    return np.column_stack(
        [
            one.evaluate(last_good if isinstance(one, RunningTotal) else columns, times, memory, gap, totals)
            for one in formulas
        ]
    )


def _running_totals(steps: Readings, settings: Settings) -> list[RunningTotal]:
    """List the batch's age, and the total of each number that the models see."""
    apart = {*steps.spectrum, *settings.signs, *settings.gains}
    names = [tag.name for tag in steps.tags if not (tag.levels or tag.name in apart or settings.leaves_out(tag.name))]
    return [total for total in map(RunningTotal.of, [None, *names]) if total.name not in steps.names]
