"""The states of the process in which lab results have confirmed the sensor. Any other state is unfamiliar."""

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints
from lablag.engine.feedback import FeedbackState

_CONFIRMS = 3.0  # deviations; a result further from its estimate confirms nothing
_MARGIN = 0.25  # of a channel's familiar range
_FAR, _MANY = 1.0, 0.3  # that range again; and a share of the channels


def widest(windows: list[Floats]) -> int:
    """Find which of an estimator's windows has the most channels. Familiarity is judged on that one."""
    return max(range(len(windows)), key=lambda place: windows[place].shape[2])


def summarised(windows: Floats) -> Floats:
    """Describe windows (rows, bands, channels) by their newest band and their mean: (rows, 2, channels)."""
    return np.stack([windows[:, -1], windows.mean(axis=1, dtype=np.float64)], axis=1, dtype=np.float32)


def absorb(feedback: FeedbackState, rows: slice) -> None:
    """Widen the familiar region to the samples that the models were fitted to, or that bore their estimate out."""
    agrees = np.abs(feedback.value[rows] - feedback.estimate[rows]) < _CONFIRMS * feedback.deviations(rows)
    states = summarised(feedback.windows[widest(feedback.windows)][rows])
    states[feedback.outlier[rows] | ~(agrees | feedback.in_training[rows])] = np.nan
    for column, extreme in ((feedback.familiar_low, np.fmin), (feedback.familiar_high, np.fmax)):
        column[rows] = extreme(extreme.accumulate(states), column[rows.start - 1])


def excess(feedback: FeedbackState, windows: Floats, states: Ints) -> tuple[Floats, Flags]:
    """Give how far each channel lies outside the familiar region, and the steps at which many lie far outside it.

    The latter count even if the estimate ignores those channels, since it could learn nothing of them there.
    """
    low, high, now = feedback.familiar_low[states], feedback.familiar_high[states], summarised(windows)
    width = high - low
    beyond = (np.maximum(low - now, now - high) - _MARGIN * width).clip(0)
    far = (beyond > _FAR * width + 1e-3).any(axis=1).sum(axis=1)
    return beyond.mean(axis=1), far >= max(_MANY * windows.shape[2], min(2, windows.shape[2]))
