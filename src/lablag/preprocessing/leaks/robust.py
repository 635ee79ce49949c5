"""Correlation and regression that a few wrong values cannot move."""

import numpy as np

from lablag._utils.arrays import Floats, quantiles, robust_std


def robust_scores(values: Floats) -> Floats:
    """Centre and scale values, with outliers cut down and a missing value at the centre."""
    if not len(present := values[np.isfinite(values)]):
        return np.zeros(len(values))
    scores = ((values - quantiles(present, 0.5)[0]) / robust_std(present)).clip(-3, 3)
    scores[np.isnan(scores)] = 0
    return scores - scores.mean()


def robust_correlation(first: Floats, second: Floats) -> float:
    """Give the correlation of two series after their outliers are cut down."""
    first, second = robust_scores(first), robust_scores(second)
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-300))


def trimmed_fit(table: Floats, values: Floats, *, keep: float) -> tuple[Floats, Floats]:
    """Fit by least trimmed squares on the share `keep` of the rows, and give all residuals and the coefficients."""
    both = np.column_stack([table, values])
    low, centre, high = np.quantile(both, [0.1, 0.5, 0.9], axis=0)
    rows = (np.abs(both - centre) <= 3 * (high - low) + 1e300 * (high == low)).all(axis=1)
    rows |= rows.sum() < len(rows) / 2
    design = np.column_stack([table - centre[:-1], np.ones(len(values))])
    for _ in range(5):
        gains = np.linalg.lstsq(design[rows].T @ design[rows], design[rows].T @ values[rows], rcond=1e-12)[0]
        residuals = values - design @ gains
        rows = np.abs(residuals) <= np.quantile(np.abs(residuals), keep)
    # Trimming favours one side of a rounding error, so the last fit takes back every row that is not an outlier.
    rows = np.abs(residuals) <= 3 * np.abs(residuals[rows]).max()
    gains = np.linalg.lstsq(design[rows].T @ design[rows], design[rows].T @ values[rows], rcond=1e-12)[0]
    return values - design @ gains, gains
