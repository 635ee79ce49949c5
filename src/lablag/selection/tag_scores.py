"""A quick score of every tag at every lag, for very large tables. It reads only rows just before a sample."""

import numpy as np
from numba import uint64

from lablag._utils.arrays import Floats, Ints, held, quantiles, robust_std
from lablag._utils.compiled import filling_kernel

_POOLED, _WIDTHS = 4, 4  # so many lags make a wider average, and so many widths are tried: 1, 4, 16 and 64 lags
_NONE, _CLIP = np.float32(0), np.float32(4)  # robust standard deviations


def tag_score(column: Floats, rows: Ints, residuals: Floats) -> float:
    """Give a tag's largest squared correlation with the residuals, over its lags, averages and squares.

    `rows` has the shape (samples, lags). Both series are whitened first, since drift fakes a correlation of levels.
    """
    column = held(column)
    sample = column[rows.ravel()[:: rows.size // 4000 | 1]]
    if not len(sample := sample[~np.isnan(sample)]):
        return 0.0
    residuals = residuals - residuals.mean()
    autocorrelation = np.float32(np.clip(residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-300), 0, 0.95))
    white = (residuals[1:] - autocorrelation * residuals[:-1]).astype(np.float32)
    white -= white.mean()
    shapes = 2 * sum(rows.shape[1] // _POOLED**width for width in range(_WIDTHS))
    sums, scaling = np.zeros((5, shapes), np.float32), (quantiles(sample, 0.5)[0], 1 / robust_std(sample))
    _sum_whitened(column, rows, scaling, white, autocorrelation, sums)
    products, totals, squares = sums[:3]
    sizes = (squares - totals**2 / len(white)).clip(0) + 1e-3 * len(white)
    return float((products**2 / sizes).max()) / (float(white @ white) + 1e-30)


@filling_kernel
def _sum_whitened(
    column: Floats, rows: Ints, scaling: tuple[float, float], white: Floats, autocorrelation: np.float32, sums: Floats
) -> None:
    """Sum each whitened shape of a tag times the residuals, alone and squared. The last two rows are room to work.

    The shapes are the tag at each lag, then ever wider averages of those, and then the squares of all these.
    """
    products, totals, squares, now, before = sums[0], sums[1], sums[2], sums[3], sums[4]
    (centre, factor), lags, plain = scaling, rows.shape[1], sums.shape[1] // 2
    for sample in range(len(rows)):
        for lag in range(lags):
            now[lag] = (column[uint64(rows[sample, lag])] - centre) * factor
        for lag in range(lags):
            now[lag] = _NONE if np.isnan(now[lag]) else min(max(now[lag], -_CLIP), _CLIP)
        # Loops over whole slices need no check for a negative index, and so take several numbers at a time.
        narrow, wide, squared = now[:lags], now[lags:plain], now[plain:]
        while len(wide):
            count = len(narrow) // _POOLED
            for place in range(count):
                total = _NONE
                for part in range(_POOLED):
                    total += narrow[uint64(_POOLED * place + part)]
                wide[place] = total / _POOLED
            narrow, wide = wide[:count], wide[count:]
        for shape in range(plain):
            squared[shape] = now[shape] * now[shape]
        residual, is_counted = white[max(sample - 1, 0)], np.float32(sample > 0)
        for shape in range(len(now)):
            before[shape] = (now[shape] - autocorrelation * before[shape]) * is_counted
        for shape in range(len(now)):
            products[shape] += residual * before[shape]
        for shape in range(len(now)):
            totals[shape] += before[shape]
            squares[shape] += before[shape] * before[shape]
        now, before = before, now
