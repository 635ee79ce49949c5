"""The lab's side of the engine, for one target: results in, and a blend's estimates out."""

import copy
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag._utils.threads import thread_map
from lablag.engine import blend, intervals, new_levels
from lablag.engine.blend import Blend
from lablag.engine.compact.admission import Admission
from lablag.engine.feedback import FeedbackState, latest_results
from lablag.engine.grades import Grading, IntervalCensoredRegression
from lablag.engine.inbox import Inbox
from lablag.engine.members import Member
from lablag.engine.new_levels import Campaigns
from lablag.engine.online_process import OnlineGaussianProcess
from lablag.engine.target import Target
from lablag.engine.trust import familiarity, outliers
from lablag.engine.trust.earlier_faults import EarlierFaults
from lablag.engine.trust.given import GivenEstimates
from lablag.models.gp.relearning import Relearner, next_relearning
from lablag.models.predictors import LinearPredictor
from lablag.preprocessing.prepared import PreparedSteps
from lablag.preprocessing.spectrum import SpectrumModel
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.results import LabResults
from lablag.timeline.windows import History, LagSpec

NO_HORIZON = NEVER = 2**62
_BATCH = 128  # results
_LEAST_BACKTEST_VARIANCE = 0.2  # of the present variance
_FIRST_DEVIATION = 0.3  # before any error has been seen
_WORTH_THREADS = 16  # rows


@dataclass
class TargetEstimator(Stored, type_id="target-estimator", version=2):
    """Estimates one target from windows of the process, with a blend of members that learn from each lab result."""

    target: Target
    lag_specs: list[LagSpec]
    members: list[Member]
    feedback: FeedbackState = field(metadata=STATE)
    inbox: Inbox = field(metadata=STATE)
    sensitivity: Floats  # (members, channels): how far an estimate moves when a channel does
    signed: LinearPredictor | None = None  # the effect of the tags with a given sign; it sees the last window
    censored_fit: IntervalCensoredRegression | None = None  # for a graded target; it sees the last window too
    grading: Grading | None = None
    horizon_steps: int = NO_HORIZON
    gap_error: float = np.inf  # how far the estimate is typically out just after a gap
    revised_at: int = field(default=LONG_AGO, metadata=STATE)  # when the latest correction or withdrawal came
    # (repairs, 2): the first and last time of each run of steps that was mended after it had been estimated.
    mended: Times = field(default_factory=lambda: np.empty((0, 2), np.int64), metadata=STATE)
    relearn_at: int = field(default=0, metadata=STATE)  # the number of rows that the feedback will have had; 0 is never
    changed_since: int = field(default=NEVER, metadata=STATE)  # the first report that fusion has not yet seen as it is
    campaigns: list[Campaigns] = field(default_factory=list)  # one for each category
    spectrum: SpectrumModel | None = None
    earlier_faults: EarlierFaults | None = None  # if some tag has a long dead time
    admission: Admission | None = field(default=None, metadata=STATE)  # of a compact sensor's results
    given: GivenEstimates | None = field(default=None, metadata=STATE)  # None until its first step after training

    @property
    def relearners(self) -> list[Relearner]:
        """Those of its members that relearn their settings."""
        return [one.relearner for one in self._processes if one.relearner]

    @property
    def _processes(self) -> list[OnlineGaussianProcess]:
        return [member for member in self.members if isinstance(member, OnlineGaussianProcess)]

    @property
    def memory(self) -> int:
        """How many rows of the feedback a state rests on."""
        return max(intervals.MEMORY, *(member.memory for member in self.members))

    @property
    def reach(self) -> int:
        """How many periods the longest window reaches back."""
        return max(spec.reach for spec in self.lag_specs)

    def advance(self, history: History, steps: PreparedSteps, places: Ints, now: int) -> Blend:
        """Absorb what was reported by `now`, and estimate `steps`, which are the newest `places` in `history`.

        No revision may fall between the steps, since it would rewrite the states that the earlier ones rest on.
        """
        for campaigns in self.campaigns:
            campaigns.record(steps.times, steps.new_levels)
        if history.starts is not None:
            for member in self.members:
                member.follow_batches(history.starts)
        if not len(due := self._take(history, now)):
            return self.blend_at(history, places)
        blends, done = [], 0
        while True:
            # Steps are estimated in turn with the results, while the members still hold the state that they need.
            stop = int(np.searchsorted(steps.times, due.reported[0])) if len(due) else len(steps.times)
            if stop > done:
                blends.append(self.blend_at(history, places[done:stop]))
                done = stop
            if not len(due):
                return Blend.joined(blends)
            due = self._absorb_first(history, due)

    def record_given(self, times: Times, estimate: Floats) -> None:
        """Keep the estimates of the newest steps as they are given, so that a move can be explained past a revision."""
        if self.horizon_steps != NO_HORIZON:
            self.given = GivenEstimates.none() if self.given is None else self.given
            self.given.add(times, estimate, self.revised_at, self.horizon_steps)

    def catch_up(self, history: History, now: int) -> None:
        """Absorb what was reported by `now`, when there is no step to estimate."""
        due = self._take(history, now)
        while len(due):
            due = self._absorb_first(history, due)

    def _take(self, history: History, now: int) -> LabResults:
        """Take the events that are due, but for those of samples that are off the record or beyond the horizon."""
        if not len(due := self.inbox.take(now)):
            return due
        due = due[history.covers(due.sampled) & (due.sampled >= self._horizon(history, due.reported))]
        return self.admission.admit(due) if self.admission else due

    def is_too_late(self, sampled: int, now: int) -> bool:
        """Tell whether a compact sensor has moved on too far to take or correct a result of this sample."""
        return bool(self.admission and self.admission.is_too_late(sampled, now))

    def _absorb_first(self, history: History, due: LabResults) -> LabResults:
        """Absorb the first of these events, or a batch of new results, and give the rest."""
        until_relearning = self.relearn_at - self.feedback.dropped - len(self.feedback)
        is_revision = self._is_revision(due[: min(until_relearning, _BATCH) if self.relearn_at else _BATCH])
        if not (new := int(np.append(is_revision, True).argmax())):
            self._revise(int(due.sampled[0]), float(due.values[0]))
            self.revised_at = int(due.reported[0])
            return due[1:]
        self.recompute(self.enter(history, due[:new]).start)
        if new == until_relearning:
            self.schedule_relearning()
            for process in self._processes:
                process.start_relearning(self.feedback)
        return due[new:]

    def next_revision(self, after: int, until: int) -> int:
        """Give the report time of the first correction or withdrawal in a period, or a time that never comes."""
        if not len(self.inbox.pending) or not len(due := self.inbox.pending[: self.inbox.pending.count_by(until)]):
            return NEVER
        return int(due.reported[self._is_revision(due) & (due.reported > after)].min(initial=NEVER))

    def schedule_relearning(self) -> None:
        """Set the count of results at which the members next relearn their settings, if any do."""
        self.relearn_at = next_relearning(self.feedback.dropped + len(self.feedback)) * bool(self.relearners)

    def blend_at(self, history: History, places: Ints) -> Blend:
        """Estimate some steps of the history, each from the state that held at its time."""
        feedback, times = self.feedback, history.times.take(places)
        states = feedback.state_at(times)
        windows = [history.windows(places, spec) for spec in self.lag_specs]
        blended = intervals.blended(feedback, states, *self.ask_members(windows, times, states), as_given=True)
        estimate, level_variance = blended[0], blended[2]
        if self.signed:
            estimate += self.signed.predict(windows[-1])
        if feedback.new_levels and any(one.has_begun for one in self.campaigns):
            exposure = new_levels.exposure(self.campaigns, times)
            effect, variances = new_levels.effect(self.campaigns, feedback.new_levels, states, *exposure)
            estimate, level_variance = estimate + effect, variances.sum(axis=1)
        return Blend(estimate, blended[1], states, level_variance)

    def ask_members(self, windows: list[Floats], times: Times, states: Ints) -> tuple[Floats, Floats]:
        """Give each member's mean and variance, both (rows, members), from a window for each lag specification."""
        answers, feedback = np.empty((2, len(times), len(self.members))), self.feedback

        def ask(member: Member) -> None:
            answers[..., member.place] = member.estimate(feedback, windows[member.lag_spec], times, states)

        thread_map(ask, self.members, worthwhile=len(times) >= _WORTH_THREADS)
        return answers[0], answers[1] * self._says

    @cached_property
    def _says(self) -> Floats:
        """For each member, 1 if its variance shapes the interval, and otherwise NaN. If none would, all do."""
        shaping = np.array([member.shapes_interval for member in self.members])
        return np.where(shaping | ~shaping.any(), 1.0, np.nan)

    def unclipped(self, windows: list[Floats], times: Times, states: Ints) -> Floats:
        """Give the models' estimate alone, in the target's units, before any limit or grading."""
        return self.target.inverse_transform(self.internal_estimate(windows, times, states))

    def internal_estimate(self, windows: list[Floats], times: Times, states: Ints) -> Floats:
        """Give the models' estimate alone, on the internal scale."""
        blended = np.vecdot(self.feedback.weights[states], self.ask_members(windows, times, states)[0])
        return blended + self.signed_effect(windows[-1]) + self.feedback.level_shift[states]

    def signed_effect(self, windows: Floats) -> Floats:
        """Give the linear effect of the tags whose gain has a given sign."""
        return self.signed.predict(windows) if self.signed else np.zeros(len(windows))

    def enter(self, history: History, results: LabResults) -> slice:
        """Add results to the feedback, each beside the process at its sample time, and give their rows."""
        feedback, rows = self.feedback, self.feedback.grow(len(results))
        feedback.sampled[rows], feedback.reported[rows] = results.sampled, results.reported
        self._look_up_process(history, rows)
        feedback.measured[rows] = self._internal_values(rows, results.values)
        if state := feedback.new_levels:
            drawn = results.sampled - self.target.sample_span // 2
            state.keys[rows], state.shares[rows] = new_levels.exposure(self.campaigns, drawn)
        return rows

    def reenter(self, history: History, began: int) -> None:
        """Learn again from the results sampled since the time `began`, after those steps have been mended."""
        feedback, newest = self.feedback, history.times[-1]
        self.mended = np.vstack([self.mended[self.mended[:, 1] >= self._horizon(history, newest)], [began, newest]])
        if len(rows := np.flatnonzero((feedback.sampled >= began) & ~feedback.in_training)):
            feedback.measured[rows] += feedback.signed_effect[rows]
            self._look_up_process(history, rows)
            feedback.measured[rows] -= feedback.signed_effect[rows]
            self.recompute(int(rows[0]))

    def _look_up_process(self, history: History, rows: slice | Ints) -> None:
        """Give these rows of the feedback the process at their sample times."""
        feedback = self.feedback
        for column, spec in zip(feedback.windows, self.lag_specs, strict=True):
            column[rows] = history.sample_windows(feedback.sampled[rows], self.target.sample_span, spec)
        feedback.process[rows] = familiarity.process_states(history, history.step_at(feedback.sampled[rows]))
        feedback.signed_effect[rows] = self.signed_effect(feedback.windows[-1][rows])

    def _internal_values(self, rows: slice, values: Floats) -> Floats:
        """Put the results of these rows on the internal scale, less the signed effect."""
        if self.censored_fit:
            values = self.censored_fit.values(self.feedback.windows[-1][rows], values)
        return self.target.transform(values) - self.feedback.signed_effect[rows]

    def _is_revision(self, events: LabResults) -> Flags:
        """Flag the events that are corrections or withdrawals, and not new results."""
        new = np.zeros(len(events), bool)
        new[np.unique(events.sampled, return_index=True)[1]] = True
        new &= ~np.isnan(events.values)
        if events.sampled.min() <= self.feedback.sampled.max():
            new &= ~np.isin(events.sampled, self.feedback.sampled)
        return ~new

    def _revise(self, sampled: int, value: float) -> None:
        """Correct one sample's result or, if `value` is NaN, withdraw it."""
        feedback = self.feedback
        for row in np.flatnonzero(feedback.sampled == sampled).tolist():
            if np.isnan(value):
                self.changed_since = min(self.changed_since, int(feedback.reported[row]))
                feedback.remove(row)
            elif feedback.measured[row] == (internal := self._internal_values(slice(row, row + 1), np.r_[value])[0]):
                return
            else:
                # An operator's word for a shift outlasts a correction that is small beside it.
                feedback.confirmed[row] &= (
                    abs(internal - feedback.measured[row]) < abs(np.diff(feedback.level_shift)[row - 1]) / 4
                )
                feedback.measured[row], feedback.outlier[row] = internal, False
            self.recompute(row)

    def withdraw(self, sampled: int, arrival: int, clock: int) -> bool:
        """Withdraw a sample's result at the time `arrival`. Tell whether there was one."""
        on_its_way = self.inbox.pending.reported[self.inbox.pending.sampled == sampled][:1]
        if is_known := bool(
            len(on_its_way) or (sampled in self.feedback.sampled and not self.is_too_late(sampled, clock))
        ):
            due = on_its_way.max(initial=arrival)  # a result that is still on its way is withdrawn as it arrives
            self.inbox.accept(LabResults(np.array([sampled]), np.array([due]), np.array([np.nan])), clock)
        return is_known

    def confirm_shift(self, now: int) -> bool:
        """Take an operator's word that the latest results are right. Tell whether a shift was waiting for it."""
        if waiting := bool(self.feedback.distrusted_run[-1] > 1 and not self.feedback.in_training[-1]):
            self.feedback.confirmed[-1], self.revised_at = True, now + 1
            self.recompute(len(self.feedback) - 1)
        return waiting

    def reset(self, feedback: FeedbackState, clock: int) -> None:
        """Go back to an earlier state of the feedback, and forget every lab event."""
        self.feedback, self.members = copy.deepcopy((feedback, self.members))  # a copied member has no cache
        self.inbox, self.revised_at = Inbox.after(LabResults.none(), 0), clock
        for relearner in self.relearners:
            relearner.generations, relearner.pending = [], None
        if self.admission:
            self.admission = Admission(self.admission.longest_age, int(feedback.sampled.max()))
        self.schedule_relearning()

    def recompute(self, start: int) -> None:
        """Compute the state of the feedback from row `start` on."""
        feedback, judged = self.feedback, start - 1
        absurd = outliers.is_absurd(feedback.measured[start:]) & (not self.target.grades)
        feedback.outlier[start:] = np.where(feedback.in_training[start:], feedback.outlier[start:], absurd)
        feedback.level_shift[start:] = feedback.level_shift[start - 1]
        self.changed_since = int(feedback.reported[start:].min(initial=self.changed_since))
        while start < len(feedback):
            rows = slice(start, min(start + _BATCH, len(feedback)))
            feedback.value[rows] = feedback.measured[rows] - feedback.level_shift[rows]
            rows, is_scored = self._take_off_new_levels(rows)
            self._absorb(rows, is_scored=is_scored)
            # Surprises are rare, so take a whole batch on trust and go back if one turns up.
            if self.target.grades or not (surprise := outliers.first_surprise(feedback, rows, judged)):
                start = rows.stop
                continue
            start = judged = surprise.row
            feedback.outlier[start] = surprise.shift is None
            feedback.level_shift[start:] += surprise.shift or 0.0

    def _take_off_new_levels(self, rows: slice) -> tuple[slice, bool]:
        """Take the effects of new levels off the first of these results. Give those rows, and whether to score them.

        A result that teaches such an effect comes alone, and its error says nothing of the members.
        """
        feedback, state, start = self.feedback, self.feedback.new_levels, rows.start
        if not state:
            return rows, True
        stop = start + int(np.append(new_levels.is_unlearned(state, rows).any(axis=1), True).argmax())
        rows = slice(start, max(stop, start + 1))
        for column in (state.known, state.effects, state.variances, state.counts):
            column[rows] = column[start - 1]
        acting = self.campaigns, state, np.arange(start, rows.stop), state.keys[rows], state.shares[rows]
        if stop == start and not feedback.outlier[start]:
            before = feedback.state_before(rows)
            answers = self.ask_members([column[rows] for column in feedback.windows], feedback.sampled[rows], before)
            error = (
                feedback.value[rows] - np.vecdot(feedback.weights[before], answers[0]) - new_levels.effect(*acting)[0]
            )
            deviation = float(feedback.usual_deviation[start - 1]) or _FIRST_DEVIATION
            new_levels.learn(self.campaigns, state, start, float(error[0]), deviation)
        feedback.value[rows] -= new_levels.effect(*acting)[0]
        return rows, stop > start

    def _absorb(self, rows: slice, *, is_scored: bool) -> None:
        """Let the members learn from these results, and record what each had estimated for them."""
        feedback, last = self.feedback, rows.start - 1
        results = feedback.sampled[rows], feedback.value[rows], feedback.outlier[rows]
        feedback.recent[rows], feedback.newest[rows] = latest_results(
            *results, feedback.recent[last], feedback.newest[last]
        )
        many = rows.stop - rows.start >= _WORTH_THREADS
        thread_map(lambda member: member.absorb(feedback, rows), self.members, worthwhile=many)
        if not is_scored:
            feedback.member_means[rows] = feedback.member_variances[rows] = np.nan
        elif (live := ~feedback.in_training[rows]).any():
            at = np.arange(rows.start, rows.stop)[live]
            feedback.member_means[at], feedback.member_variances[at] = self.ask_members(
                [column[at] for column in feedback.windows], feedback.sampled[at], feedback.state_before(rows)[live]
            )
        self._learn_from_errors(rows)

    def _learn_from_errors(self, rows: slice) -> None:
        """Update the blend's weights, the interval, and what the results have confirmed."""
        blend.absorb(self.feedback, rows, in_deviations=self.members[0].knows_batches)
        intervals.absorb(self.feedback, rows, self.target.coverage)
        outliers.absorb(self.feedback, rows)
        familiarity.absorb(self.feedback, rows, self.spectrum)

    def take_backtest_errors(self, means: Floats, variances: Floats) -> None:
        """Learn weights and intervals from what earlier models estimated, out of sample, for the training results."""
        feedback, count = self.feedback, len(self.feedback)
        latest = slice(max(1, count - 1 - _BATCH), count)
        windows = [column[latest] for column in feedback.windows]
        own = self.ask_members(windows, feedback.sampled[latest], feedback.state_before(latest))[1]
        # A model fitted to a flat stretch was absurdly sure of itself, and would blow up the level of ours.
        feedback.member_variances[1:] = np.maximum(variances, _LEAST_BACKTEST_VARIANCE * np.median(own, axis=0))
        feedback.member_means[1:] = means - feedback.signed_effect[1:, None]
        self.changed_since = LONG_AGO
        for row in range(1, count, _BATCH):
            self._learn_from_errors(slice(row, min(row + _BATCH, count)))

    def _horizon(self, history: History, arrivals: Times) -> Times:
        """Find the earliest sample for which an event still counts, at each arrival time."""
        step = history.step_at(arrivals) - self.horizon_steps
        return np.minimum(np.where(step >= 0, history.times[step.clip(0)], LONG_AGO), arrivals - 5 * self.target.delay)

    def oldest_needed(self, history: History, now: int) -> int:
        """Find the earliest time that a window may still reach back to."""
        reach = self.reach * history.sampling.period + history.sampling.gap
        return int(self._horizon(history, np.array([now]))[0]) - self.target.sample_span - reach

    def forget(self, history: History, now: int) -> None:
        """Drop the rows of the feedback that no event within the horizon can need."""
        horizon, sampled = self._horizon(history, np.array([now]))[0], self.feedback.sampled
        revisable = np.append(sampled >= horizon, True).argmax()
        needed = int(self.feedback.state_at(sampled[revisable:].min(initial=horizon, keepdims=True))[0])
        self.feedback.drop_oldest(min(needed, int(revisable) - 1) - self.memory)
        self.inbox.forget_before(horizon)
        for campaigns in self.campaigns:
            campaigns.forget_before(horizon - self.target.sample_span)
        for relearner in self.relearners:
            relearner.forget_before(self.feedback.dropped)
