"""A quick score of every tag at every lag, for very large tables. It reads only rows just before a sample."""

import numpy as np

from lablag._utils.arrays import Floats, Ints, evenly, held, quantiles, robust_std
from lablag._utils.compiled import filling_kernel

_POOLED, _WIDTHS = 4, 4  # so many lags make a wider average, and so many widths are tried: 1, 4, 16 and 64 lags
_CLIP = 4.0  # robust standard deviations


def tag_score(column: Floats, rows: Ints, residuals: Floats) -> float:
    """Give a tag's largest squared correlation with the residuals, over its lags, averages and squares.

    `rows` has the shape (samples, lags). Both series are whitened first, since drift fakes a correlation of levels.
    """
    column = held(column)
    sample = column[rows.ravel()[evenly(rows.size, 4000)]]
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
    column: Floats, rows: Ints, scaling: tuple[float, float], white: Floats, autocorrelation: float, sums: Floats
) -> None:
    """Sum each whitened shape of a tag times the residuals, alone and squared. The last two rows are room to work.

    The shapes are the tag at each lag, then ever wider averages of those, and then the squares of all these.
    """
    products, totals, squares, now, before = sums[0], sums[1], sums[2], sums[3], sums[4]
    (centre, factor), lags, plain = scaling, rows.shape[1], sums.shape[1] // 2
    for sample in range(len(rows)):
        for lag in range(lags):
            value = (column[rows[sample, lag]] - centre) * factor
            now[lag] = 0.0 if np.isnan(value) else min(max(value, -_CLIP), _CLIP)
        start, stop = 0, lags
        while stop < plain:
            for wide in range((stop - start) // _POOLED):
                total = 0.0
                for narrow in range(_POOLED):
                    total += now[start + _POOLED * wide + narrow]
                now[stop + wide] = total / _POOLED
            start, stop = stop, stop + (stop - start) // _POOLED
        for shape in range(plain):
            now[plain + shape] = now[shape] * now[shape]
        residual = white[max(sample - 1, 0)]
        for shape in range(len(now) if sample else 0):
            whitened = now[shape] - autocorrelation * before[shape]
            products[shape] += residual * whitened
            totals[shape] += whitened
            squares[shape] += whitened * whitened
        now, before = before, now
