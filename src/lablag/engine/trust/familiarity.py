"""The states of the process in which lab results have confirmed the sensor. Any other state is unfamiliar."""

from functools import cache

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints
from lablag.engine.feedback import FeedbackState
from lablag.preprocessing.spectrum import SpectrumModel
from lablag.timeline.windows import History, LagSpec

EDGES = (0, 1, 16)
CONFIRMS = 3.0  # deviations; a result further from its estimate confirms nothing
MARGIN = 0.25  # of a channel's familiar range
_SPECTRUM_MARGIN = 1.5
FAR, MANY = 1.0, 0.3  # that range again; and a share of the channels


def process_states(history: History, steps: Ints) -> Floats:
    """Describe the process at some steps by every channel's value and its recent mean: (steps, 2, channels)."""
    return history.windows(steps, _all_channels(history.channels))


@cache
def _all_channels(count: int) -> LagSpec:
    """Give the lags that describe a state of the process."""
    return LagSpec(EDGES, tuple(range(count)))


def absorb(feedback: FeedbackState, rows: slice, spectrum: SpectrumModel | None) -> None:
    """Widen the familiar region to the samples that the models were fitted to, or that bore their estimate out."""
    agrees = np.abs(feedback.value[rows] - feedback.estimate[rows]) < CONFIRMS * feedback.deviations(rows)
    states = feedback.process[rows].copy()
    states[feedback.outlier[rows] | ~(agrees | feedback.in_training[rows])] = np.nan
    for column, extreme in ((feedback.familiar_low, np.fmin), (feedback.familiar_high, np.fmax)):
        column[rows] = extreme(extreme.accumulate(states), column[rows.start - 1])
    if spectrum and (highest := feedback.familiar_spectrum) is not None:
        highest[rows] = np.fmax(np.fmax.accumulate(spectrum.statistics(states[:, -1])), highest[rows.start - 1])


def unusual_spectra(feedback: FeedbackState, spectrum: SpectrumModel, now: Floats, states: Ints) -> Flags:
    """Tell at which steps T², and at which Q, is well above any that a result has confirmed: (2, steps)."""
    assert feedback.familiar_spectrum is not None
    return (spectrum.statistics(now[:, -1]) > _SPECTRUM_MARGIN * feedback.familiar_spectrum[states]).T
