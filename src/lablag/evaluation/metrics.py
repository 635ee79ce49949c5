"""The errors of a run of estimates, and how sure a ratio of two errors is."""

import numpy as np
lazy from scipy.special import ndtri, stdtrit

from lablag._utils.arrays import Floats, Times

FEWEST_BATCHES_TO_TELL = 5  # of fewer, luck alone wins every one more often than once in twenty
_DRAWS = 1000  # of a bootstrap


def scores(measured: Floats, estimate: Floats) -> dict[str, float | None]:
    """Give RMSE, MAE, R² and MAPE in percent. R² of a constant and MAPE with a zero are undefined, and None."""
    errors = estimate - measured
    return {
        "rmse": rmse(measured, estimate),
        "mae": float(np.abs(errors).mean()),
        "r2": float(1 - (errors**2).mean() / measured.var()) if np.ptp(measured) else None,
        "mape": float(100 * np.abs(errors / measured).mean()) if measured.all() else None,
    }


def rmse(measured: Floats, estimate: Floats) -> float:
    """Give the root mean square error."""
    return float(np.sqrt(((estimate - measured) ** 2).mean()))


def error_ratio_range(measured: Floats, estimate: Floats, rival: Floats) -> tuple[float, float]:
    """Give a 90% range for the ratio of two RMSEs, by a bootstrap of blocks, since neighbouring errors are alike."""
    squares = np.stack([estimate - measured, rival - measured]) ** 2
    return _resampled_ratio(squares, max(2, round(np.sqrt(len(measured)))))


def batch_ratio_range(measured: Floats, estimate: Floats, rival: Floats, batches: Times) -> tuple[float, float]:
    """Give that range by resampling whole batches. With very few, it always takes in a ratio of 1."""
    places = np.unique(batches, return_inverse=True)[1]
    squares = np.stack([np.bincount(places, (one - measured) ** 2) for one in (estimate, rival)])
    count, (own, rivals) = squares.shape[1], squares.sum(axis=1) + 1e-12 * squares.sum() + 1e-300
    ratio, ends = np.sqrt(own / rivals), np.array(_resampled_ratio(squares, int(np.cbrt(count))))
    if count >= FEWEST_BATCHES_TO_TELL:  # a bootstrap of few is too narrow, as the normal is beside Student's t
        ends = ratio * (ends / ratio) ** (stdtrit(count - 1, 0.95) / ndtri(0.95) * np.sqrt(count / (count - 1)))
    else:
        ends = np.append(ends, [1, ratio**2])
    return float(ends.min()), float(ends.max())


def _resampled_ratio(squares: Floats, length: int) -> tuple[float, float]:
    """Give the 90% range of the root of the ratio of two rows' sums, over draws of blocks of that `length`."""
    count = squares.shape[1]
    totals = np.concatenate([np.zeros((2, 1)), squares, squares[:, :length]], axis=1).cumsum(axis=1)
    blocks = (totals[:, length : length + count] - totals[:, :count]).clip(0)
    own, rivals = blocks[:, np.random.default_rng(0).integers(count, size=(_DRAWS, -(-count // length)))].sum(axis=2)
    tiny = 1e-12 * squares.sum() + 1e-300
    low, high = np.quantile(np.sqrt((own + tiny) / (rivals + tiny)), [0.05, 0.95])
    return float(low), float(high)


def format_score(value: float | None) -> str:
    """Write a score with three significant digits, and an exponent only if it is very large or small."""
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}"
