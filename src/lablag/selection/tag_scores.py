"""A quick score of every tag at every lag, for very large tables. It reads only rows just before a sample."""

import numpy as np

from lablag._utils.arrays import Floats, Ints, evenly, robust_std

_WIDTHS = (1, 4, 16, 64)  # of the averages tried, in lags
_TAMED = 4.0  # spreads


def held(column: Floats) -> Floats:
    """Each missing reading replaced by the last one, if there has been one."""
    missing = np.isnan(column)
    return column[np.maximum.accumulate(np.where(missing, 0, np.arange(len(column))))] if missing.any() else column


def tag_score(column: Floats, rows: Ints, left: Floats) -> float:
    """Its largest squared correlation with `left`, over lags, averages, and its square. `rows` is (samples, lags).

    Both are taken less most of the sample before, since drift fakes a correlation of levels.
    """
    values = held(column)[rows]
    sample = values.ravel()[evenly(values.size, 4000)]
    if not len(sample := sample[~np.isnan(sample)]):
        return 0.0
    values = np.nan_to_num(((values - np.median(sample)) / robust_std(sample)).clip(-_TAMED, _TAMED).astype(np.float32))
    left = left - left.mean()
    kept = np.float32(np.clip(left[1:] @ left[:-1] / (left @ left + 1e-300), 0, 0.95))
    wanted = (left[1:] - kept * left[:-1]).astype(np.float32)
    wanted -= wanted.mean()
    best = 0.0
    for width in _WIDTHS:
        if width > 1:
            if values.shape[1] < 4:
                break
            ends = values.shape[1] // 4 * 4
            values = (values[:, 0:ends:4] + values[:, 1:ends:4] + values[:, 2:ends:4] + values[:, 3:ends:4]) / 4
        for shape in (values, values * values):
            white = shape[1:] - kept * shape[:-1]
            sizes = np.einsum("sl,sl->l", white, white) - white.sum(axis=0) ** 2 / len(white)
            best = max(best, float(((wanted @ white) ** 2 / (sizes + 1e-3 * len(white))).max()))
    return best / (float(wanted @ wanted) + 1e-30)
