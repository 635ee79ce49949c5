"""The engine itself. The backtest, `predict` and the live service all run this one object."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.engine.blend import Blend
from lablag.engine.estimates import Estimates, publish
from lablag.engine.estimator import NEVER, TargetEstimator
from lablag.engine.forecasting.forecaster import Forecast, TargetForecaster
from lablag.engine.fusion.analyzer import Analyzer
from lablag.engine.fusion.refinement import Fusion, catch_up
from lablag.engine.status import Reason, reasons_in_words
from lablag.engine.target import Target
from lablag.engine.trials import OverrideTrials
from lablag.engine.trust.usual_width import DeviationsByAge
from lablag.preprocessing.batches.starts import Resumption
from lablag.preprocessing.channels import rows_by_pattern
from lablag.preprocessing.inputs import InputPipeline
from lablag.preprocessing.monitoring.monitor import Repair
from lablag.preprocessing.prepared import PreparedSteps
from lablag.storage.stored import STATE, Stored
from lablag.timeline.conditions import RunConditions
from lablag.timeline.readings import Tag
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Resampler
from lablag.timeline.windows import History

HORIZON_STEPS = 20_000  # how far back a result can still be corrected
_BLOCK_CELLS = 50_000  # steps x channels at a time, which bounds the memory that windows take
_FORGET_EVERY = 64  # steps


@dataclass
class Engine(Stored, type_id="engine", version=3):
    """Turns readings and lab results into estimates, with one input pipeline and one estimator for each target."""

    inputs: InputPipeline
    history: History = field(metadata=STATE)
    estimators: list[TargetEstimator]
    clock: int = field(metadata=STATE)  # everything up to here has been seen
    resampler: Resampler | None = None
    conditions: RunConditions | None = None
    trials: OverrideTrials = field(default_factory=lambda: OverrideTrials.start(0), metadata=STATE)
    fusions: list[Fusion] = field(default_factory=list)  # for each target that has sisters or an analyzer
    forecasters: list[TargetForecaster] = field(default_factory=list)  # one for each target, if it gives forecasts
    by_age: list[DeviationsByAge] = field(default_factory=list, metadata=STATE)  # for each target of a batch sensor
    _spelt: tuple[object, str] = field(default=(None, ""), init=False, repr=False, compare=False)  # the last reasons

    def __post_init__(self) -> None:
        if not len(self.trials.began):
            self.trials = OverrideTrials.start(self.history.channels)

    @property
    def tags(self) -> tuple[Tag, ...]:
        """The measured tags, in the order in which `advance` takes their readings."""
        return self.inputs.measured

    @property
    def targets(self) -> dict[str, Target]:
        """The targets by name."""
        return {estimator.target.name: estimator.target for estimator in self.estimators}

    @property
    def analyzers(self) -> dict[int, Analyzer]:
        """The analyzers, by the place of their target."""
        return {fusion.place: fusion.analyzer for fusion in self.fusions if fusion.analyzer}

    @property
    def period(self) -> int:
        """The usual time between steps, in nanoseconds."""
        return self.resampler.period if self.resampler else self.history.sampling.period

    @property
    def gap(self) -> int:
        """The longest pause between steps that is no gap in the record, in nanoseconds."""
        return self.history.sampling.gap

    @property
    def reach(self) -> int:
        """How many periods the longest window reaches back."""
        return max([one.reach for one in self.estimators] + [one.lag_spec.reach for one in self.forecasters])

    @property
    def ahead(self) -> int:
        """How long after each step its forecast is for, in nanoseconds, or 0 if it has none for a fixed time."""
        return self.forecasters[0].ahead if self.forecasters else 0

    @property
    def last_step(self) -> int:
        """The time of the newest step."""
        return int(self.history.times[-1])

    def estimator(self, target: str) -> TargetEstimator:
        """Find the estimator of one target."""
        return next(one for one in self.estimators if one.target.name == target)

    def accept(self, target: str, events: LabResults) -> None:
        """Take lab results, corrections and withdrawals. Each waits until its report time."""
        if len(events):
            self.estimator(target).inbox.accept(events, self.clock)

    def pending(self, target: str) -> LabResults:
        """Give the lab events that are still waiting for their report time."""
        return self.estimator(target).inbox.pending

    def covers(self, sampled: Times) -> Flags:
        """Tell which samples were taken while the process was on record, and most of its tags were working."""
        return self.history.covers(sampled)

    def advance(
        self, times: Times, readings: Floats, results: Sequence[LabResults] = (), until: int | None = None
    ) -> list[Estimates]:
        """Take a block of events of any size, and give each target's estimates for the steps that it completes.

        `times` rise from after `clock`, and `readings` is (times, tags). `results`, if given, has one entry for each
        target. `until` is a clock tick: nothing else has arrived by then.
        """
        if len(times) and times.item(0) <= self.clock:
            raise ValueError("Readings must be stamped after the engine's clock.")
        now = max(self.clock, times.item(-1) if len(times) else self.clock, self.clock if until is None else until)
        for estimator in self.estimators:
            for relearner in estimator.relearners:
                relearner.work_in_background()
        if self.resampler:
            times, readings = self.resampler.push(times, readings, now)
        runs: list[list[Estimates]] = [[] for _ in self.estimators]
        if self.conditions and not (kept := (holds := self.conditions.push(readings)).all(axis=1)).all():
            runs = [[blank] for blank in self.blank(times[~kept], Reason.CONDITION_NOT_MET)]
            for [blank] in runs:
                blank.failed_condition[:] = holds[~kept].argmin(axis=1)
            times, readings = times[kept], readings[kept]
        for estimator, events in zip(self.estimators, results, strict=False):
            self.accept(estimator.target.name, events)
        inputs, batch_starts = self.inputs, self.inputs.batch_starts
        cuts = [*range(0, len(times), max(256, _BLOCK_CELLS // self.history.channels)), len(times)]
        if batch_starts:
            cuts = sorted({*cuts, *batch_starts.comebacks(inputs.batch_layout, readings)})
        for start, stop in pairwise(cuts):
            if batch_starts and (
                mended := batch_starts.resume(inputs.batch_layout, readings[start], inputs.formula_memory)
            ):
                self._resume(mended)
            steps, repairs = inputs.push(times[start:stop], readings[start:stop])
            self._work_through(steps, repairs, runs)
            if (self.history.steps.dropped + len(self.history)) % _FORGET_EVERY < len(steps.times):
                self.forget()
        if now > self.clock:
            self.clock = now
            for estimator in self.estimators:
                estimator.catch_up(self.history, now)
            self._forget_results(self._learn_across())
        return [Estimates.joined(parts) for parts in runs] if runs[0] else self.blank(times, Reason(0))

    def _work_through(self, steps: PreparedSteps, repairs: list[Repair], runs: list[list[Estimates]]) -> None:
        """Estimate a block of steps, in runs that end wherever an input's past or its treatment may change."""
        trials, history, count, start = self.trials, self.history, len(steps.times), 0
        if count == 1 and not (steps.may_override or repairs) and trials.is_idle:  # there is nothing to cut or to try
            trials.pass_steps(count)
            self._take(steps, runs)
            return
        onsets = trials.onsets(~np.isnan(steps.as_read))
        cuts = sorted({*np.flatnonzero(onsets.any(axis=1)).tolist(), *(one.row for one in repairs), count})
        while start < count:
            if start in cuts:
                trials.open(onsets[start], int(steps.times[start]), self.estimators)
                for repair in (one for one in repairs if one.row == start):
                    self._mend(repair)
            stop = cuts[bisect(cuts, start)]
            if not trials.is_idle:  # each result may decide a trial, from the step after it on
                stop = min(stop, int(steps.times.searchsorted(self._next_result(), "left").clip(start)) + 1)
            period = int(steps.times[start]), int(steps.times[stop - 1])
            stop = min(stop, int(steps.times.searchsorted(min(one.next_revision(*period) for one in self.estimators))))
            part = trials.applied(steps if stop - start == count else steps[start:stop])
            trials.keep(part.times, part.as_read)
            self._take(part, runs)
            start = stop
            trials.decide(history, self.estimators)

    def _take(self, steps: PreparedSteps, runs: list[list[Estimates]]) -> None:
        """Add steps to the history, and their estimates to each target's `runs`."""
        rows = self.history.append(steps.times, steps.values, steps.working)
        if self.inputs.batches:
            self.history.keep_refused(steps.times, steps.refused)
            if steps.begins_batch.any():
                self.history.begin_batches(steps.times[steps.begins_batch])
        self.clock = steps.times.item(-1)
        for parts, estimates in zip(runs, self._estimate(steps, np.arange(rows.start, rows.stop)), strict=True):
            parts.append(estimates)

    def _estimate(self, steps: PreparedSteps, places: Ints) -> list[Estimates]:
        """Estimate the newest steps: by each target's models, and then with its sister results and its analyzer."""
        estimators, history = self.estimators, self.history
        blends = [estimator.advance(history, steps, places, self.clock) for estimator in estimators]
        for place, analyzer in self.analyzers.items() if self.fusions else ():
            analyzer.advance(history, steps, blends[place], estimators[place].feedback.reported[blends[place].states])
        changed = self._learn_across()
        estimates = []
        for place, estimator in enumerate(estimators):
            blend = self._refined(place, steps.times, blends[place])
            estimator.record_given(steps.times, blend.estimate)
            by_age = self.by_age[place] if self.by_age else None
            estimates.append(publish(estimator, history, steps, places, blend, self._forecast(place, blend), by_age))
        self._forget_results(changed)
        return estimates

    def _refined(self, place: int, times: Times, blend: Blend) -> Blend:
        """Refine one target's blend by any sister results and analyzer that it has."""
        for fusion in self.fusions:
            if fusion.place == place:
                blend = fusion.with_analyzer(self.estimators, times, fusion.with_sisters(self.estimators, times, blend))
        return blend

    def _forecast(self, place: int, blend: Blend) -> Forecast | None:
        """Forecast from one target's blend of the newest steps. A fold's baseline has no forecaster."""
        if place >= len(self.forecasters):
            return None
        return self.forecasters[place].forecast(self.estimators[place], self.history, blend.estimate, blend.states)

    def estimate_at(self, place: int, steps: Ints) -> Floats:
        """Give one target's estimate at some steps of the history, on the internal scale."""
        blend = self.estimators[place].blend_at(self.history, steps)
        return self._refined(place, self.history.times[steps], blend).estimate

    def warm_up(self) -> None:
        """Build the caches that the first step would have to wait for. No state changes."""
        for estimator in self.estimators:
            estimator.blend_at(self.history, np.array([len(self.history) - 1]))

    def release_memory(self) -> None:
        """Drop the caches that only a result needs, which then takes longer. No state changes."""
        for estimator in self.estimators:
            for member in estimator.members:
                member.release_memory()

    def _learn_across(self) -> list[TargetEstimator]:
        """Let sisters, analyzers and forecasters learn from new or changed results, and give their estimators."""
        if changed := [one for one in self.estimators if one.changed_since < NEVER]:
            since = min(one.changed_since for one in changed)
            catch_up(self.fusions, self.estimators)
            for place, forecaster in enumerate(self.forecasters):
                forecaster.catch_up(self.estimators[place], self.history, since, partial(self.estimate_at, place))
        return changed

    def _forget_results(self, estimators: list[TargetEstimator]) -> None:
        """Drop what no event can need. The forecast for a result was made a horizon before its sample."""
        for estimator in estimators:
            estimator.forget(self.history, self.clock - self.ahead)
        for forecaster, estimator in zip(self.forecasters, self.estimators, strict=False):
            forecaster.forget(estimator)

    def _next_result(self) -> int:
        """Give the report time of the first result since the newest step, or a time that never comes."""
        times = np.concatenate(
            [(*one.feedback.reported[-1:], *one.inbox.pending.reported[:1]) for one in self.estimators]
        )
        return int(times[times > self.last_step].min(initial=np.iinfo(np.int64).max))

    def _mend(self, repair: Repair) -> None:
        """Mend the newest steps for a fault that was found late, and learn again from the results sampled in them."""
        history = self.history
        rows, own, mended = self.inputs.mended(history.steps.values, repair)
        if not self.trials.is_overruled[own].any():
            self.trials.keep(history.times[rows], np.where(own, history.steps.values[rows], np.nan))
            history.rewrite(rows, own, mended)
            for estimator in self.estimators:
                estimator.reenter(history, int(history.times[rows.start]))

    def _resume(self, resumption: Resumption) -> None:
        """Mend the newest steps, whose batch name was wrong, and learn again from the results sampled in them."""
        history, since = self.history, int(resumption.times[0])
        history.replace_starts(since, resumption.starts)
        history.rewrite(slice(len(history) - len(resumption.times), None), resumption.channels, resumption.values)
        for estimator in self.estimators:
            for member in estimator.members:
                member.follow_batches(cast(Times, history.starts))
            estimator.reenter(history, since)
        for record in self.by_age:
            record.forget_since(since)
        for forecaster in self.forecasters:
            forecaster.forget_since(since)

    def blank(self, times: Times, reason: Reason) -> list[Estimates]:
        """Give, for each target, steps that are bad and have no estimate."""
        return [
            Estimates.blank(
                times, reason, len(self.inputs.tags), len(one.target.grades), looks_ahead=place < len(self.forecasters)
            )
            for place, one in enumerate(self.estimators)
        ]

    def reasons_in_words(self, run: Estimates) -> NDArray[Any]:
        """Spell out the reasons of each step. Steps that have the same reasons share one text."""
        words = np.zeros(len(run.times), object)
        words[:] = self._spell(run, 0) if len(words) == 1 else ""
        if len(words) > 1 and np.count_nonzero(run.reasons):
            codes = np.column_stack([run.reasons.astype(np.int32), run.failed_condition.astype(np.int32), run.faults])
            for rows in rows_by_pattern(codes):
                words[rows] = self._spell(run, rows[0])
        return words

    def _spell(self, run: Estimates, row: int) -> str:
        """Spell out one step's reasons, unless they are those that were spelt last."""
        codes = reasons, condition, _ = run.reasons.item(row), run.failed_condition.item(row), run.faults[row].tobytes()
        if codes != self._spelt[0]:
            names, failed = [tag.name for tag in self.inputs.tags], self.conditions.texts if self.conditions else [""]
            self._spelt = codes, reasons_in_words(Reason(reasons), run.faults[row], names, failed[condition])
        return self._spelt[1]

    def steady_estimates(self, readings: Floats) -> Floats:
        """Estimate each target, without feedback, for tags that have long stood at `readings` (rows, tags)."""
        channels, first = self.inputs.channels.scaled(readings), np.zeros(len(readings), int)
        windows = [np.repeat(channels[:, None], len(self.estimators[0].lag_specs[0].edges) - 1, axis=1)]
        return np.column_stack([estimator.unclipped(windows, first, first) for estimator in self.estimators])

    def skip_idle_periods(self, time: int) -> None:
        """Go straight to the period of `time` if that is beyond the horizon, with no step for each period between."""
        if (resampler := self.resampler) and time - resampler.next_step > HORIZON_STEPS * resampler.period:
            resampler.next_step = -(-time // resampler.period) * resampler.period
            resampler.times, resampler.values = resampler.times[:0], resampler.values[:0]

    def allow_repeats(self, columns: list[int]) -> None:
        """Never call these tags frozen if they were stored only on change, since their source will now repeat them."""
        checks = self.inputs.checks[0]
        checks.may_repeat[columns] |= checks.limits.stale_after[columns] > 0

    def confirm_shifts(self) -> bool:
        """Take an operator's word that the latest results are right. Tell whether any shift was waiting for it."""
        return sum(estimator.confirm_shift(self.clock) for estimator in self.estimators) > 0

    def limit_memory(self) -> None:
        """From now on, keep only what events within the horizon can need. During training, everything is kept."""
        if self.history.starts is not None:
            self.by_age = [
                DeviationsByAge.of(one.feedback, one.target.coverage, self.history, one.blend_at)
                for one in self.estimators
            ]
        for estimator in self.estimators:
            estimator.horizon_steps = HORIZON_STEPS
        self._forget_results(self.estimators)
        self.forget()

    def forget_steps_beyond_horizon(self) -> None:
        """Drop once the steps that a sensor in service would no longer keep, but keep every result."""
        self._forget_steps([replace(one, horizon_steps=HORIZON_STEPS) for one in self.estimators])

    def forget(self) -> None:
        """Drop the steps that no window can reach back to any more."""
        self.trials.close_stale(self.history)
        self._forget_steps(self.estimators)

    def _forget_steps(self, estimators: list[TargetEstimator]) -> None:
        """Drop the steps that are beyond the horizons of these estimators."""
        if len(self.history) > estimators[0].horizon_steps:
            oldest = min(one.oldest_needed(self.history, self.clock - self.ahead) for one in estimators)
            oldest -= max((one.lag_spec.reach for one in self.forecasters), default=0) * self.period
            self.history.forget_before(oldest)
            for analyzer in self.analyzers.values():
                analyzer.forget_before(oldest)
