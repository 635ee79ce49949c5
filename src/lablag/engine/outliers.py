"""Find outliers among new lab results, such as a slipped decimal point, without mistaking a real shift for one."""

import numpy as np

from lablag._utils.arrays import Flags, Floats
from lablag.engine.feedback import FeedbackState

OUTLIER_DEVIATIONS = 6.0
CONFIRMING_RESULTS = 4  # in a row at a new level; fewer may all be mistyped
_NEIGHBOURS = 8  # results
_ABSURD = 1000.0  # robust standard deviations from the median: a code such as -9999, however often it is repeated


def is_absurd(values: Floats) -> Flags:
    """Tell which results no model may even see, since one that took 1e20 on trust would overflow."""
    return np.abs(values) > _ABSURD


def first_outlier(feedback: FeedbackState, rows: slice) -> int | None:
    """Find the first new result that is far from its estimate and the latest results, with none leading to it."""
    earlier = slice(rows.start - 1, rows.stop - 1)
    values = feedback.value[rows]
    errors = values - feedback.estimate[rows]
    limit = OUTLIER_DEVIATIONS * feedback.deviations(rows)
    nearest = np.abs(values[:, None] - feedback.recent[earlier, -_NEIGHBOURS:]).min(axis=1)
    led_up_to = 3 * (feedback.value[earlier] - feedback.estimate[earlier]) * errors > errors**2
    outlier = (np.abs(errors) > limit) & (nearest > limit) & ~led_up_to
    outlier &= ~feedback.outlier[rows] & ~feedback.in_training[rows]
    return rows.start + int(outlier.argmax()) if outlier.any() else None
