"""The members of a batch process's blend, which know which results are of the batch that they estimate."""

from dataclasses import dataclass, field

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


@dataclass
class ChangeModel(_AnchoredMember, type_id="batch-change-model"):
    """Estimates the change since the batch's newest result from what has gone in since. Until one, it has a level."""

    change: Predictor
    level: Predictor
    bounds: Floats  # (2, inputs): the range that training saw
    pauses: tuple[int, int]  # the shortest and the longest that it saw between two samples
    channels: int

    @property
    def shapes_interval(self) -> bool:
        return False

    def first_state(self) -> MemberState:
        return MemberState(means=np.zeros((1, self.channels)))

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        self.carry(feedback, rows, feedback.windows[self.lag_spec][rows, -1])

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> tuple[Floats, Floats]:
        last, then = feedback.recent[states, -1], feedback.members[self.place].means[states]
        # Nothing was learned of other pauses, so a change is taken to be in proportion to that over the nearest.
        pause = np.maximum(times - feedback.newest[states], 1)
        share = pause / pause.clip(*self.pauses)
        now = windows[:, -1]
        inputs = change_inputs(windows, now - (now - then) / share[:, None], last).clip(*self.bounds)
        moved = last + np.minimum(share, _FARTHEST) * self.change.predict(inputs[:, None])
        estimate = np.where(self.is_anchored(feedback, times, states), moved, self.level.predict(windows))
        return estimate, np.ones(len(times))
