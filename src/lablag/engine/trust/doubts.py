"""Find the reasons to doubt an estimate. A fault or an unfamiliar value counts as far as the estimate leans on it."""

from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag.engine.blend import Blend
from lablag.engine.feedback import FeedbackState
from lablag.engine.target import Target, normal_multiple
from lablag.preprocessing.prepared import PreparedSteps
lazy from lablag.engine.trust.compiled import judge


class Judgement(NamedTuple):
    """Some steps' estimates with their bounds and status."""

    bounds: Floats  # (3, steps) on the internal scale: the estimate, lower and upper. Then the same of any forecast
    from_inputs: Floats  # the variance that doubts about the inputs add
    reasons: Ints
    status: Ints
    faults: Ints  # (steps, tags), with a remark on those that are unfamiliar
    excess: Floats  # (steps, channels): how far each lies outside the familiar region


def judged(
    feedback: FeedbackState,
    target: Target,
    sensitivity: Floats,
    gap_error: float,
    steps: PreparedSteps,
    process: Floats,
    blend: Blend,
    forecast: Floats,
    reasons: Ints | int,
    variance: Floats | float,
    usual: Floats | float,
) -> Judgement:
    """Judge a blend of some steps, at which the `process` is as `process_states` describes it.

    `forecast` is its value and half-width (2, steps), or has no rows. The caller may have `reasons` of its own, a
    `variance` to add, and a deviation that is `usual` at this age of a batch.
    """
    count = len(blend.states)
    others, codes = np.empty((3, count)), np.empty((2, count), np.int64)
    others[0], others[1], others[2], codes[0] = variance, blend.share_left, usual, reasons
    numbers, faults = np.empty((7 if len(forecast) else 4, count)), np.empty(steps.faults.shape, np.int8)
    excess = np.empty(steps.values.shape)
    judge(
        (blend.estimate, blend.deviation, blend.states, others, forecast),
        (
            steps.times, process, steps.imputation_variance, steps.lasting_variance, steps.departures, steps.faults,
            steps.since, steps.working, steps.warming_up, steps.held_too_long, steps.between_batches,
            steps.unseen_start, steps.channel_tags,
        ),
        (
            feedback.weights, feedback.multiple, feedback.usual_deviation, feedback.newest, feedback.distrusted_run,
            feedback.outlier, feedback.level_shift, feedback.lowest, feedback.highest, feedback.value,
            feedback.estimate, feedback.familiar_low, feedback.familiar_high,
        ),
        (sensitivity, target.landmarks, target.overdue_after, normal_multiple(target.coverage), gap_error),
        (numbers, codes, faults, excess),
    )  # fmt: skip
    return Judgement(numbers[1:], numbers[0], codes[0], codes[1], faults, excess)
