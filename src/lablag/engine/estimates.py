"""What the engine gives out, and the last stage that makes it: intervals, status, limits and grades."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.engine.blend import Blend
from lablag.engine.estimator import TargetEstimator
from lablag.engine.forecasting.forecaster import Forecast
from lablag.engine.status import Reason, Status
from lablag.engine.trust import familiarity
from lablag.engine.trust.doubts import judged
from lablag.engine.trust.limits import FAILED_LIMIT
from lablag.engine.trust.usual_width import DeviationsByAge, early_widening
from lablag.preprocessing.prepared import PreparedSteps
from lablag.timeline.windows import History

FORECAST_COLUMNS = ("forecast", "forecast_lower", "forecast_upper")
_NO_FORECAST = np.empty((0, 0))
_NEW_LEVEL_LIMIT = 0.8  # deviations of the estimate by which a new level's effect may still be wrong


@dataclass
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
    places: Ints,
    blend: Blend,
    forecast: Forecast | None,
    by_age: DeviationsByAge | None,
) -> Estimates:
    """Give a blend its interval and status, and put it and any forecast in the target's units.

    `places` are those of the `steps` in the history.
    """
    feedback, target, times, states = estimator.feedback, estimator.target, steps.times, blend.states
    count, process = len(times), familiarity.process_states(history, places)
    ahead, none = np.array([forecast.value, forecast.half_width]) if forecast else _NO_FORECAST, np.empty((count, 0))
    usual = by_age.advance(feedback, history, places, blend.deviation) if by_age else 0.0
    reasons: Ints | int = Reason.UNTESTED_AGE.value * forecast.is_early if forecast else 0
    variance, own = blend.level_variance, (feedback, target, estimator.sensitivity, estimator.gap_error)
    if history.starts is not None:
        wider = early_widening(feedback, target.coverage, history.starts, times, states)
        blend = replace(blend, share_left=blend.share_left * wider**2)
    if estimator.earlier_faults:
        excess = judged(*own, steps, process, blend, ahead, 0, 0.0, 0.0).excess
        earlier = estimator.earlier_faults.advance(steps, excess, feedback.weights[states], feedback.newest[states])
        reasons |= Reason.EARLIER_FAULT.value * (earlier > (FAILED_LIMIT * blend.deviation) ** 2)
        variance = variance + earlier
    if estimator.spectrum:
        unusual = familiarity.unusual_spectra(feedback, estimator.spectrum, process, states)
        reasons |= [Reason.HIGH_T2, Reason.HIGH_Q] @ unusual
    if any(one.has_begun for one in estimator.campaigns):
        reasons |= Reason.TAG_FAULT.value * (blend.level_variance > (_NEW_LEVEL_LIMIT * blend.deviation) ** 2)
    if blend.analyzer:
        tag, fault, is_doubtful = blend.analyzer
        reasons |= Reason.TAG_REMARK.value * (fault > 0) | Reason.TAG_FAULT.value * is_doubtful
    found = judged(*own, steps, process, blend, ahead, reasons, variance, usual)
    if blend.analyzer:
        found.faults[:, tag] = fault
    shown, graded = target.shown(found.bounds), none
    estimate, lower, upper = shown[0], shown[1], shown[2]
    if estimator.grading:
        deviation = np.sqrt(blend.deviation**2 * blend.share_left + found.from_inputs) * target.scale
        grade, lower, upper, probabilities = estimator.grading.decide(estimate, deviation, target.coverage)
        estimate, graded = grade, np.column_stack([estimate, probabilities])
    verdict = found.status, found.reasons, found.faults, np.zeros(count, np.int64)
    return Estimates(times, estimate, lower, upper, *verdict, graded, shown[3:].T if forecast else none)
