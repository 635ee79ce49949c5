"""A Gaussian process as a member: it conditions on every result, within a sliding memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.engine.feedback import FeedbackState, MemberState
from lablag.engine.members import Member
from lablag.models.gp.kernel import Kernel, Points
from lablag.models.gp.posterior import IGNORED, Posterior, Trust
from lablag.models.gp.warp import Warp

_HEAD_START = 24  # results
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
    _posteriors: dict[int, Posterior] = field(default_factory=dict, init=False, repr=False)  # by first row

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

    def _points(self, windows: Floats, times: Times) -> Points:
        """Turn windows and their times into the kernel's inputs."""
        return self.kernel.points(self.kernel.standardise(windows), (times - self.origin) / self.interval)

    def _results(self, feedback: FeedbackState, rows: slice) -> tuple[Points, Floats]:
        """Give these results as the kernel's inputs and their transformed values."""
        return self._points(feedback.windows[self.lag_spec][rows], feedback.sampled[rows]), self.warp.forward(
            feedback.value[rows]
        )[0]

    def _posterior(self, feedback: FeedbackState, first: int, stop: int) -> Posterior:
        """Give the posterior on the rows from `first`, with at least those before `stop` in it."""
        if first not in self._posteriors:
            for oldest in sorted(self._posteriors)[:-1]:
                del self._posteriors[oldest]
            level = float(self.warp.forward(feedback.value[first - feedback.dropped])[0])
            self._posteriors[first] = Posterior(self.kernel, self.capacity, 1 + min(level**2, 1e4))
        posterior = self._posteriors[first]
        for start in range(first + posterior.count, stop, _ROWS_AT_ONCE):
            rows = slice(start - feedback.dropped, min(start + _ROWS_AT_ONCE, stop) - feedback.dropped)
            posterior.extend(*self._results(feedback, rows), Trust(*feedback.members[self.place].trust[rows].T))
        return posterior

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        numbers, trusts = (
            range(rows.start + feedback.dropped, rows.stop + feedback.dropped),
            feedback.members[self.place].trust,
        )
        for first, posterior in list(self._posteriors.items()):
            posterior.rewind(numbers[0] - first)
            if not posterior.count:
                del self._posteriors[first]
        for first, group in groupby(numbers, self._oldest_row):
            own = list(group)
            part = slice(own[0] - feedback.dropped, own[-1] + 1 - feedback.dropped)
            posterior = self._posterior(feedback, first, own[0])
            trust = posterior.judge_and_extend(
                *self._results(feedback, part), feedback.outlier[part], trusts[part.start - 1, 2]
            )
            trusts[part] = np.column_stack([trust.extra_noise, trust.shift, trust.surprise])
        # Factorise the next window a part at a time, so that no one result has to wait for all of it.
        if (ahead := self._oldest_row(numbers[-1] + min(_HEAD_START, self.capacity // 12))) > first:
            done = self._posterior(feedback, ahead, ahead).count
            self._posterior(feedback, ahead, min(ahead + done + self.capacity // _HEAD_START, numbers[-1] + 1))

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> tuple[Floats, Floats]:
        mean, variance = np.empty(len(times)), np.empty(len(times))
        for first, last, rows in self._batches(states, feedback.dropped):
            posterior = self._posterior(feedback, first, last + 1)
            predict = posterior.predict if self.shapes_interval else posterior.predict_quickly
            known = states[rows] + (feedback.dropped + 1 - first)
            mean[rows], variance[rows] = predict(self._points(windows[rows], times[rows]), known)
        return self.warp.moments(mean, variance)

    def _batches(self, states: Ints, dropped: int) -> Iterator[tuple[int, int, Ints | slice]]:
        """Group the rows whose states rest on one window of results, each with that window's first and last row."""
        distinct = sorted(set(states.tolist()))
        for first, group in groupby(distinct, lambda state: self._oldest_row(state + dropped)):
            own = list(group)
            if len(own) == len(distinct) and len(states) <= _ROWS_AT_ONCE:  # a live step needs no sorting out
                yield first, own[-1] + dropped, slice(None)
                return
            rows = np.flatnonzero((own[0] <= states) & (states <= own[-1]))
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                yield first, own[-1] + dropped, rows[start : start + _ROWS_AT_ONCE]

    @property
    def shapes_interval(self) -> bool:
        """Whether it gives its exact variance. That is costly, so of the linear ones only a first member does."""
        return not (self.phase and self.kernel.is_linear)
