"""The responses of first order with dead time that an input may have, each as a regressor at the sample times."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.signal import lfilter

from lablag._utils.arrays import Floats, Ints

_MOST_DEAD_TIMES, _TIME_CONSTANTS = 64, 36
_QUICKEST = 0.5  # steps
_SHORT = 5.0  # steps; dead times up to about this are equally likely, and longer ones ever less so


@dataclass(frozen=True)
class CandidateResponses:
    """A grid of dead times and time constants, in steps, with one input's response to each at a gain of 1."""

    dead_times: Ints
    time_constants: Floats
    log_prior: Floats
    regressors: Floats  # (samples, candidates)

    @classmethod
    def of(cls, series: Floats, steps: Ints, earliest: int, latest: int, slowest: float) -> Self:
        """Filter and delay an input's `series`, and read it at the samples' `steps`."""
        # Where there are too many dead times to try each, the short ones are spaced most closely.
        spaced = np.geomspace(_MOST_DEAD_TIMES / 4, latest - earliest + _MOST_DEAD_TIMES / 4, _MOST_DEAD_TIMES)
        lags = np.arange(earliest, latest + 1)
        if len(lags) > _MOST_DEAD_TIMES:
            lags = np.unique(earliest + (spaced - _MOST_DEAD_TIMES / 4).round().astype(int))
        constants = np.append(0, np.geomspace(_QUICKEST, max(slowest, 2), _TIME_CONSTANTS - 1))
        rows = (steps[:, None] - lags).clip(0)
        regressors = np.hstack([first_order(series, constant)[rows] for constant in constants.tolist()])
        prior = np.diff(lags, append=lags[-1] + 1) / (lags - earliest + _SHORT)
        return cls(
            np.tile(lags, len(constants)),
            constants.repeat(len(lags)),
            np.tile(np.log(prior), len(constants)),
            regressors,
        )


def first_order(series: Floats, time_constant: float) -> Floats:
    """Pass a series through a first-order lag that starts from rest."""
    kept = np.exp(-1 / time_constant) if time_constant else 0.0
    return series[0] + lfilter([1 - kept], [1.0, -kept], series - series[0])


def step_responses(gains: Floats, dead_times: Floats, time_constants: Floats, lags: Floats) -> Floats:
    """Give the responses (draws, lags) to a unit step, as `first_order` has them: a step is read within its period."""
    ages = (lags + 1 - dead_times[:, None]).clip(0)
    return gains[:, None] * -np.expm1(-ages / np.maximum(time_constants[:, None], 1e-9))
