"""The members that a blend is made of. Each joins a model to its own way of using lab results."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.engine.bias import BiasFilter, Residuals
from lablag.engine.feedback import RECENT, FeedbackState, MemberState
from lablag.models.predictors import Predictor
from lablag.storage.stored import Stored

if TYPE_CHECKING:
    from lablag.models.mixture.predictor import MixturePredictor

type Moments = Floats | tuple[Floats, Floats]
"""A mean and a variance for each row."""

_SMOOTHING = 0.85 ** np.arange(RECENT)[::-1]
_SMOOTHING /= _SMOOTHING.sum()


@dataclass
class Member(Stored, ABC):
    """One model in a blend, with its way of learning from lab results."""

    name: str
    place: int  # in the blend, and so among the feedback's member states
    lag_spec: int  # which of the estimator's windows it sees
    compression: Floats | None = field(default=None, kw_only=True)  # (channels, components), if it sees only those

    @property
    def memory(self) -> int:
        """How many earlier rows of the feedback it needs in order to absorb a result."""
        return 1

    @property
    def shapes_interval(self) -> bool:
        """Whether its variance says when a result is more or less certain."""
        return True

    @property
    def knows_batches(self) -> bool:
        """Whether it tells the results of one batch from those of another."""
        return False

    def compressed(self, windows: Floats) -> Floats:
        """Give windows as its model sees them."""
        return windows if self.compression is None else windows @ self.compression

    def first_state(self) -> MemberState:
        """Give its own columns as they stand before any result."""
        return MemberState()

    def follow_batches(self, starts: Times) -> None:
        """Take note of when the latest batches began."""

    def release_memory(self) -> None:
        """Drop any cache that only a result needs, and no step."""

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        """Fill its own columns in `rows`. These may be rows that it has seen before, with other values."""

    @abstractmethod
    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> Moments:
        """Give the mean and variance of a result sampled at each time, knowing the feedback up to the row `states`."""


def with_lab_inputs(windows: Floats, recent: Floats) -> Floats:
    """Add the latest reported results as one more channel, newest last."""
    rows, bands, channels = windows.shape
    inputs = np.zeros((rows, bands, channels + 1))
    inputs[..., :-1], inputs[:, -RECENT:, -1] = windows, recent[:, -bands:]
    return inputs


@dataclass
class BiasCorrectedModel(Member, type_id="corrected-model"):
    """A fixed model, with a bias update on its residuals."""

    predictor: Predictor
    lab_inputs: bool
    bias: BiasFilter
    usual_age: int  # of the newest known sample, just before the next is reported

    def first_state(self) -> MemberState:
        return MemberState(bias=np.array([self.bias.start()]))

    def inputs(self, feedback: FeedbackState, windows: Floats, states: Ints) -> Floats:
        """Give what the model sees: the windows and, if it takes them, the latest results."""
        windows = self.compressed(windows)
        return with_lab_inputs(windows, feedback.recent.take(states, 0)) if self.lab_inputs else windows

    def _predict(self, feedback: FeedbackState, windows: Floats, states: Ints) -> Floats:
        """Give the model's own estimate, before the bias is added."""
        return self.predictor.predict(self.inputs(feedback, windows, states))

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        predicted = self._predict(feedback, feedback.windows[self.lag_spec][rows], feedback.state_before(rows))
        residuals = Residuals(feedback.sampled[rows], feedback.value[rows] - predicted, feedback.outlier[rows])
        states, last = feedback.members[self.place].bias, rows.start - 1
        live = ~feedback.in_training[rows]
        states[rows] = self.bias.run(tuple(states[last].tolist()), int(feedback.newest[last]), residuals, live)

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> Moments:
        # A live step is worked out on plain numbers, which is quicker than on arrays of one.
        rows, when = (states.item(), times.item()) if len(states) == 1 else (states, times)
        ages, filters = when - feedback.newest[rows], feedback.members[self.place].bias[rows]
        bias, variance = self.bias.forecast(filters.tolist() if len(states) == 1 else filters.T, ages)
        if self.lab_inputs:
            # It was trained on results of the usual age. Older ones leave it guessing, up to the target's own variance.
            added = variance * (ages / self.usual_age - 1) * (ages > self.usual_age)
            variance = variance + np.minimum(added, 1.0)
        moments = np.empty((2, len(states)))
        moments[0], moments[1] = self._predict(feedback, windows, states) + bias, variance
        return moments


@dataclass
class MultiModeModel(BiasCorrectedModel, type_id="modal-model"):
    """A Student-t mixture in which each mode's regression takes in every result. A bias update does the rest."""

    predictor: "MixturePredictor"

    def first_state(self) -> MemberState:
        state = super().first_state()
        state.mode_gains, state.mode_moments, state.mode_noise_ratio = (
            np.array([part]) for part in self.predictor.regressions
        )
        return state

    def _predict(self, feedback: FeedbackState, windows: Floats, states: Ints) -> Floats:
        gains = feedback.members[self.place].mode_gains[states]
        return self.predictor.predict_with(self.inputs(feedback, windows, states), gains)

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        own = feedback.members[self.place]
        columns = own.mode_gains, own.mode_moments, own.mode_noise_ratio
        windows = self.inputs(feedback, feedback.windows[self.lag_spec][rows], feedback.state_before(rows))
        new_values = np.where(feedback.outlier[rows] | feedback.in_training[rows], np.nan, feedback.value[rows])
        before = type(self.predictor.regressions)(*(column[rows.start - 1] for column in columns))
        states = self.predictor.absorb(before, windows, new_values)
        for column, values in zip(columns, zip(*states, strict=True), strict=True):
            column[rows] = values
        super().absorb(feedback, rows)


@dataclass
class FilteredLab(Member, type_id="filtered-lab"):
    """A moving average of the lab's results. A blend leans on it when the tags say little."""

    @property
    def shapes_interval(self) -> bool:
        return False

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> Moments:
        moments = np.empty((2, len(states)))
        moments[0], moments[1] = feedback.recent.take(states, 0).dot(_SMOOTHING), 1.0
        return moments


@dataclass
class OpenLoopModel(Member, type_id="open-loop-model"):
    """A fixed model with no feedback, whose errors in the backtest set its variance."""

    predictor: Predictor
    variance: float

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> Moments:
        return self.predictor.predict(windows), np.full(len(times), self.variance)
