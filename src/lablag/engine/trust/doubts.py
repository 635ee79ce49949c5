"""Find the reasons to doubt an estimate. A fault or an unfamiliar value counts as far as the estimate leans on it."""

from dataclasses import dataclass

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints
from lablag.engine.feedback import FeedbackState
from lablag.engine.status import Reason
from lablag.engine.target import Target
from lablag.engine.trust.outliers import beyond_known_range
from lablag.preprocessing.faults import Fault
from lablag.preprocessing.inputs import PreparedSteps

# How far each cause may move the estimate before it is no longer good, in the estimate's own deviations.
FAILED_LIMIT, _SUSPECT_LIMIT, UNFAMILIAR_LIMIT = 0.3, 1.0, 0.5
GAP_LIMIT = 0.5
HELD_LIMIT = 1.0  # before it is bad
WIDE = 2.0  # times the usual deviation
IMPLAUSIBLE = 0.25  # of the range of the trusted results, beyond that range


@dataclass(frozen=True)
class JudgedEstimates:
    """A blend's estimates for some steps, on the internal scale, with what they rest on."""

    estimate: Floats
    half_width: Floats
    deviation: Floats  # if every tag is sound
    sensitivity: Floats  # (steps, channels)
    gap_error: float
    states: Ints  # rows of the feedback
    excess: Floats  # (steps, channels): how far each lies outside the familiar region
    is_far: Flags  # many lie far outside it
    usual_at_age: Floats | float  # the deviation that earlier batches had at that age, or 0


def doubts(answer: JudgedEstimates, steps: PreparedSteps, feedback: FeedbackState, target: Target) -> tuple[Ints, Ints]:
    """Give each step's `Reason` flags, and its tags' faults with a remark on those that are unfamiliar."""
    states, faults, excess = answer.states, steps.faults, answer.excess
    is_unfamiliar = answer.is_far | _moves(answer, answer.sensitivity * excess, UNFAMILIAR_LIMIT)
    (has_fault, is_held), usual = np.zeros((2, len(states)), bool), feedback.usual_deviation[states]
    if steps.held_too_long.any():
        is_held = _moves(answer, answer.sensitivity * np.sqrt(steps.lasting_variance) * steps.held_too_long, HELD_LIMIT)
    if faults.any():
        is_checked = steps.since <= feedback.newest[states, None]
        has_fault = _fault_matters(answer, steps, is_checked)
        faults = np.where(is_checked & (faults == Fault.JUMPED), np.int8(0), faults)
    if excess.any():
        faults, (rows, channels) = faults.copy(), excess.nonzero()
        cells = rows, steps.channel_tags[channels]
        faults[cells] = np.where(faults[cells] > 0, faults[cells], Fault.OUTSIDE_THE_TRAINING_REGION.value)
    run = feedback.distrusted_run[states]
    causes = {
        Reason.TAG_REMARK: faults.any(axis=1),
        Reason.TAG_FAULT: has_fault | is_unfamiliar,
        Reason.MOST_TAGS_FAILED: ~steps.working & ~steps.between_batches,
        Reason.NO_BATCH: steps.between_batches,
        Reason.UNSEEN_START: steps.unseen_start,
        Reason.HELD_TOO_LONG: is_held,
        Reason.WARMING_UP: steps.warming_up & (answer.gap_error > GAP_LIMIT * answer.deviation),
        Reason.LAB_OVERDUE: steps.times - feedback.newest[states] > target.overdue_after,
        Reason.RESULT_DISTRUSTED: feedback.outlier[states] & (run < 2),
        Reason.UNCONFIRMED_SHIFT: run >= 2,
        Reason.IMPLAUSIBLE: _is_implausible(answer, feedback, target),
        Reason.WIDE_INTERVAL: (answer.deviation > WIDE * np.maximum(usual, answer.usual_at_age)) & (usual > 0),
        Reason.NO_NUMBER: ~np.isfinite(answer.estimate + answer.half_width),
    }
    return np.array(list(causes)) @ list(causes.values()), faults


def _moves(answer: JudgedEstimates, effects: Floats, limit: float) -> Flags:
    """Tell where the channels' `effects` (steps, channels) may together move the estimate by `limit` deviations."""
    return np.vecdot(effects, effects) > (limit * answer.deviation) ** 2


def _fault_matters(answer: JudgedEstimates, steps: PreparedSteps, is_checked: Flags) -> Flags:
    """Tell where the estimate leans on a failed or noisy tag, or on a suspect one that no result has checked since."""
    faults = steps.faults[:, steps.channel_tags]
    # A spike is over by the next reading.
    variance = np.where(faults == Fault.SPIKING, steps.imputation_variance, steps.lasting_variance)
    is_open = (faults == Fault.NOISY) | (faults == Fault.SWAPPED) | ~is_checked[:, steps.channel_tags]
    failed = _moves(answer, answer.sensitivity * np.sqrt(variance), FAILED_LIMIT)
    return failed | _moves(answer, answer.sensitivity * steps.departures * is_open, _SUSPECT_LIMIT)


def _is_implausible(answer: JudgedEstimates, feedback: FeedbackState, target: Target) -> Flags:
    """Tell where the estimate is far from every result that the lab has reported, or is negative where none was."""
    if target.grades:
        return np.zeros(len(answer.states), bool)
    shown, shift = target.shown(answer.estimate), feedback.level_shift[answer.states]
    lowest = target.inverse_transform(feedback.lowest[answer.states] + shift.clip(max=0))
    is_far = beyond_known_range(feedback, answer.states, target.transform(shown) - shift) > IMPLAUSIBLE
    return is_far | ((shown < 0) & (lowest > -1e-9 * target.scale) & np.isfinite(lowest))
