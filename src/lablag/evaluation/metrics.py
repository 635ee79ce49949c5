"""The errors of a run of estimates, and how sure a ratio of two errors is."""

import numpy as np

from lablag._utils.arrays import Floats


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


def error_ratio_range(measured: Floats, estimate: Floats, rival: Floats, draws: int = 1000) -> tuple[float, float]:
    """Give a 90% range for the ratio of two RMSEs, by a bootstrap of blocks, since neighbouring errors are alike."""
    count = len(measured)
    length = max(2, round(np.sqrt(count)))
    squares = np.stack([estimate - measured, rival - measured]) ** 2
    totals = np.concatenate([np.zeros((2, 1)), squares, squares[:, :length]], axis=1).cumsum(axis=1)
    blocks = (totals[:, length : length + count] - totals[:, :count]).clip(0)
    own, rivals = blocks[:, np.random.default_rng(0).integers(count, size=(draws, -(-count // length)))].sum(axis=2)
    tiny = 1e-12 * squares.sum() + 1e-300
    low, high = np.quantile(np.sqrt((own + tiny) / (rivals + tiny)), [0.05, 0.95])
    return float(low), float(high)


def format_score(value: float | None) -> str:
    """Write a score with three significant digits, and an exponent only if it is very large or small."""
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}"
