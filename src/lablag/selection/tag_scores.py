"""A quick score of every tag at every lag, for very large tables. It reads only rows just before a sample."""

import numpy as np

from lablag._utils.arrays import Floats, Ints, evenly, quantiles, robust_std

_WIDTHS = (1, 4, 16, 64)  # of the averages tried, in lags
_CLIP = 4.0  # robust standard deviations


def held(column: Floats) -> Floats:
    """Replace each missing reading by the last one before it, if there has been one (a zero-order hold)."""
    missing = np.isnan(column)
    return column[np.maximum.accumulate(np.where(missing, 0, np.arange(len(column))))] if missing.any() else column


def tag_score(column: Floats, rows: Ints, residuals: Floats) -> float:
    """Give a tag's largest squared correlation with the residuals, over its lags, averages and squares.

    `rows` has the shape (samples, lags). Both series are whitened first, since drift fakes a correlation of levels.
    """
    values = held(column).take(rows)
    sample = values.ravel()[evenly(values.size, 4000)]
    if not len(sample := sample[~np.isnan(sample)]):
        return 0.0
    values -= quantiles(sample, 0.5)[0]
    values /= robust_std(sample)
    values = values.clip(-_CLIP, _CLIP, out=values).astype(np.float32, copy=False)
    if np.isnan(column[0]):  # nothing else is missing once it is held
        values[np.isnan(values)] = 0
    residuals = residuals - residuals.mean()
    autocorrelation = np.float32(np.clip(residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-300), 0, 0.95))
    white_residuals = (residuals[1:] - autocorrelation * residuals[:-1]).astype(np.float32)
    white_residuals -= white_residuals.mean()
    # A whitened table is never made. Its sums follow from the plain one's, with the filter's transpose on the weights.
    weights = np.pad([white_residuals, np.ones_like(white_residuals)], ((0, 0), (1, 1)))
    weights = weights[:, :-1] - autocorrelation * weights[:, 1:]
    best, count = 0.0, len(white_residuals)
    for width in _WIDTHS:
        if width > 1:
            if values.shape[1] < 4:
                break
            ends = values.shape[1] // 4 * 4
            values = (values[:, 0:ends:4] + values[:, 1:ends:4] + values[:, 2:ends:4] + values[:, 3:ends:4]) / 4
        for shape in (values, values * values):
            (products, sums), squares = weights @ shape, np.einsum("sl,sl->l", shape, shape)
            sizes = squares - shape[0] ** 2 + autocorrelation**2 * (squares - shape[-1] ** 2) - sums**2 / count
            sizes -= 2 * autocorrelation * np.einsum("sl,sl->l", shape[1:], shape[:-1])
            best = max(best, float((products**2 / (sizes.clip(0) + 1e-3 * count)).max()))
    return best / (float(white_residuals @ white_residuals) + 1e-30)
