"""Where a forward backtest refits."""

from collections.abc import Sequence

import numpy as np

from lablag._utils.arrays import Times

FEWEST_RESULTS = 20
_FEWEST_TO_TRAIN = 8
_WARM_UP_SHARE = 0.25
_SCORED_FROM = 0.4


def forward_cuts(report_times: Sequence[Times], folds: int) -> list[int]:
    """The time of each refit, given each target's report times.

    The first starts a warm-up fold, which is not scored: it supplies the first errors made out of sample.
    """
    shares = [_WARM_UP_SHARE, *np.linspace(_SCORED_FROM, 1, folds, endpoint=False)]

    def cut(times: Times, share: float, place: int) -> int:
        return int(times[min(max(round(share * len(times)), _FEWEST_TO_TRAIN + 2 * place), len(times)) - 1])

    return sorted({max(cut(times, share, place) for times in report_times) for place, share in enumerate(shares)})
