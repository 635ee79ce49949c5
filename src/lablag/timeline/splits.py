"""The times at which a forward backtest refits."""

from collections.abc import Sequence

import numpy as np

from lablag._utils.arrays import Times
from lablag.timeline.batches import batch_starts
from lablag.timeline.clock import SECOND
from lablag.timeline.readings import Readings
from lablag.timeline.steps import Sampling

FEWEST_RESULTS = 20
FEWEST_OF_BATCHES = 10  # results, since a batch may have only one
_FEWEST_TO_TRAIN = 8
_WARM_UP_SHARE = 0.25
_SCORED_FROM = 0.4


def forward_cuts(report_times: Sequence[Times], folds: int) -> list[int]:
    """Choose the time of each refit of a forward backtest, given each target's report times.

    The first starts a warm-up fold, which is not scored: it supplies the first errors made out of sample.
    """
    shares = [_WARM_UP_SHARE, *np.linspace(_SCORED_FROM, 1, folds, endpoint=False)]

    def cut(times: Times, share: float, fold: int) -> int:
        """Find when `share` of the results had been reported, or later if that leaves too few to train on."""
        return int(times[min(max(round(share * len(times)), _FEWEST_TO_TRAIN + 2 * fold), len(times)) - 1])

    return sorted({max(cut(times, share, fold) for times in report_times) for fold, share in enumerate(shares)})


def cuts_between_batches(steps: Readings, column: str) -> Times:
    """Give the moment just before each batch but the first, which are the only times at which batches may be cut."""
    starts = batch_starts(steps, column, Sampling.of(steps.times).period)[1:]
    return np.maximum(starts - SECOND, steps.times[steps.times.searchsorted(starts) - 1])


def nearest_cut(allowed: Times, time: int) -> int:
    """Pick the allowed cut that is nearest to a time."""
    return int(allowed[np.abs(allowed - time).argmin()])


def count_after(times: Times, cuts: Times) -> Times:
    """Count the times that are later than each cut."""
    return len(times) - np.sort(times).searchsorted(cuts, "right")
