"""Intervals from errors made out of sample.

The members say how the uncertainty is shaped: larger long after a result, or far from known conditions. Recent
errors set its level, and a quantile of the errors so scaled sets the multiple that gives the wanted coverage.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from lablag.arrays import Floats
from lablag.engine.ledger import Ledger, state_before

MEMORY = 300  # results
_LEVEL_GAIN = 0.05
_CAP = 4.0  # deviations
_PRIOR_WEIGHT = 10  # results that the normal distribution's quantile counts for


def normal_multiple(coverage: float) -> float:
    return NormalDist().inv_cdf((1 + coverage) / 2)


def shape(weights: Floats, variances: Floats) -> Floats:
    """The members' mean deviation. One with a variance of NaN has no say, and one with no weight still has some."""
    say = np.where(np.isnan(variances), 0, weights + 0.1)
    total = say.sum(axis=1)
    return np.sqrt(np.nansum(say * variances, axis=1) / np.where(total > 0, total, np.nan))


def first_row(coverage: float) -> dict[str, Any]:
    return {
        "estimate": np.nan,
        "shape": np.nan,
        "score": np.nan,
        "level": 1.0,
        "scores counted": 0,
        "multiple": normal_multiple(coverage),
    }


def absorb(ledger: Ledger, rows: slice, coverage: float) -> None:
    """Score the blend's estimate of each result, and update the level and the multiple."""
    before = state_before(ledger, rows)
    weights = ledger["weights"][before]
    ledger["estimate"][rows] = (weights * ledger["member estimates"][rows]).sum(axis=1)
    ledger["shape"][rows] = shape(weights, ledger["member variances"][rows])
    sizes = np.abs(ledger["value"][rows] - ledger["estimate"][rows]) / ledger["shape"][rows]
    scores, levels, counted, multiples = (ledger[name] for name in ("score", "level", "scores counted", "multiple"))
    normal = normal_multiple(coverage)
    for row, size, then, wild in zip(
        range(rows.start, rows.stop), sizes.tolist(), before, ledger["wild"][rows], strict=True
    ):
        level, count, multiple = levels[row - 1], int(counted[row - 1]), multiples[row - 1]
        scores[row] = size / levels[then]
        if size == size:
            count += 1
            if not wild:
                gain = max(_LEVEL_GAIN, 1 / (count + 2))
                level = max((level**2 + gain * (min(size, _CAP * level) ** 2 - level**2)) ** 0.5, 1e-3)
            recent = np.sort(scores[max(0, row + 1 - min(count, MEMORY)) : row + 1])
            usable = int(np.searchsorted(recent, np.inf))
            quantile = recent[min(int(coverage * (usable + 1)), usable - 1)]
            multiple = (usable * min(quantile, 3 * normal) + _PRIOR_WEIGHT * normal) / (usable + _PRIOR_WEIGHT)
        levels[row], counted[row], multiples[row] = level, count, multiple
