"""The model that explanations share out among the tags: an estimator as training left it."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.shapley import Game
from lablag.engine.estimator import TargetEstimator
from lablag.engine.feedback import FeedbackState
from lablag.preprocessing.inputs import InputPipeline


@dataclass(frozen=True)
class ReferenceModel:
    """One target's estimator with no lab result since training, and the operating points that it is explained at."""

    estimator: TargetEstimator
    inputs: InputPipeline
    windows: list[Floats]  # one array for each lag specification

    @classmethod
    def of(
        cls, estimator: TargetEstimator, feedback: FeedbackState, inputs: InputPipeline, operating_points: Floats | None
    ) -> Self:
        """Set an estimator back to `feedback`. Without `operating_points`, the latest training samples serve."""
        members = copy.deepcopy(estimator.members)  # they cache what they work out from the feedback
        windows = [column[1:] for column in feedback.windows] if operating_points is None else [operating_points]
        return cls(replace(estimator, feedback=feedback, members=members), inputs, windows)

    def game(self, time: int) -> Game:
        """Set up the Shapley game of the estimate at `time`. Each tag's baseline is its mean window."""

        def model(windows: list[Floats]) -> Floats:
            count, state = len(windows[0]), len(self.estimator.feedback) - 1
            return self.estimator.unclipped(windows, np.full(count, time), np.full(count, state))

        owners = [self.inputs.channels.tag[list(spec.channels)] for spec in self.estimator.lag_specs]
        return Game(model, [one.mean(axis=0) for one in self.windows], owners, len(self.inputs.tags))
