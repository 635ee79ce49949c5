"""A Gaussian process as a member: it conditions on every result, within a sliding memory."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.engine.feedback import FeedbackState, MemberState
from lablag.engine.members import Member, Moments
from lablag.models.gp.collapsed import CollapsedMean
from lablag.models.gp.kernel import Kernel, Points
from lablag.models.gp.posterior import IGNORED, Posterior, Trust
from lablag.models.gp.relearning import TAKES_EFFECT_AFTER, Generation, PendingRelearning, Relearner
from lablag.models.gp.warp import Warp
from lablag.timeline.clock import LONG_AGO

_FIRST_STATE = np.empty(0, np.int64)  # for every row
_HEAD_START = 24  # results
_FEWEST_TO_RELEARN = 10  # results
_WORTH_RELEASING = 256  # results
_ROWS_AT_ONCE = 128  # so that a (rows, memory) array stays in the processor's cache


@dataclass
class OnlineGaussianProcess(Member, type_id="online-gaussian-process"):
    """A Gaussian process that conditions on each result as it arrives, within a sliding memory.

    When that is full it drops the oldest sixth and factorises afresh. Which results a state rests on follows from its
    row number alone, so the factors are only a cache of the feedback.
    """

    kernel: Kernel
    warp: Warp
    capacity: int
    phase: float  # of that cycle, so that the members of a blend do not all factorise on one result
    origin: int  # the time from which the kernel's clock runs
    interval: int
    relearner: Relearner | None = None
    _posteriors: dict[tuple[int, int], Posterior] = field(default_factory=dict, init=False, repr=False)  # by basis
    _mean: tuple[int, CollapsedMean] | None = field(default=None, init=False, repr=False)  # with the row of its state

    @property
    def memory(self) -> int:
        return self.capacity

    def first_state(self) -> MemberState:
        return MemberState(trust=np.array([[IGNORED, 0.0, 0.0]]))

    def _oldest_row(self, row: int) -> int:
        """Find the oldest row that a state rests on. Rows here count from the first that the feedback ever had."""
        stride = self.capacity // 6
        offset = int(self.phase * stride)
        return max((row - self.capacity + offset) // stride * stride + stride - offset, 0)

    def _generation(self, row: int) -> Generation:
        """Find the hyperparameters that hold at a row: those of the fit, or the latest that were relearned by then."""
        for generation in reversed(self.relearner.generations) if self.relearner else ():
            if generation.first_row <= row:
                return generation
        return self._first_generation

    @cached_property
    def _first_generation(self) -> Generation:
        return Generation(0, self.kernel, self.warp)

    def _basis(self, row: int) -> tuple[int, int]:
        """Give what a state rests on: the first row of its hyperparameters, and its oldest row."""
        return self._generation(row).first_row, self._oldest_row(row)

    def _points(self, kernel: Kernel, windows: Floats, times: Times) -> Points:
        """Turn windows and their times into the kernel's inputs."""
        return kernel.points(self.compressed(windows), self._kernel_times(times))

    def _kernel_times(self, times: Times) -> Floats:
        """Put times on the kernel's clock."""
        if len(times) == 1:  # plain numbers are quicker for a live step
            return np.array([float(times.item() - self.origin) / self.interval])
        return (times - self.origin) / self.interval

    def _results(self, feedback: FeedbackState, rows: slice, generation: Generation) -> tuple[Points, Floats]:
        """Give these results as the kernel's inputs and their transformed values."""
        points = self._points(generation.kernel, feedback.windows[self.lag_spec][rows], feedback.sampled[rows])
        return points, generation.warp.forward(feedback.value[rows])[0]

    def _posterior(self, feedback: FeedbackState, basis: tuple[int, int], stop: int) -> Posterior:
        """Give the posterior on a basis, with at least the rows before `stop` in it."""
        if (posterior := self._posteriors.get(basis)) and basis[1] + posterior.count >= stop:
            return posterior
        generation, first = self._generation(basis[0]), basis[1]
        if basis not in self._posteriors:
            for oldest in sorted(self._posteriors)[:-1]:
                del self._posteriors[oldest]
            level = float(generation.warp.forward(feedback.value[first - feedback.dropped])[0])
            self._posteriors[basis] = Posterior(generation.kernel, self.capacity, 1 + min(level**2, 1e4))
        posterior, trusts = self._posteriors[basis], feedback.members[self.place].trust
        for start in range(first + posterior.count, stop, _ROWS_AT_ONCE):
            rows = slice(start - feedback.dropped, min(start + _ROWS_AT_ONCE, stop) - feedback.dropped)
            posterior.extend(*self._results(feedback, rows, generation), Trust(*trusts[rows].T))
        return posterior

    def start_relearning(self, feedback: FeedbackState) -> None:
        """Begin to learn the hyperparameters again, from the trusted results in its memory as they now stand."""
        rows = np.flatnonzero(~feedback.outlier & (feedback.sampled > LONG_AGO))
        rows = rows[rows >= len(feedback) - self.capacity]
        if self.relearner and len(rows) > _FEWEST_TO_RELEARN:
            self.relearner.pending = PendingRelearning(
                feedback.dropped + len(feedback) - 1 + TAKES_EFFECT_AFTER,
                self.compressed(feedback.windows[self.lag_spec][rows]),
                self._kernel_times(feedback.sampled[rows]),
                feedback.value[rows],
            )

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        numbers = range(rows.start + feedback.dropped, rows.stop + feedback.dropped)
        trusts, self._mean = feedback.members[self.place].trust, None
        if self.relearner:
            self.relearner.finish_by(numbers[-1])
        for basis, posterior in list(self._posteriors.items()):
            posterior.rewind(numbers[0] - basis[1])
            if not posterior.count:
                del self._posteriors[basis]
        for basis, group in groupby(numbers, self._basis):
            own = list(group)
            part = slice(own[0] - feedback.dropped, own[-1] + 1 - feedback.dropped)
            results = self._results(feedback, part, self._generation(basis[0]))
            trust = self._posterior(feedback, basis, own[0]).judge_and_extend(
                *results, feedback.outlier[part], trusts[part.start - 1, 2]
            )
            trusts[part] = np.column_stack([trust.extra_noise, trust.shift, trust.surprise])
        # Factorise the next window a part at a time, so that no one result has to wait for all of it.
        if (ahead := self._oldest_row(numbers[-1] + min(_HEAD_START, self.capacity // 12))) > basis[1]:
            done = self._posterior(feedback, (basis[0], ahead), ahead).count
            stop = min(ahead + done + self.capacity // _HEAD_START, numbers[-1] + 1)
            self._posterior(feedback, (basis[0], ahead), stop)

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> Moments:
        if len(states) == 1:  # a live step needs no sorting out
            return self._estimate(feedback, windows, times, states, states.tolist())
        moments, dropped = np.empty((2, len(times))), feedback.dropped
        for _, group in groupby(sorted(set(states.tolist())), lambda state: self._basis(state + dropped)):
            own = list(group)
            rows = np.flatnonzero((own[0] <= states) & (states <= own[-1]))
            for part in (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE)):
                moments[:, part] = self._estimate(feedback, windows[part], times[part], states[part], own)
        return moments

    def _estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints, own: list[int]) -> Floats:
        """Estimate rows whose states rest on one basis. `own` has those states, and perhaps more, in rising order."""
        last = own[-1] + feedback.dropped
        generation, is_one_state = self._generation(last), len(own) == 1
        if is_one_state and self._mean and self._mean[0] == last:
            collapsed = self._mean[1]
        else:
            oldest = self._oldest_row(last)
            posterior = self._posterior(feedback, (generation.first_row, oldest), last + 1)
            to_count = feedback.dropped + 1 - oldest
            if self.shapes_interval or not self.kernel.is_linear:
                points = self._points(posterior.kernel, windows, times)
                return posterior.predict(points, states + to_count, generation.warp)
            collapsed = posterior.collapsed([state + to_count for state in own])
            self._mean = (last, collapsed) if is_one_state else None
        places = _FIRST_STATE if is_one_state else np.searchsorted(own, states)
        return collapsed.moments(self.compressed(windows), self._kernel_times(times), places, generation.warp)

    def release_memory(self) -> None:
        """Drop large factors if its steps need only the collapsed mean. The next result must then factorise afresh."""
        if self._mean and any(one.count > _WORTH_RELEASING for one in self._posteriors.values()):
            self._posteriors.clear()

    @property
    def shapes_interval(self) -> bool:
        """Whether it gives its exact variance. That is costly, so of the linear ones only a first member does."""
        return not (self.phase and self.kernel.is_linear)
