"""The estimators that a blend is made of. Each joins a model to its own way of using lab results."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.engine.bias import BiasFilter, Residuals
from lablag.engine.feedback import RECENT, FeedbackState, state_before
from lablag.models.predictors import Predictor
from lablag.storage.stored import Stored

_SMOOTHING = 0.85 ** np.arange(RECENT)[::-1]
_SMOOTHING /= _SMOOTHING.sum()


@dataclass
class Member(Stored, ABC):
    name: str
    lag_spec: int  # which of the tracker's views it sees

    @property
    def memory(self) -> int:
        """How many earlier ledger rows it needs in order to absorb a result."""
        return 1

    @property
    def shapes_interval(self) -> bool:
        """Whether its variance says when a result is more or less certain."""
        return True

    @abstractmethod
    def first_row(self) -> dict[str, Any]:
        """Its ledger columns, and their values before any result."""

    @abstractmethod
    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        """Fill its columns in `rows`. These may be rows that it has seen before, with other values."""

    @abstractmethod
    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> tuple[Floats, Floats]:
        """The mean and variance of a result sampled at each time, knowing the ledger up to the row in `states`."""


def with_lab_inputs(windows: Floats, recent: Floats) -> Floats:
    """Add the latest reported results as one more channel, newest last."""
    channel = np.zeros(windows.shape[:2])
    channel[:, -RECENT:] = recent[:, -windows.shape[1] :]
    return np.concatenate([windows, channel[:, :, None]], axis=2)


@dataclass
class CorrectedModel(Member, type_id="corrected-model"):
    """A fixed model, and a bias update on what it misses."""

    predictor: Predictor
    lab_inputs: bool
    bias: BiasFilter
    usual_age: int  # of the newest known sample, just before the next is reported

    def first_row(self) -> dict[str, Any]:
        return {f"{self.name} bias": np.array(self.bias.start())}

    def inputs(self, feedback: FeedbackState, windows: Floats, states: Ints) -> Floats:
        return with_lab_inputs(windows, feedback["recent"][states]) if self.lab_inputs else windows

    def _predict(self, feedback: FeedbackState, windows: Floats, states: Ints) -> Floats:
        return self.predictor.predict(self.inputs(feedback, windows, states))

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        predicted = self._predict(feedback, feedback[f"window {self.lag_spec}"][rows], state_before(feedback, rows))
        misses = Residuals(feedback["sampled"][rows], feedback["value"][rows] - predicted, feedback["wild"][rows])
        states, last = feedback[f"{self.name} bias"], rows.start - 1
        live = ~feedback["trained"][rows]
        states[rows] = self.bias.run(tuple(states[last].tolist()), int(feedback["newest"][last]), misses, live)

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> tuple[Floats, Floats]:
        ages = times - feedback["newest"][states]
        bias, variance = self.bias.forecast(feedback[f"{self.name} bias"][states], ages)
        if self.lab_inputs:
            # It was trained on results of the usual age. Older ones leave it guessing, up to the target's own spread.
            overdue = np.maximum(ages / self.usual_age - 1, 0)
            variance = variance + np.minimum(variance * overdue, 1.0)
        return self._predict(feedback, windows, states) + bias, variance


@dataclass
class FilteredLab(Member, type_id="filtered-lab"):
    """The lab alone, smoothed. A blend leans on it when the tags say little."""

    def first_row(self) -> dict[str, Any]:
        return {}

    @property
    def shapes_interval(self) -> bool:
        return False

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        """The ledger already keeps the latest results."""

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> tuple[Floats, Floats]:
        return feedback["recent"][states] @ _SMOOTHING, np.ones(len(states))
