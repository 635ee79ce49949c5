"""The lab's side of the engine, for one target: results in, and a blend's estimates and intervals out."""

import copy
from dataclasses import dataclass, field

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.threads import thread_map
from lablag.engine import blend, intervals, outliers
from lablag.engine.estimates import Estimates
from lablag.engine.feedback import FeedbackState, latest_results
from lablag.engine.grades import Grading, IntervalCensoredRegression
from lablag.engine.inbox import Inbox
from lablag.engine.members import Member
from lablag.engine.status import status_of
from lablag.engine.target import Target
from lablag.engine.trust import familiarity
from lablag.engine.trust.doubts import Answer, doubts
from lablag.models.predictors import LinearPredictor
from lablag.preprocessing.inputs import PreparedSteps
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.results import LabResults
from lablag.timeline.windows import History, LagSpec

NO_HORIZON = 2**62
_BATCH = 128  # results
_LEAST_BACKTEST_VARIANCE = 0.2  # of the present variance
_WORTH_THREADS = 16  # rows


@dataclass
class TargetEstimator(Stored, type_id="target-estimator"):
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

    @property
    def memory(self) -> int:
        """How many rows of the feedback a state rests on."""
        return max(intervals.MEMORY, *(member.memory for member in self.members))

    @property
    def reach(self) -> int:
        """How many periods the longest window reaches back."""
        return max(spec.reach for spec in self.lag_specs)

    def advance(self, history: History, steps: PreparedSteps | None, now: int) -> list[Estimates]:
        """Absorb what was reported by `now`, and estimate `steps`, which are the newest in `history`."""
        due = self.inbox.take(now)
        if count := len(due):
            due = due[history.covers(due.sampled) & (due.sampled >= self._horizon(history, due.reported))]
        estimates, done = [], 0
        while True:
            # A step is estimated before any later event is applied, since a correction rewrites the feedback.
            if steps is not None:
                stop = int(np.searchsorted(steps.times, due.reported[0])) if len(due) else len(steps.times)
                if stop > done:
                    estimates.append(self._estimate(history, steps, slice(done, stop)))
                    done = stop
            if not len(due):
                break
            new = self._count_new(due[:_BATCH])
            if new:
                self.recompute(self.enter(history, due[:new]).start)
            else:
                self._revise(int(due.sampled[0]), float(due.values[0]))
                self.revised_at = int(due.reported[0])
            due = due[max(new, 1) :]
        if count:
            self.forget(history, now)
        return estimates

    def _estimate(self, history: History, steps: PreparedSteps, rows: slice) -> Estimates:
        """Estimate some of the newest steps, each from the state that held at its time."""
        feedback, times, target = self.feedback, steps.times[rows], self.target
        places = np.arange(rows.start, rows.stop) + len(history) - len(steps.times)
        states = feedback.state_at(times)
        windows = [history.windows(places, spec) for spec in self.lag_specs]
        weights = feedback.weights[states]
        estimate, model_deviation = intervals.blended(weights, *self.ask_members(windows, times, states))
        estimate += self.signed_effect(windows[-1]) + feedback.level_shift[states]
        deviation = model_deviation * feedback.level[states]
        sensitivity = weights @ self.sensitivity
        imputation = np.vecdot(sensitivity**2, steps.imputation_variance[rows])
        half_width = np.sqrt(
            (deviation * feedback.multiple[states]) ** 2 + imputation * intervals.normal_multiple(target.coverage) ** 2
        )
        answer = Answer(
            estimate,
            half_width,
            deviation,
            sensitivity,
            self.gap_error,
            states,
            familiarity.process_states(history, places),
        )
        reasons, faults = doubts(answer, steps[rows], feedback, target)
        # Until a distrusted result is settled, it may be right, and the interval covers that too.
        other = estimate + outliers.unsettled_shift(feedback, states)
        bounds = np.minimum(estimate, other) - half_width, estimate, np.maximum(estimate, other) + half_width
        lower, estimate, upper = target.shown(np.array(bounds))
        graded: Floats = np.empty((len(times), 0))
        if self.grading:
            deviation = np.sqrt(deviation**2 + imputation) * target.scale
            grade, lower, upper, probabilities = self.grading.decide(estimate, deviation, target.coverage)
            estimate, graded = grade, np.column_stack([estimate, probabilities])
        no_condition = np.zeros_like(reasons)
        return Estimates(times, estimate, lower, upper, status_of(reasons), reasons, faults, no_condition, graded)

    def ask_members(self, windows: list[Floats], times: Times, states: Ints) -> tuple[Floats, Floats]:
        """Give each member's mean and variance, both (rows, members), from a window for each lag specification."""
        answers = thread_map(
            lambda member: member.estimate(self.feedback, windows[member.lag_spec], times, states),
            self.members,
            worthwhile=len(times) >= _WORTH_THREADS,
        )
        means, variances = np.array(answers).transpose(1, 2, 0)
        if any(shaping := [member.shapes_interval for member in self.members]):
            variances[:, np.logical_not(shaping)] = np.nan
        return means, variances

    def unclipped(self, windows: list[Floats], times: Times, states: Ints) -> Floats:
        """Give the estimate alone, in the target's units, before any limit or grading."""
        blended = np.vecdot(self.feedback.weights[states], self.ask_members(windows, times, states)[0])
        return self.target.inverse_transform(
            blended + self.signed_effect(windows[-1]) + self.feedback.level_shift[states]
        )

    def signed_effect(self, windows: Floats) -> Floats:
        """Give the linear effect of the tags whose gain has a given sign."""
        return self.signed.predict(windows) if self.signed else np.zeros(len(windows))

    def enter(self, history: History, results: LabResults) -> slice:
        """Add results to the feedback, each beside the process at its sample time, and give their rows."""
        feedback, rows = self.feedback, self.feedback.grow(len(results))
        feedback.sampled[rows], feedback.reported[rows] = results.sampled, results.reported
        self._look_up_process(history, rows)
        feedback.measured[rows] = self._internal_values(rows, results.values)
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
            column[rows] = history.sample_windows(feedback.sampled[rows], self.target.sample_window, spec)
        feedback.process[rows] = familiarity.process_states(history, history.step_at(feedback.sampled[rows]))
        feedback.signed_effect[rows] = self.signed_effect(feedback.windows[-1][rows])

    def _internal_values(self, rows: slice, values: Floats) -> Floats:
        """Put the results of these rows on the internal scale, less the signed effect."""
        if self.censored_fit:
            values = self.censored_fit.values(self.feedback.windows[-1][rows], values)
        return self.target.transform(values) - self.feedback.signed_effect[rows]

    def _count_new(self, events: LabResults) -> int:
        """Count the events, from the first on, that are new results and not revisions."""
        new = np.zeros(len(events) + 1, bool)
        new[np.unique(events.sampled, return_index=True)[1]] = True
        new[:-1] &= ~np.isnan(events.values)
        if events.sampled.min() <= self.feedback.sampled.max():
            new[:-1] &= ~np.isin(events.sampled, self.feedback.sampled)
        return int(new.argmin())

    def _revise(self, sampled: int, value: float) -> None:
        """Correct one sample's result or, if `value` is NaN, withdraw it."""
        feedback = self.feedback
        for row in np.flatnonzero(feedback.sampled == sampled).tolist():
            if np.isnan(value):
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
        if is_known := bool(len(on_its_way) or sampled in self.feedback.sampled):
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

    def recompute(self, start: int) -> None:
        """Compute the state of the feedback from row `start` on."""
        feedback, judged = self.feedback, start - 1
        absurd = outliers.is_absurd(feedback.measured[start:]) & (not self.target.grades)
        feedback.outlier[start:] = np.where(feedback.in_training[start:], feedback.outlier[start:], absurd)
        feedback.level_shift[start:] = feedback.level_shift[start - 1]
        while start < len(feedback):
            rows = slice(start, min(start + _BATCH, len(feedback)))
            feedback.value[rows] = feedback.measured[rows] - feedback.level_shift[rows]
            self._absorb(rows)
            # Surprises are rare, so take a whole batch on trust and go back if one turns up.
            if self.target.grades or not (surprise := outliers.first_surprise(feedback, rows, judged)):
                start = rows.stop
                continue
            start = judged = surprise.row
            feedback.outlier[start] = surprise.shift is None
            feedback.level_shift[start:] += surprise.shift or 0.0

    def _absorb(self, rows: slice) -> None:
        """Let the members learn from these results, and record what each had estimated for them."""
        feedback, last = self.feedback, rows.start - 1
        results = feedback.sampled[rows], feedback.value[rows], feedback.outlier[rows]
        feedback.recent[rows], feedback.newest[rows] = latest_results(
            *results, feedback.recent[last], feedback.newest[last]
        )
        many = rows.stop - rows.start >= _WORTH_THREADS
        thread_map(lambda member: member.absorb(feedback, rows), self.members, worthwhile=many)
        if (live := ~feedback.in_training[rows]).any():
            at = np.arange(rows.start, rows.stop)[live]
            feedback.member_means[at], feedback.member_variances[at] = self.ask_members(
                [column[at] for column in feedback.windows], feedback.sampled[at], feedback.state_before(rows)[live]
            )
        self._learn_from_errors(rows)

    def _learn_from_errors(self, rows: slice) -> None:
        """Update the blend's weights, the interval, and what the results have confirmed."""
        blend.absorb(self.feedback, rows)
        intervals.absorb(self.feedback, rows, self.target.coverage)
        outliers.absorb(self.feedback, rows)
        familiarity.absorb(self.feedback, rows)

    def take_backtest_errors(self, means: Floats, variances: Floats) -> None:
        """Learn weights and intervals from what earlier models estimated, out of sample, for the training results."""
        feedback, count = self.feedback, len(self.feedback)
        latest = slice(max(1, count - 1 - _BATCH), count)
        windows = [column[latest] for column in feedback.windows]
        own = self.ask_members(windows, feedback.sampled[latest], feedback.state_before(latest))[1]
        # A model fitted to a flat stretch was absurdly sure of itself, and would blow up the level of ours.
        feedback.member_variances[1:] = np.maximum(variances, _LEAST_BACKTEST_VARIANCE * np.median(own, axis=0))
        feedback.member_means[1:] = means - feedback.signed_effect[1:, None]
        for row in range(1, count, _BATCH):
            self._learn_from_errors(slice(row, min(row + _BATCH, count)))

    def _horizon(self, history: History, arrivals: Times) -> Times:
        """Find the earliest sample for which an event still counts, at each arrival time."""
        step = history.step_at(arrivals) - self.horizon_steps
        return np.minimum(np.where(step >= 0, history.times[step.clip(0)], LONG_AGO), arrivals - 5 * self.target.delay)

    def oldest_needed(self, history: History, now: int) -> int:
        """Find the earliest time that a window may still reach back to."""
        reach = self.reach * history.sampling.period + history.sampling.gap
        return int(self._horizon(history, np.array([now]))[0]) - self.target.sample_window - reach

    def forget(self, history: History, now: int) -> None:
        """Drop the rows of the feedback that no event within the horizon can need."""
        horizon, sampled = self._horizon(history, np.array([now]))[0], self.feedback.sampled
        revisable = np.append(sampled >= horizon, True).argmax()
        needed = int(self.feedback.state_at(sampled[revisable:].min(initial=horizon, keepdims=True))[0])
        self.feedback.drop_oldest(min(needed, int(revisable) - 1) - self.memory)
        self.inbox.forget_before(horizon)
