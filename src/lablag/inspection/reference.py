"""A tracker as training left it: the model whose answer is shared out among the tags."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag._utils.shapley import Game
from lablag.engine.estimator import TargetEstimator
from lablag.engine.feedback import FeedbackState
from lablag.preprocessing.inputs import InputPipeline


def training_feedback_of(estimator: TargetEstimator) -> FeedbackState:
    """A copy of as many rows as the state at the end of training rests on.

    A sensor of format 1 kept no such copy. If it has since forgotten those rows, its present state stands in.
    """
    feedback, stop = estimator.feedback, int(estimator.feedback["trained"].sum())
    stop = len(feedback) if feedback.dropped and stop < estimator.memory else stop
    start = max(stop - estimator.memory - 1, 0)
    return FeedbackState(
        {name: column[start:stop].copy() for name, column in feedback.arrays.items()}, feedback.dropped + start
    )


@dataclass(frozen=True)
class ReferenceModel:
    estimator: TargetEstimator
    inputs: InputPipeline

    @classmethod
    def of(cls, estimator: TargetEstimator, feedback: FeedbackState, inputs: InputPipeline) -> Self:
        """Members cache what they work out from a ledger, so it has copies of its own."""
        return cls(replace(estimator, feedback=feedback, members=copy.deepcopy(estimator.members)), inputs)

    @property
    def windows(self) -> list[Floats]:
        """Of the latest training results, through each view."""
        return [self.estimator.feedback[f"window {place}"][1:] for place in range(len(self.estimator.lag_specs))]

    @property
    def owners(self) -> list[Ints]:
        return [self.inputs.channels.tag[list(lag_spec.channels)] for lag_spec in self.estimator.lag_specs]

    def game(self, time: int) -> Game:
        """The estimate at that time had no result come since training. Each tag's baseline is its mean window."""

        def model(windows: list[Floats]) -> Floats:
            count = len(windows[0])
            return self.estimator.unlimited(
                windows, np.full(count, time), np.full(count, len(self.estimator.feedback) - 1)
            )

        return Game(model, [one.mean(axis=0) for one in self.windows], self.owners, len(self.inputs.tags))
