"""Forecast a target from its present estimate, the response that is on its way, and how the inputs tend to move on."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.engine import intervals
from lablag.engine.estimator import TargetEstimator
from lablag.engine.forecasting.record import ForecastRecord, Outlook
from lablag.models.predictors import LinearPredictor
from lablag.storage.stored import STATE, Stored
from lablag.timeline.windows import History, LagSpec

_STEPS_AT_ONCE = 2048  # which bounds the memory that windows take


class Forecast(NamedTuple):
    """One target's forecasts at some steps, on the internal scale and before any doubt about the inputs."""

    value: Floats
    half_width: Floats
    is_early: Flags | bool = False  # in its batch, before any age at which the lab has tested the estimate


class TargetForecaster(Stored, ABC):
    """Gives one target's forecast at each step: for the time `ahead` after it or, if that is 0, for its batch's end."""

    ahead: int
    lag_spec: LagSpec

    @abstractmethod
    def forecast(self, estimator: TargetEstimator, history: History, present: Floats, states: Ints) -> Forecast:
        """Forecast from the newest steps, whose estimates are `present` and rest on the rows `states`."""

    def catch_up(
        self, estimator: TargetEstimator, history: History, since: int, present_at: Callable[[Ints], Floats]
    ) -> None:
        """Learn from the results reported from `since` on, if it learns from each as it comes."""

    def forget(self, estimator: TargetEstimator) -> None:
        """Drop what it keeps for the rows that the estimator's feedback has dropped."""

    def forget_since(self, since: int) -> None:
        """Forget the batches that seemed to begin from this time on, since their name was wrong."""

    @abstractmethod
    def reset(self, estimator: TargetEstimator, now: int) -> None:
        """Forget what it has learned since training, as its estimator just has."""


def recent_moves(history: History, steps: Ints, lag_spec: LagSpec) -> Floats:
    """Build windows less each channel's own mean in them, so that a new level of operation is no move."""
    windows = history.windows(steps, lag_spec).astype(float)
    return windows - windows.mean(axis=1, keepdims=True)


@dataclass
class Forecaster(TargetForecaster, type_id="forecaster"):
    """Forecasts one target for the time `ahead` after each step.

    It has no model of the target but the estimator's own, so all that a lab result teaches that one reaches it too.
    """

    ahead: int
    lag_spec: LagSpec
    expected_moves: LinearPredictor  # from `recent_moves`, what the inputs' next moves will add to the free response
    unexpected_variance: float  # of what they add beyond that
    trained_until: int
    training_record: ForecastRecord  # as training left it, for a reset
    record: ForecastRecord = field(metadata=STATE)

    def forecast(self, estimator: TargetEstimator, history: History, present: Floats, states: Ints) -> Forecast:
        """Forecast from the newest steps, whose estimates are `present` and rest on the rows `states`."""
        record, steps = self.record, np.arange(len(history) - len(present), len(history))
        outlook = self._outlook(estimator, history, steps, present)
        multiple = record.errors.level[states] * record.errors.multiple[states]
        return Forecast(outlook.forecast(record.weights[states]), multiple * np.sqrt(outlook.variance))

    def _outlook(self, estimator: TargetEstimator, history: History, steps: Ints, present: Floats) -> Outlook:
        """Look ahead from some steps of the history, each with only the readings and results known at its time."""
        feedback, times = estimator.feedback, history.times[steps]
        states = feedback.state_at(times)
        now, held = ([history.windows(steps, one, ahead) for one in estimator.lag_specs] for ahead in (0, self.ahead))
        answers = estimator.ask_members(held, times + self.ahead, states)
        later, deviation = intervals.blended(feedback, states, *answers)[:2]
        offset = estimator.signed_effect(held[-1]) + feedback.level_shift[states]
        # What an analyzer, a sister result or a new level adds to the models' estimate is carried along as it is.
        free = present + later + offset - estimator.internal_estimate(now, times, states)
        expected = free + self.expected_moves.predict(recent_moves(history, steps, self.lag_spec))
        stages = np.column_stack([present, free, expected, feedback.recent[states].mean(axis=1) + offset])
        return Outlook(stages, (deviation * feedback.level[states]) ** 2 + self.unexpected_variance)

    def catch_up(
        self, estimator: TargetEstimator, history: History, since: int, present_at: Callable[[Ints], Floats]
    ) -> None:
        """Learn from the results reported from `since` on, which are new or may have changed.

        Their forecasts are worked out afresh, so that a correction leaves the record as if it had come first.
        `present_at` gives the estimate at steps of the history.
        """
        feedback, record, target = estimator.feedback, self.record, estimator.target
        start = max(int(feedback.reported.searchsorted(since)), 1)
        sampled = feedback.sampled[start:]
        outlook = Outlook.unknown(len(sampled))
        _, rows, known = np.intersect1d(sampled, record.errors.sampled[start:] + self.ahead, return_indices=True)
        outlook.put(rows, record.outlook, known + start)
        origins = target.moments_in(sampled) - self.ahead
        rows = np.flatnonzero(self._can_look_from(estimator, history, origins).all(axis=1))
        size = _STEPS_AT_ONCE // origins.shape[1]
        for part in (rows[first : first + size] for first in range(0, len(rows), size)):
            steps = history.step_at(origins[part].ravel())
            each = self._outlook(estimator, history, steps, present_at(steps))
            stages = each.stages.reshape(len(part), origins.shape[1], -1).mean(axis=1)
            outlook.put(part, Outlook(stages, each.variance.reshape(len(part), -1).mean(axis=1)))
        record.rewrite(start, feedback, outlook, self.ahead, target.coverage)

    def _can_look_from(self, estimator: TargetEstimator, history: History, origins: Times) -> Flags:
        """Tell which times are out of sample and on record, with all that a forecast from them needs still kept."""
        feedback, times = estimator.feedback, history.times[history.step_at(origins)]
        reach = max(estimator.reach, self.lag_spec.reach) * history.sampling.period
        has_steps = (times - reach >= history.times[0]) | (not history.steps.dropped)
        has_results = (feedback.state_at(times) >= estimator.memory) | (not feedback.dropped)
        return history.covers(origins) & (times > self.trained_until) & has_steps & has_results

    def forget(self, estimator: TargetEstimator) -> None:
        """Drop the rows that the estimator's feedback has dropped."""
        self.record.drop_oldest(estimator.feedback.dropped - self.record.dropped)

    def reset(self, estimator: TargetEstimator, now: int) -> None:
        """Go back to the record as training left it."""
        self.record = copy.deepcopy(self.training_record)
