"""The members of a batch process's blend, which know which results are of the batch that they estimate."""

import copy
from abc import abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.engine.feedback import FeedbackState, MemberState
from lablag.engine.members import Member
from lablag.engine.online_process import OnlineGaussianProcess
from lablag.models.predictors import Predictor
from lablag.storage.stored import STATE
from lablag.timeline.batches import start_of

_FARTHEST = 3.0  # times the longest pause between samples, beyond which a change is not carried on


def batch_times(times: Times, starts: Times, origin: int, interval: int) -> Floats:
    """Give each time beside the start of its batch, (rows, 2), in lab intervals from `origin`."""
    return (np.column_stack([times, start_of(starts, times)]) - origin) / interval


@dataclass
class _BatchMember(Member):
    """A member that is told when each batch began."""

    starts: Times = field(kw_only=True, metadata=STATE)

    def follow_batches(self, starts: Times) -> None:
        self.starts = starts

    @property
    def knows_batches(self) -> bool:
        return True


@dataclass
class BatchProcess(_BatchMember, OnlineGaussianProcess, type_id="batch-process"):
    """A Gaussian process with terms that all batches share, terms that carry on, and terms of one batch."""

    def _kernel_times(self, times: Times) -> Floats:
        return batch_times(times, self.starts, self.origin, self.interval)

    @property
    def shapes_interval(self) -> bool:
        return True


@dataclass
class _AnchoredMember(_BatchMember):
    """A member that starts from the newest trusted result, if that is of the same batch."""

    def is_anchored(self, feedback: FeedbackState, times: Times, states: Ints) -> Flags:
        """Tell where the newest known result is of the same batch as the step."""
        return feedback.newest[states] >= start_of(self.starts, times)

    def carry(self, feedback: FeedbackState, rows: slice, values: Floats) -> None:
        """Keep in each row the `values` of the newest trusted result by then."""
        kept = feedback.members[self.place].means
        is_newest = feedback.newest[rows] > feedback.newest[rows.start - 1 : rows.stop - 1]
        kept[rows] = np.vstack([kept[rows.start - 1], values[is_newest]])[is_newest.cumsum()]


@dataclass
class BatchCorrectedModel(_AnchoredMember, type_id="batch-corrected-model"):
    """A fixed model, plus a share of its newest error: a large one within a batch, and a small one in the next."""

    predictor: Predictor
    shares: Floats  # of that error: from an earlier batch, and from the same
    variances: Floats  # of a result, in those two cases

    def first_state(self) -> MemberState:
        return MemberState(means=np.zeros((1, 1)))

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        predicted = self.predictor.predict(self.compressed(feedback.windows[self.lag_spec][rows]))
        self.carry(feedback, rows, (feedback.value[rows] - predicted)[:, None])

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> tuple[Floats, Floats]:
        case = self.is_anchored(feedback, times, states).astype(int)
        bias = self.shares[case] * feedback.members[self.place].means[states, 0]
        return self.predictor.predict(self.compressed(windows)) + bias, self.variances[case]


def change_inputs(now: Floats, then: Floats, result: Floats) -> Floats:
    """Give what a change is regressed on: the windows, how their newest band has moved since a result, and that."""
    return np.column_stack([now.reshape(len(now), -1), now[:, -1] - then, result])


@dataclass(kw_only=True)
class _ChangeMember(_AnchoredMember):
    """Estimates the change since the batch's newest result from what has gone in since. Until one, it has a level."""

    level: Predictor
    bounds: Floats  # (2, inputs): the range that training saw
    pauses: tuple[int, int]  # the shortest and the longest that it saw between two samples
    channels: int

    @property
    def shapes_interval(self) -> bool:
        return False

    @abstractmethod
    def _change(self, feedback: FeedbackState, inputs: Floats, times: Times, states: Ints) -> Floats:
        """Give the change that these inputs bring about."""

    def _inputs(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> tuple[Floats, Floats]:
        """Give the inputs (rows, 1, inputs) of a change, and the multiple of it that the time since the result has."""
        last, then = feedback.recent[states, -1], feedback.members[self.place].means[states]
        # Nothing was learned of other pauses, so a change is taken to be in proportion to that over the nearest.
        pause = np.maximum(times - feedback.newest[states], 1)
        share = pause / pause.clip(*self.pauses)
        now = windows[:, -1]
        inputs = change_inputs(windows, now - (now - then) / share[:, None], last).clip(*self.bounds)
        return inputs[:, None], np.minimum(share, _FARTHEST)

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> tuple[Floats, Floats]:
        inputs, share = self._inputs(feedback, windows, times, states)
        estimate = feedback.recent[states, -1] + share * self._change(feedback, inputs, times, states)
        if (is_first := ~self.is_anchored(feedback, times, states)).any():
            estimate[is_first] = self.level.predict(windows[is_first])
        return estimate, np.ones(len(times))


@dataclass
class ChangeModel(_ChangeMember, type_id="batch-change-model"):
    """A fixed model of the change since the batch's newest result."""

    change: Predictor

    def first_state(self) -> MemberState:
        return MemberState(means=np.zeros((1, self.channels)))

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        self.carry(feedback, rows, feedback.windows[self.lag_spec][rows, -1])

    def _change(self, feedback: FeedbackState, inputs: Floats, times: Times, states: Ints) -> Floats:
        return self.change.predict(inputs)


@dataclass
class ChangeProcess(_ChangeMember, BatchProcess, type_id="batch-change-process"):
    """A Gaussian process of that change. It learns from each new one, and so follows a batch that runs fast or slow.

    Its column `learned` holds each result's inputs and then its change, which is NaN for the first of a batch.
    """

    def first_state(self) -> MemberState:
        learned = np.append(np.zeros(self.bounds.shape[1]), np.nan)[None]
        return replace(super().first_state(), means=np.zeros((1, self.channels)), learned=learned)

    def _as_changes(self, feedback: FeedbackState) -> FeedbackState:
        """Give a view of the feedback in which each result is a change, and each window its inputs."""
        view, learned = copy.copy(feedback), feedback.members[self.place].learned
        view.windows = [learned[:, None, :-1]] * len(feedback.windows)
        view.value, view.outlier = np.nan_to_num(learned[:, -1]), feedback.outlier | np.isnan(learned[:, -1])
        return view

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        windows, times, before = (
            feedback.windows[self.lag_spec][rows],
            feedback.sampled[rows],
            feedback.state_before(rows),
        )
        self.carry(feedback, rows, windows[:, -1])
        inputs, share = self._inputs(feedback, windows, times, before)
        # Scaling up the change over an unusually short pause would scale up the lab's noise.
        is_change = self.is_anchored(feedback, times, before) & (share >= 1 / _FARTHEST)
        changes = np.where(is_change, (feedback.value[rows] - feedback.recent[before, -1]) / share, np.nan)
        feedback.members[self.place].learned[rows] = np.column_stack([inputs[:, 0], changes])
        super().absorb(self._as_changes(feedback), rows)

    def start_relearning(self, feedback: FeedbackState) -> None:
        super().start_relearning(self._as_changes(feedback))

    def _change(self, feedback: FeedbackState, inputs: Floats, times: Times, states: Ints) -> Floats:
        return BatchProcess.estimate(self, self._as_changes(feedback), inputs, times, states)[0]
