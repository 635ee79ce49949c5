"""What the engine gives out, and the last stage that makes it: intervals, status, limits and grades."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.engine import intervals
from lablag.engine.blend import Blend
from lablag.engine.estimator import TargetEstimator
from lablag.engine.forecasting.forecaster import Forecast
from lablag.engine.status import Reason, Status, status_of
from lablag.engine.trust import familiarity, outliers
from lablag.engine.trust.doubts import FAILED_LIMIT, JudgedEstimates, doubts
from lablag.engine.trust.usual_width import DeviationsByAge
from lablag.preprocessing.inputs import PreparedSteps
from lablag.timeline.windows import History

FORECAST_COLUMNS = ("forecast", "forecast_lower", "forecast_upper")
_NEW_LEVEL_LIMIT = 0.8  # deviations of the estimate by which a new level's effect may still be wrong


@dataclass(frozen=True)
class Estimates:
    """One target's estimates at a run of steps, in the target's own units."""

    times: Times
    estimate: Floats
    lower: Floats
    upper: Floats
    status: Ints
    reasons: Ints  # the `Reason` flags of each step
    faults: Ints  # (steps, tags): the `Fault` of each tag
    failed_condition: Ints  # the place of the first run condition that failed, where one did
    graded: Floats  # (steps, 1 + grades): the continuous value and each grade's probability. No columns if not graded
    forecast: Floats  # (steps, 3): as in `FORECAST_COLUMNS`. No columns if the sensor does not look ahead

    @classmethod
    def blank(cls, times: Times, reason: Reason, tags: int, grades: int, *, looks_ahead: bool = False) -> Self:
        """Give steps that are bad and have no estimate."""
        count = len(times)
        estimate, lower, upper = np.full((3, count), np.nan)
        status, reasons, failed = (np.full(count, code) for code in (Status.BAD.value, reason.value, 0))
        faults, graded = np.zeros((count, tags), np.int8), np.full((count, grades and 1 + grades), np.nan)
        forecast = np.full((count, len(FORECAST_COLUMNS) * looks_ahead), np.nan)
        return cls(times, estimate, lower, upper, status, reasons, faults, failed, graded, forecast)

    def __getitem__(self, steps: Flags) -> Self:
        return type(self)(*(column[steps] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join runs of different steps into one, in time order."""
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([part.times for part in parts]), kind="stable")
        return cls(*(np.concatenate([getattr(part, one.name) for part in parts])[order] for one in fields(cls)))


def publish(
    estimator: TargetEstimator,
    history: History,
    steps: PreparedSteps,
    blend: Blend,
    forecast: Forecast | None = None,
    by_age: DeviationsByAge | None = None,
) -> Estimates:
    """Give a blend of the newest `steps` its interval and status, and put it and any forecast in the target's units."""
    feedback, target, times, states = estimator.feedback, estimator.target, steps.times, blend.states
    places = np.arange(len(history) - len(times), len(history))
    process = familiarity.process_states(history, places)
    excess, is_far = familiarity.excess(feedback, process, states)
    weights = feedback.weights[states]
    earlier: Floats = np.zeros(len(times))
    sensitivity = weights @ estimator.sensitivity
    if estimator.earlier_faults:
        earlier = estimator.earlier_faults.advance(steps, excess, weights, feedback.newest[states])
    from_inputs = np.vecdot(sensitivity**2, steps.imputation_variance) + earlier + blend.level_variance
    own = blend.deviation**2 * blend.share_left
    widening = from_inputs * intervals.normal_multiple(target.coverage) ** 2
    half_width = np.sqrt(own * feedback.multiple[states] ** 2 + widening)
    usual = by_age.advance(feedback, history, places, blend.deviation) if by_age else 0.0
    answer = JudgedEstimates(
        blend.estimate, half_width, blend.deviation, sensitivity, estimator.gap_error, states, excess, is_far, usual
    )
    reasons, faults = doubts(answer, steps, feedback, target)
    if estimator.earlier_faults:
        reasons |= Reason.EARLIER_FAULT.value * (earlier > (FAILED_LIMIT * blend.deviation) ** 2)
    if estimator.spectrum:
        reasons |= [Reason.HIGH_T2, Reason.HIGH_Q] @ familiarity.unusual_spectra(
            feedback, estimator.spectrum, process, states
        )
    if estimator.campaigns:
        reasons |= Reason.TAG_FAULT.value * (blend.level_variance > (_NEW_LEVEL_LIMIT * blend.deviation) ** 2)
    if blend.analyzer:
        (tag, fault, is_doubtful), faults = blend.analyzer, faults.copy()
        faults[:, tag] = fault
        reasons |= Reason.TAG_REMARK.value * (fault > 0) | Reason.TAG_FAULT.value * is_doubtful
    shift = outliers.unsettled_shift(feedback, states)
    estimate, lower, upper = target.shown(_with_bounds(blend.estimate, half_width, shift))
    graded: Floats = np.empty((len(times), 0))
    ahead: Floats = np.empty((len(times), 0))
    if forecast:
        reasons |= Reason.UNTESTED_AGE.value * forecast.is_early
        ahead = target.shown(_with_bounds(forecast.value, np.sqrt(forecast.half_width**2 + widening), shift)).T
    if estimator.grading:
        deviation = np.sqrt(own + from_inputs) * target.scale
        grade, lower, upper, probabilities = estimator.grading.decide(estimate, deviation, target.coverage)
        estimate, graded = grade, np.column_stack([estimate, probabilities])
    status, failed_condition = status_of(reasons), np.zeros_like(reasons)
    return Estimates(times, estimate, lower, upper, status, reasons, faults, failed_condition, graded, ahead)


def _with_bounds(value: Floats, half_width: Floats, unsettled_shift: Floats) -> Floats:
    """Stack a value and its bounds. Until a distrusted result is settled it may be right, so they cover that too."""
    other = value + unsettled_shift
    return np.array([value, np.minimum(value, other) - half_width, np.maximum(value, other) + half_width])
