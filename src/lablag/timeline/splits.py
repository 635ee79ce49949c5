"""The times at which a forward backtest refits."""

from collections.abc import Sequence

import numpy as np

from lablag._utils.arrays import Times

FEWEST_RESULTS = 20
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
