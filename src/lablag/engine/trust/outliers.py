"""Weigh wrong lab results, such as a slipped decimal point, against real shifts.

A result far from its estimate is distrusted, and no model learns from it. So are those that follow it, while they lie
beyond all that the plant has done: a few mistyped results in a row look just like the start of a real shift. Once
enough results or an operator confirm the shift, the whole blend moves to the new level in one step.
"""

from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats, confirms
from lablag.engine.feedback import FeedbackState

OUTLIER_DEVIATIONS = 6.0
CONFIRMING_RESULTS = 4  # in a row at a new level; fewer may all be mistyped
AGREES = 4.0  # deviations
MARGIN = 0.1  # of the known range
NEIGHBOURS = 8  # results
ABSURD = 1000.0  # robust standard deviations from the median: a code such as -9999, however often it is repeated


class Surprise(NamedTuple):
    """A result that the members must not take as it is."""

    row: int
    shift: float | None  # the shift in level that it confirms, or None if it is distrusted


def is_absurd(values: Floats) -> Flags:
    """Tell which results no model may even see, since one that took 1e20 on trust would overflow."""
    return np.abs(values) > ABSURD


def first_surprise(feedback: FeedbackState, rows: slice, judged: int) -> Surprise | None:
    """Find the first new result after the row `judged` that is to be distrusted, or that confirms a shift."""
    earlier = slice(rows.start - 1, rows.stop - 1)
    errors, errors_before = (feedback.value[at] - feedback.estimate[at] for at in (rows, earlier))
    deviations = feedback.deviations(rows)
    sizes = np.abs(errors) / deviations
    if not (sizes > AGREES).any():
        return None
    nearest = np.abs(feedback.value[rows, None] - feedback.recent[earlier, -NEIGHBOURS:]).min(axis=1) / deviations
    outside = _beyond_known_range(feedback, earlier, feedback.value[rows] + feedback.signed_effect[rows]) > MARGIN
    run = feedback.distrusted_run[earlier]

    is_sudden = (sizes > OUTLIER_DEVIATIONS) & ~(3 * errors_before * errors > errors**2)
    starts = is_sudden & (nearest > np.where(outside, AGREES, OUTLIER_DEVIATIONS))
    goes_on = (run > 0) & outside & (sizes > AGREES)
    # Within the known range, or on the way back from an upset, a second result that agrees is enough.
    is_plausible = ~outside | confirms(-feedback.level_shift[rows], errors)
    repeats = (run > 0) & is_plausible & (sizes > OUTLIER_DEVIATIONS) & confirms(errors_before, errors)
    # The result that confirms a shift may itself be mistyped, so it must be within half or twice the one before.
    is_alike = (2 * errors_before - errors) * (2 * errors - errors_before) > 0
    is_confirmed = feedback.confirmed[rows] | ((run + 1 >= CONFIRMING_RESULTS) & is_alike)
    is_new = ~feedback.outlier[rows] & ~feedback.in_training[rows] & (np.arange(rows.start, rows.stop) > judged)
    if not (found := (starts | goes_on | repeats) & is_new).any():
        return None
    at = int(found.argmax())
    if not (repeats[at] or is_confirmed[at]):
        return Surprise(rows.start + at, None)
    is_steady = abs(errors[at] - errors_before[at]) < AGREES * deviations[at]
    return Surprise(rows.start + at, float((errors[at] + errors_before[at]) / 2 if is_steady else errors[at]))


def _beyond_known_range(feedback: FeedbackState, states: slice, values: Floats) -> Floats:
    """Give how far each value, less the level shift, lies outside the known range, as a share of that range."""
    lowest, highest = feedback.lowest[states], feedback.highest[states]
    beyond = np.maximum(lowest - values, values - highest).clip(0)
    return np.where(lowest <= highest, beyond, 0) / np.maximum(highest - lowest, 1e-9)


def absorb(feedback: FeedbackState, rows: slice) -> None:
    """Follow the range of the trusted results, and the runs of distrusted ones."""
    last, outlier = rows.start - 1, feedback.outlier[rows]
    trusted = np.where(outlier, np.nan, feedback.value[rows] + feedback.signed_effect[rows])
    feedback.lowest[rows] = np.fmin.accumulate(np.append(feedback.lowest[last], trusted))[1:]
    feedback.highest[rows] = np.fmax.accumulate(np.append(feedback.highest[last], trusted))[1:]
    # A code such as -9999 is no evidence of a shift, so it ends a run.
    suspect = outlier & ~is_absurd(feedback.measured[rows])
    counted = suspect.cumsum() + feedback.distrusted_run[last]
    feedback.distrusted_run[rows] = counted - np.maximum.accumulate(np.where(suspect, 0, counted))
