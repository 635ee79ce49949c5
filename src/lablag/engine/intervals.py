"""Intervals from errors made out of sample.

The members say how the uncertainty is shaped: larger long after a result, or far from known conditions. Recent
errors set its level, and a quantile of the errors so scaled sets the multiple that gives the wanted coverage.
"""

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag.engine.feedback import FeedbackState
from lablag.engine.target import normal_multiple
lazy from lablag.engine.trust.compiled import fill_blend

MEMORY = 300  # results
FAST_GAIN, SLOW_GAIN = 0.2, 0.01  # the level answers an upset at once, yet a calm spell does not shrink it for long
CAP = 4.0  # deviations
LEAST_LEVEL = 1e-3
_PRIOR_WEIGHT = 10  # results that the normal distribution's quantile counts for


def blended(
    feedback: FeedbackState, states: Ints, means: Floats, variances: Floats, *, as_given: bool = False
) -> Floats:
    """Give the blend's estimate, its deviation and a row of zeros, from the members' variances and their disagreement.

    A member with a variance of NaN has no say in the variance, and one with no weight still has some. `as_given` adds
    the confirmed shifts to the estimate, and puts the deviation at the level of recent errors.
    """
    state, found = (feedback.weights, feedback.level_shift, feedback.level), np.zeros((3, len(states)))
    fill_blend(state, states, means, variances, as_given, found)
    return found


def absorb(feedback: FeedbackState, rows: slice, coverage: float) -> None:
    """Score the blend's estimate of each result, and update the level and the multiple."""
    before = feedback.state_before(rows)
    answers = feedback.member_means[rows], feedback.member_variances[rows]
    feedback.estimate[rows], feedback.model_deviation[rows] = blended(feedback, before, *answers)[:2]
    sizes = np.abs(feedback.value[rows] - feedback.estimate[rows]) / feedback.model_deviation[rows]

    scores, normal = feedback.score, normal_multiple(coverage)
    state = feedback.mean_squares, feedback.level, feedback.scored, feedback.multiple
    (fast, slow), level, count, multiple = (column[rows.start - 1].tolist() for column in state)
    for row, size, then in zip(range(rows.start, rows.stop), sizes.tolist(), before.tolist(), strict=True):
        scores[row] = size / feedback.level[then]
        if not np.isnan(size):
            count += 1
            if not feedback.outlier[row]:
                square = min(size, CAP * level) ** 2
                fast += max(FAST_GAIN, 1 / (count + 2)) * (square - fast)
                slow += max(SLOW_GAIN, 1 / (count + 2)) * (square - slow)
                level = max(((fast + slow) / 2) ** 0.5, LEAST_LEVEL)
        if not np.isnan(size) and (not feedback.is_compact or feedback.in_training[row]):
            recent = np.sort(scores[max(0, row + 1 - MEMORY) : row + 1])
            usable = int(np.searchsorted(recent, np.inf))
            # The cap keeps a lab that often mistypes from making every interval useless.
            quantile = min(recent[min(int(coverage * (usable + 1)), usable - 1)], 3 * normal)
            multiple = (usable * quantile + _PRIOR_WEIGHT * normal) / (usable + _PRIOR_WEIGHT)
        for column, value in zip(state, ((fast, slow), level, count, multiple), strict=True):
            column[row] = value
    follow_usual_deviation(feedback, rows)


def follow_usual_deviation(feedback: FeedbackState, rows: slice) -> None:
    """Update the deviation that the estimate usually has, beside which an interval may be unusually wide."""
    usual, counts = float(feedback.usual_deviation[rows.start - 1]), feedback.scored[rows].tolist()
    for row, (deviation, count) in enumerate(zip(feedback.deviations(rows).tolist(), counts, strict=True), rows.start):
        if deviation > 0:
            usual = usual * (deviation / usual) ** max(SLOW_GAIN, 1 / max(count, 1)) if usual else deviation
        feedback.usual_deviation[row] = usual
