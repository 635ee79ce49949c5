"""A quick score of every tag at every lag, for very large tables. It reads only rows just before a sample."""

import numpy as np

from lablag._utils.arrays import Floats, Ints, evenly, robust_std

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
    values = held(column)[rows]
    sample = values.ravel()[evenly(values.size, 4000)]
    if not len(sample := sample[~np.isnan(sample)]):
        return 0.0
    values = np.nan_to_num(((values - np.median(sample)) / robust_std(sample)).clip(-_CLIP, _CLIP).astype(np.float32))
    residuals = residuals - residuals.mean()
    autocorrelation = np.float32(np.clip(residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-300), 0, 0.95))
    white_residuals = (residuals[1:] - autocorrelation * residuals[:-1]).astype(np.float32)
    white_residuals -= white_residuals.mean()
    best = 0.0
    for width in _WIDTHS:
        if width > 1:
            if values.shape[1] < 4:
                break
            ends = values.shape[1] // 4 * 4
            values = (values[:, 0:ends:4] + values[:, 1:ends:4] + values[:, 2:ends:4] + values[:, 3:ends:4]) / 4
        for shape in (values, values * values):
            white = shape[1:] - autocorrelation * shape[:-1]
            sizes = np.einsum("sl,sl->l", white, white) - white.sum(axis=0) ** 2 / len(white)
            best = max(best, float(((white_residuals @ white) ** 2 / (sizes + 1e-3 * len(white))).max()))
    return best / (float(white_residuals @ white_residuals) + 1e-30)
