"""What the engine gives out, and the last stage that makes it: intervals, status, limits and grades."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.engine import intervals
from lablag.engine.blend import Blend
from lablag.engine.estimator import TargetEstimator
from lablag.engine.status import Reason, Status, status_of
from lablag.engine.trust import familiarity, outliers
from lablag.engine.trust.doubts import FAILED_LIMIT, Answer, doubts
from lablag.preprocessing.inputs import PreparedSteps
from lablag.timeline.windows import History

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

    @classmethod
    def blank(cls, times: Times, reason: Reason, tags: int, grades: int) -> Self:
        """Give steps that are bad and have no estimate."""
        count = len(times)
        estimate, lower, upper = np.full((3, count), np.nan)
        status, reasons, failed = (np.full(count, code) for code in (Status.BAD.value, reason.value, 0))
        faults, graded = np.zeros((count, tags), np.int8), np.full((count, grades and 1 + grades), np.nan)
        return cls(times, estimate, lower, upper, status, reasons, faults, failed, graded)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join runs of different steps into one, in time order."""
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([part.times for part in parts]), kind="stable")
        return cls(*(np.concatenate([getattr(part, one.name) for part in parts])[order] for one in fields(cls)))


def publish(estimator: TargetEstimator, history: History, steps: PreparedSteps, blend: Blend) -> Estimates:
    """Give a blend of the newest `steps` its interval and status, and put it in the target's units."""
    feedback, target, times, states = estimator.feedback, estimator.target, steps.times, blend.states
    process = familiarity.process_states(history, np.arange(len(history) - len(times), len(history)))
    excess, is_far = familiarity.excess(feedback, process, states)
    weights = feedback.weights[states]
    earlier: Floats = np.zeros(len(times))
    sensitivity = weights @ estimator.sensitivity
    if estimator.earlier_faults:
        earlier = estimator.earlier_faults.advance(steps, excess, weights, feedback.newest[states])
    from_inputs = np.vecdot(sensitivity**2, steps.imputation_variance) + earlier + blend.level_variance
    own = blend.deviation**2 * blend.share_left
    half_width = np.sqrt(
        own * feedback.multiple[states] ** 2 + from_inputs * intervals.normal_multiple(target.coverage) ** 2
    )
    answer = Answer(
        blend.estimate, half_width, blend.deviation, sensitivity, estimator.gap_error, states, excess, is_far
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
    # Until a distrusted result is settled, it may be right, and the interval covers that too.
    estimate, other = blend.estimate, blend.estimate + outliers.unsettled_shift(feedback, states)
    bounds = np.minimum(estimate, other) - half_width, estimate, np.maximum(estimate, other) + half_width
    lower, estimate, upper = target.shown(np.array(bounds))
    graded: Floats = np.empty((len(times), 0))
    if estimator.grading:
        deviation = np.sqrt(own + from_inputs) * target.scale
        grade, lower, upper, probabilities = estimator.grading.decide(estimate, deviation, target.coverage)
        estimate, graded = grade, np.column_stack([estimate, probabilities])
    return Estimates(times, estimate, lower, upper, status_of(reasons), reasons, faults, np.zeros_like(reasons), graded)
