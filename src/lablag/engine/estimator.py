"""The lab side of the engine, for one target: results in; a blend's estimates and intervals out."""

from dataclasses import dataclass

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.threads import thread_map
from lablag.engine import blend, intervals, shifts
from lablag.engine.estimates import Estimates, Status
from lablag.engine.feedback import FeedbackState, latest_results, state_at, state_before
from lablag.engine.grades import Grading
from lablag.engine.inbox import Inbox
from lablag.engine.members import Member
from lablag.engine.outliers import first_wild, is_absurd
from lablag.engine.target import Target
from lablag.engine.ungrading import IntervalCensoredRegression
from lablag.models.predictors import LinearPredictor
from lablag.preprocessing.inputs import PreparedSteps
from lablag.storage.stored import Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.results import LabResults
from lablag.timeline.windows import History, LagSpec

_BATCH = 128  # results
_LEAST_RECALLED = 0.2  # of the present variance
_WORTH_THREADS = 16  # rows


@dataclass
class TargetEstimator(Stored, type_id="target-estimator"):
    target: Target
    lag_specs: list[LagSpec]
    members: list[Member]
    signed: LinearPredictor | None  # the effect of tags with a given sign, through the last view
    feedback: FeedbackState
    sensitivity: Floats  # (members, channels): how far an estimate moves when a channel does
    horizon_steps: int
    inbox: Inbox
    censored_fit: IntervalCensoredRegression | None = None  # through the last view too
    grading: Grading | None = None
    revised_at: int = LONG_AGO  # when the latest correction or withdrawal came

    @property
    def memory(self) -> int:
        """How many ledger rows a state rests on."""
        return max(intervals.MEMORY, *(member.memory for member in self.members))

    def advance(self, history: History, block: PreparedSteps | None, now: int) -> list[Estimates]:
        """Absorb what was reported by `now`, and estimate the block, whose steps are the newest in `history`."""
        due = self.inbox.take(now)
        if count := len(due):
            due = due[history.covers(due.sampled) & (due.sampled >= self._horizon(history, due.reported))]
        estimates, done = [], 0
        while True:
            # A step is estimated before any later event is applied, since a correction rewrites the ledger.
            if block is not None:
                stop = int(np.searchsorted(block.times, due.reported[0])) if len(due) else len(block.times)
                if stop > done:
                    estimates.append(self._estimate(history, block, slice(done, stop)))
                    done = stop
            if not len(due):
                break
            new = self._count_new(due[:_BATCH])
            if new:
                self.replay(self.enter(history, due[:new]))
            else:
                self._revise(int(due.sampled[0]), float(due.values[0]))
                self.revised_at = int(due.reported[0])
            due = due[max(new, 1) :]
        if count:
            self.forget(history, now)
        return estimates

    def oldest_needed(self, history: History, now: int) -> int:
        """The earliest time that a window may still reach back to."""
        reach = max(lag_spec.reach for lag_spec in self.lag_specs) * history.sampling.period + history.sampling.gap
        return int(self._horizon(history, np.array([now]))[0]) - self.target.sample_window - reach

    def _horizon(self, history: History, arrivals: Times) -> Times:
        """The earliest sample for which an event still counts, at each arrival time."""
        step = history.step_at(arrivals) - self.horizon_steps
        return np.minimum(np.where(step >= 0, history.times[step.clip(0)], LONG_AGO), arrivals - 5 * self.target.delay)

    def _count_new(self, events: LabResults) -> int:
        """How many events, from the first, are the first word on their samples."""
        new = np.zeros(len(events) + 1, bool)
        new[np.unique(events.sampled, return_index=True)[1]] = True
        new[:-1] &= ~np.isnan(events.values)
        if events.sampled.min() <= self.feedback["sampled"].max():
            new[:-1] &= ~np.isin(events.sampled, self.feedback["sampled"])
        return int(new.argmin())

    def enter(self, history: History, results: LabResults) -> int:
        """Write results into the ledger, each beside the process at its sample time. Gives the first new row."""
        windows = [
            history.sample_windows(results.sampled, self.target.sample_window, lag_spec) for lag_spec in self.lag_specs
        ]
        signed = self.signed_term(windows[-1])
        row = {"sampled": results.sampled, "reported": results.reported, "signed": signed}
        row |= {f"window {place}": window for place, window in enumerate(windows)}
        self.feedback.append(len(results), row | {"value": self._transform(windows[-1], results.values) - signed})
        return len(self.feedback) - len(results)

    def _transform(self, windows: Floats, values: Floats) -> Floats:
        return self.target.transform(self.censored_fit.values(windows, values) if self.censored_fit else values)

    def signed_term(self, windows: Floats) -> Floats:
        return self.signed.predict(windows) if self.signed else np.zeros(len(windows))

    def _revise(self, sampled: int, value: float) -> None:
        for row in np.flatnonzero(self.feedback["sampled"] == sampled).tolist():
            window = self.feedback[f"window {len(self.lag_specs) - 1}"][row : row + 1]
            if np.isnan(value):
                self.feedback.remove(row)
            elif self.feedback["value"][row] == (
                transform := self._transform(window, np.array([value]))[0] - self.feedback["signed"][row]
            ):
                return
            else:
                self.feedback["value"][row] = transform
                self.feedback["wild"][row] = self.feedback["confirmed"][row] = False
            self.replay(row)

    def confirm_shift(self) -> bool:
        """Take an operator's word that the latest results are right. Gives whether a shift was waiting for it."""
        if waiting := bool(self.feedback["unconfirmed"][-1]):
            row = int(np.flatnonzero(~self.feedback["wild"])[-1])
            self.feedback["confirmed"][row] = True
            shifts.absorb(self.feedback, slice(row, len(self.feedback)))
        return waiting

    def replay(self, start: int) -> None:
        """Compute the ledger's state from row `start` on."""
        feedback = self.feedback
        absurd = is_absurd(feedback["value"][start:]) & (not self.target.grades)
        feedback["wild"][start:] = np.where(feedback["trained"][start:], feedback["wild"][start:], absurd)
        while start < len(feedback):
            rows = slice(start, min(start + _BATCH, len(feedback)))
            self._absorb(rows)
            # Wild results are rare, so take a whole batch on trust and go back if one turns up.
            if (wild := None if self.target.grades else first_wild(feedback, rows)) is not None:
                feedback["wild"][wild] = True
            start = rows.stop if wild is None else wild

    def _absorb(self, rows: slice) -> None:
        feedback, last = self.feedback, rows.start - 1
        feedback["recent"][rows], feedback["newest"][rows] = latest_results(
            feedback["sampled"][rows],
            feedback["value"][rows],
            feedback["wild"][rows],
            feedback["recent"][last],
            feedback["newest"][last],
        )
        many = rows.stop - rows.start >= _WORTH_THREADS
        thread_map(lambda member: member.absorb(feedback, rows), self.members, worthwhile=many)
        live = ~feedback["trained"][rows]
        if live.any():
            at = np.arange(rows.start, rows.stop)[live]
            windows = [feedback[f"window {place}"][at] for place in range(len(self.lag_specs))]
            means, variances = self.ask_members(windows, feedback["sampled"][at], state_before(feedback, rows)[live])
            feedback["member estimates"][at], feedback["member variances"][at] = means, variances
        self._score(rows)

    def _score(self, rows: slice) -> None:
        blend.absorb(self.feedback, rows)
        intervals.absorb(self.feedback, rows, self.target.coverage)
        if not self.target.grades:
            shifts.absorb(self.feedback, rows)

    def recall(self, start: int, means: Floats, variances: Floats) -> None:
        """Take what earlier models estimated, out of sample, for the training results in rows from `start`."""
        feedback, last = self.feedback, len(self.feedback) - 1
        latest = slice(max(start, last - _BATCH), last + 1)
        windows = [feedback[f"window {place}"][latest] for place in range(len(self.lag_specs))]
        own = self.ask_members(windows, feedback["sampled"][latest], state_before(feedback, latest))[1]
        # A model fitted to a flat stretch was absurdly sure of itself, and would blow up the level of ours.
        feedback["member variances"][start:] = np.maximum(variances, _LEAST_RECALLED * np.median(own, axis=0))
        feedback["member estimates"][start:] = means - feedback["signed"][start:, None]
        for row in range(start, last + 1, _BATCH):
            self._score(slice(row, min(row + _BATCH, last + 1)))

    def ask_members(self, windows: list[Floats], times: Times, states: Ints) -> tuple[Floats, Floats]:
        """Each member's mean and variance, both (rows, members), given a window through each view."""
        answers = thread_map(
            lambda member: member.estimate(self.feedback, windows[member.lag_spec], times, states),
            self.members,
            worthwhile=len(times) >= _WORTH_THREADS,
        )
        means, variances = np.array(answers).transpose(1, 2, 0)
        if any(shaping := [member.shapes_interval for member in self.members]):
            variances[:, np.logical_not(shaping)] = np.nan
        return means, variances

    def unlimited(self, windows: list[Floats], times: Times, states: Ints) -> Floats:
        """The estimate alone, in the target's units, before any limit or grading."""
        means = self.ask_members(windows, times, states)[0]
        return self.target.inverse_transform(
            np.vecdot(self.feedback["weights"][states], means) + self.signed_term(windows[-1])
        )

    def _estimate(self, history: History, block: PreparedSteps, rows: slice) -> Estimates:
        feedback, times = self.feedback, block.times[rows]
        steps = np.arange(rows.start, rows.stop) + len(history) - len(block.times)
        states = state_at(feedback, times)
        windows = [history.windows(steps, lag_spec) for lag_spec in self.lag_specs]
        means, variances = self.ask_members(windows, times, states)
        weights = feedback["weights"][states]
        estimate, shape = intervals.blended(weights, means, variances)
        estimate += self.signed_term(windows[-1])
        deviation = shape * feedback["level"][states]
        guessed = np.vecdot((weights @ self.sensitivity) ** 2, block.doubt[rows])
        half_width = np.sqrt(
            (deviation * feedback["multiple"][states]) ** 2
            + guessed * intervals.normal_multiple(self.target.coverage) ** 2
        )

        status, reasons = block.status[rows], block.reasons[rows]
        overdue = times - feedback["newest"][states] > self.target.overdue_after
        for flags, least, remark in (
            (overdue, Status.UNCERTAIN, "lab result overdue"),
            (feedback["wild"][states], Status.UNCERTAIN, "last lab result distrusted"),
            (feedback["unconfirmed"][states], Status.UNCERTAIN, shifts.REASON),
            (~np.isfinite(estimate + half_width), Status.BAD, "the model gave no number"),
        ):
            if np.count_nonzero(flags):
                status, reasons = np.maximum(status, flags * least.value), reasons.copy()
                reasons[flags] = [f"{reason}; {remark}" if reason else remark for reason in reasons[flags]]
        lower, estimate, upper = self.target.value_out(
            np.array([estimate - half_width, estimate, estimate + half_width])
        )
        if not self.grading:
            return Estimates(times, estimate, lower, upper, status, reasons, np.empty((len(times), 0)))
        deviation = np.sqrt(deviation**2 + guessed) * self.target.scale
        grade, lower, upper, probabilities = self.grading.decide(estimate, deviation, self.target.coverage)
        return Estimates(times, grade, lower, upper, status, reasons, np.column_stack([estimate, probabilities]))

    def forget(self, history: History, now: int) -> None:
        """Drop the ledger rows that no event within the horizon can need."""
        horizon, sampled = self._horizon(history, np.array([now]))[0], self.feedback["sampled"]
        revisable = np.append(sampled >= horizon, True).argmax()
        needed = int(state_at(self.feedback, sampled[revisable:].min(initial=horizon)))
        self.feedback.drop_oldest(min(needed, int(revisable) - 1) - self.memory)
        self.inbox.forget_before(horizon)
